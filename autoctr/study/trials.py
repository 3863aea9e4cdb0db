"""A study's trials. They are worked on in memory, where Optuna is quick, and every change is written through."""

import copy
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from autoctr.errors import Damaged, UserError
from autoctr.serving.frozen import Member
from autoctr.study import storage
from autoctr.study.folder import StudyFolder

RECORD = "autoctr"  # the system attribute with our own bookkeeping

log = logging.getLogger(__name__)


def read(folder: StudyFolder) -> list[FrozenTrial]:
    if not folder.database.exists():
        if folder.best.exists():
            raise Damaged(folder.database, "it is missing")
        return []
    with storage.errors_explained(folder.database):
        database = storage.for_reading(folder.database)
        try:
            trials = database.get_all_trials(database.get_study_id_from_name(folder.manifest.name), deepcopy=False)
        except (LookupError, ValueError, TypeError) as error:  # rows that SQLite reads, but Optuna can't
            raise Damaged(folder.database, error) from None
        finally:
            database.engine.dispose()
    return trials


def record(trial: FrozenTrial) -> dict[str, Any]:
    return trial.system_attrs[RECORD]


def member(trial: FrozenTrial) -> Member:
    return Member.parse(record(trial)["member"] | {"trial": trial.number}, f"Trial {trial.number}")


def curve(trial: FrozenTrial) -> list[float]:
    return [auc for _, auc in sorted(trial.intermediate_values.items())]


def best_auc(trial: FrozenTrial) -> float:
    return trial.value if trial.value is not None else max(trial.intermediate_values.values(), default=0)


class Copy:
    """The study in one database, kept equal to the one in memory."""

    def __init__(self, database: BaseStorage, name: str) -> None:
        self.database = database
        optuna.create_study(storage=database, study_name=name, direction="maximize", load_if_exists=True)
        self._id = database.get_study_id_from_name(name)
        self.trials = database.get_all_trials(self._id, deepcopy=False)

    def update(self, trial: FrozenTrial) -> None:
        """The state goes last, so that a finished trial is always whole."""
        if trial.number >= len(self.trials):
            trial_id = self.database.create_new_trial(self._id, trial)
            self.trials.append(trial)
        else:
            old = self.trials[trial.number]
            trial_id = old._trial_id
            if old.state.is_finished():
                return
            parts: tuple[tuple[dict, dict, Callable], ...] = (
                (trial.intermediate_values, old.intermediate_values, self.database.set_trial_intermediate_value),
                (trial.user_attrs, old.user_attrs, self.database.set_trial_user_attr),
                (trial.system_attrs, old.system_attrs, self.database.set_trial_system_attr),
            )
            for changes, before, setter in parts:
                for key, value in changes.items():
                    if before.get(key) != value:
                        setter(trial_id, key, value)
            if trial.state != old.state:
                self.database.set_trial_state_values(trial_id, trial.state, trial.values)
        self.trials[trial.number] = copy.copy(trial)
        self.trials[trial.number]._trial_id = trial_id


class TrialLog:
    """For the process that holds the folder's lock."""

    def __init__(self, folder: StudyFolder, shared_url: str | None = None) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._path: Path = folder.database
        if not self._path.exists():
            storage.create(self._path, folder.manifest.name)
        self._database = storage.for_writing(self._path)
        self._own, self._memory = Copy(self._database, folder.manifest.name), InMemoryStorage()
        self.study = optuna.create_study(storage=self._memory, direction="maximize")
        for trial in self._own.trials:
            self._memory.create_new_trial(self.study._study_id, trial)
        self._shared_url, self._shared_name = shared_url, folder.manifest.shared_name
        self._shared = self._connect_shared()

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._memory.get_all_trials(self.study._study_id, deepcopy=False)

    def __getitem__(self, number: int) -> FrozenTrial:
        return self._memory.get_trial(number)

    def add(self, trial: FrozenTrial) -> int:
        number = self._memory.create_new_trial(self.study._study_id, trial)
        self.save(number)
        return number

    def note(self, number: int, aucs: list[float] | None = None, shown: dict | None = None, **kept: Any) -> None:
        """Change a trial in memory. `shown` attributes appear in the dashboard."""
        for check, auc in enumerate(aucs or (), 1):
            if self[number].intermediate_values.get(check) != auc:
                self._memory.set_trial_intermediate_value(number, check, auc)
        for key, value in (shown or {}).items():
            self._memory.set_trial_user_attr(number, key, value)
        self._memory.set_trial_system_attr(number, RECORD, record(self[number]) | kept)

    def save(self, number: int, state: TrialState | None = None, value: float | None = None) -> None:
        if state is not None:
            self._memory.set_trial_state_values(number, state, None if value is None else [value])
        self._own.update(self[number])
        try:
            if self._shared:
                self._shared.update(self[number])
        except storage.ERRORS:
            log.warning("Lost the --storage database. The search goes on, and the database catches up at the end.")
            self._shared = None

    def close(self) -> None:
        storage.close(self._database, self._path)
        try:
            self._shared = self._shared or self._connect_shared()
        except (UserError, *storage.ERRORS):
            log.warning("The --storage database is behind. Run the same command again to bring it up to date.")

    def _connect_shared(self) -> Copy | None:
        if self._shared_url is None:
            return None
        shared = Copy(storage.shared(self._shared_url), self._shared_name)
        for trial in self.trials:
            shared.update(trial)
        return shared
