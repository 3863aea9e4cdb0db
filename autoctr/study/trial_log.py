"""Changing a study's trials. They are worked on in memory, where Optuna is quick, and written through."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from autoctr.errors import UserError
from autoctr.study import storage, trials
from autoctr.study.folder import StudyFolder
from autoctr.study.record import Record, Shown

logger = logging.getLogger(__name__)


class TrialLog:
    """For the process that holds the folder's lock. A trial that `study` is asked for is written by `save`."""

    def __init__(
        self,
        folder: StudyFolder,
        shared_url: str | None = None,
        sampler: BaseSampler | None = None,
        pruner: BasePruner | None = None,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._path = folder.database
        if not self._path.exists():
            storage.create(self._path, folder.manifest.name)
        self._database = storage.for_writing(self._path)
        self._own = StoredStudy(self._database, folder.manifest.name)

        self._memory = InMemoryStorage()
        self.study = optuna.create_study(storage=self._memory, sampler=sampler, pruner=pruner, direction="maximize")
        for trial in self._own.trials:
            self._memory.create_new_trial(self.study._study_id, trials.from_stored(trial))

        self._shared_url = shared_url
        self._shared_name = folder.manifest.shared_name
        self._shared = self._connect_shared()

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._memory.get_all_trials(self.study._study_id, deepcopy=False)

    def __getitem__(self, number: int) -> FrozenTrial:
        return self._memory.get_trial(number)

    def record(self, number: int) -> Record:
        return trials.record(self[number])

    def set_record(self, number: int, record: Record) -> None:
        """In memory, until the next `save`."""
        attribute: Any = record  # Optuna's own attributes are JSON, but in memory it holds any object
        self._memory.set_trial_system_attr(number, trials.RECORD, attribute)

    def show(self, number: int, attributes: Shown) -> None:
        """In memory, until the next `save`."""
        for name, value in attributes.items():
            self._memory.set_trial_user_attr(number, name, value)

    def tell(self, number: int, state: TrialState, auc: float | None = None) -> None:
        self.study.tell(number, auc, state)
        self.save(number)

    def requeue(self, number: int) -> None:
        self._memory.set_trial_state_values(number, TrialState.WAITING)
        self.save(number)

    def resume(self, number: int) -> optuna.Trial:
        """`study.ask` passes over a trial that was requeued after a later one began."""
        self._memory.set_trial_state_values(number, TrialState.RUNNING)
        return optuna.Trial(self.study, number)

    def save(self, number: int) -> None:
        self._own.update(self[number])
        if self._shared is None:
            return
        try:
            self._shared.update(self[number])
        except storage.ERRORS:
            logger.warning("Lost the --storage database. The search goes on, and the database catches up at the end.")
            self._shared = None

    def close(self) -> None:
        storage.close(self._database, self._path)
        try:
            self._shared = self._shared or self._connect_shared()
        except (UserError, *storage.ERRORS):
            logger.warning("The --storage database is behind. Run the same command again to bring it up to date.")

    def _connect_shared(self) -> "StoredStudy | None":
        if self._shared_url is None:
            return None
        shared = StoredStudy(storage.shared(self._shared_url), self._shared_name)
        for trial in self.trials:
            shared.update(trial)
        return shared


class StoredStudy:
    """The study in one database, kept equal to the one in memory."""

    def __init__(self, database: BaseStorage, name: str) -> None:
        self._database = database
        optuna.create_study(storage=database, study_name=name, direction="maximize", load_if_exists=True)
        self._study_id = database.get_study_id_from_name(name)
        self.trials = database.get_all_trials(self._study_id, deepcopy=False)  # as the database has them

    def update(self, trial: FrozenTrial) -> None:
        if trial.number >= len(self.trials):
            new = trials.as_stored(trial)
            new._trial_id = self._database.create_new_trial(self._study_id, new)
            self.trials.append(new)
            return
        old = self.trials[trial.number]
        if not old.state.is_finished():
            new = trials.as_stored(trial)
            new._trial_id = old._trial_id
            self._write_changes(old, new)
            self.trials[trial.number] = new

    def _write_changes(self, old: FrozenTrial, new: FrozenTrial) -> None:
        """The state goes last, so that a finished trial is always whole."""
        database = self._database

        def write(setter: Callable[..., None], before: Mapping[Any, object], now: Mapping[Any, object]) -> None:
            for key, value in now.items():
                if before.get(key) != value:
                    setter(old._trial_id, key, value)

        write(database.set_trial_intermediate_value, old.intermediate_values, new.intermediate_values)
        write(database.set_trial_user_attr, old.user_attrs, new.user_attrs)
        write(database.set_trial_system_attr, old.system_attrs, new.system_attrs)
        if new.state != old.state:
            database.set_trial_state_values(old._trial_id, new.state, new.values)
