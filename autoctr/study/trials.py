"""A study's trials. They are worked on in memory, where Optuna is quick, and every change is written through."""

import copy
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypedDict

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from autoctr.errors import Damaged, UserError
from autoctr.model.architecture import OPTIONAL_STAGES
from autoctr.serving.frozen import Member
from autoctr.study import storage
from autoctr.study.folder import StudyFolder

RECORD = "autoctr"  # the system attribute with our own bookkeeping

logger = logging.getLogger(__name__)


class Record(TypedDict, total=False):
    """What autoctr keeps with a trial, beside what the dashboard shows. Version 1 has only some of the keys."""

    member: dict[str, Any]  # the design and the seed
    origin: str
    family: int  # the first trial of the line that it descends from
    continues: int  # the trial that it finishes
    # For the trials of a pair:
    baseline: str  # the name of their design
    repeat: int  # which of its seeds they have
    part: str  # what this one adds to the baseline
    has_fewer_epochs: bool  # than the space allows
    # While it runs:
    cost: float  # estimated seconds of training for each row
    attempts: int
    checkpoint_seconds: float
    # Once it has ended:
    finished_at: float
    cut_by: Literal["deadline", "share", "epochs"]
    rows_seen: int
    seconds_per_step: float
    seconds_per_check: float
    influence: list[float] | None  # see `Evaluator.influence_by_bucket`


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


def record(trial: FrozenTrial) -> Record:
    return trial.system_attrs[RECORD]


def purpose(trial: FrozenTrial) -> Record:
    """The part of its record that says why it was run."""
    keys = ("origin", "baseline", "repeat", "part")
    kept: Any = {key: value for key, value in record(trial).items() if key in keys}
    return kept | Record(family=family(trial))


def family(trial: FrozenTrial) -> int:
    return record(trial).get("family", trial.number)


def parts(trial: FrozenTrial) -> dict[str, dict[str, Any]]:
    """The settings of each optional part that it has. This needs no user's operation to be registered."""
    architecture = record(trial)["member"]["architecture"]
    stages = {name: architecture[name] for name in OPTIONAL_STAGES if name in architecture}
    fusion = {"fusion": architecture["fusion"]} if architecture["fusion"]["depth"] else {}
    return stages | architecture["operations"] | fusion


def member(trial: FrozenTrial) -> Member:
    return Member.parse(record(trial)["member"] | {"trial": trial.number}, f"Trial {trial.number}")


def curve(trial: FrozenTrial) -> list[float]:
    return [auc for _, auc in sorted(trial.intermediate_values.items())]


def best_auc(trial: FrozenTrial) -> float:
    """Over its checks, which are on the same rows in every trial."""
    return max(trial.intermediate_values.values(), default=0)


def _snapshot(trial: FrozenTrial) -> FrozenTrial:
    """Optuna changes these dicts in place."""
    snapshot = copy.copy(trial)
    snapshot.intermediate_values = dict(trial.intermediate_values)
    snapshot.user_attrs, snapshot.system_attrs = dict(trial.user_attrs), dict(trial.system_attrs)
    return snapshot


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
        self.trials[trial.number] = _snapshot(trial)
        self.trials[trial.number]._trial_id = trial_id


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
        self._path: Path = folder.database
        if not self._path.exists():
            storage.create(self._path, folder.manifest.name)
        self._database = storage.for_writing(self._path)
        self._own, self._memory = Copy(self._database, folder.manifest.name), InMemoryStorage()
        self.study = optuna.create_study(storage=self._memory, sampler=sampler, pruner=pruner, direction="maximize")
        for trial in self._own.trials:
            self._memory.create_new_trial(self.study._study_id, trial)
        self._shared_url, self._shared_name = shared_url, folder.manifest.shared_name
        self._shared = self._connect_shared()

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._memory.get_all_trials(self.study._study_id, deepcopy=False)

    def __getitem__(self, number: int) -> FrozenTrial:
        return self._memory.get_trial(number)

    def note(self, number: int, changes: Record) -> None:
        """Change a trial's record, in memory."""
        self._memory.set_trial_system_attr(number, RECORD, self[number].system_attrs.get(RECORD, {}) | changes)

    def show(self, number: int, key: str, value: object) -> None:
        """Set an attribute that the dashboard shows, in memory."""
        self._memory.set_trial_user_attr(number, key, value)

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
        try:
            if self._shared:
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

    def _connect_shared(self) -> Copy | None:
        if self._shared_url is None:
            return None
        shared = Copy(storage.shared(self._shared_url), self._shared_name)
        for trial in self.trials:
            shared.update(trial)
        return shared
