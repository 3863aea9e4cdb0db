"""Reading a study's trials, and what each one holds."""

import copy
from typing import Any

from optuna.trial import FrozenTrial

from autoctr.errors import Damaged, UserError
from autoctr.metrics import PairableAuc
from autoctr.serving.frozen import Member
from autoctr.study import storage
from autoctr.study.folder import StudyFolder
from autoctr.study.record import Purpose, Record

RECORD = "autoctr"  # the system attribute that holds a `Record`: as JSON in a database, and parsed in memory


def read(folder: StudyFolder) -> list[FrozenTrial]:
    if not folder.database.exists():
        if folder.best.exists():
            raise Damaged(folder.database, "it is missing")
        return []
    name = folder.manifest.name
    with storage.errors_explained(folder.database):
        database = storage.for_reading(folder.database)
        try:
            stored = database.get_all_trials(database.get_study_id_from_name(name), deepcopy=False)
            return [from_stored(trial) for trial in stored]
        except (LookupError, ValueError, TypeError, UserError) as error:  # rows that SQLite reads, but we can't
            raise Damaged(folder.database, error) from None
        finally:
            database.engine.dispose()


def from_stored(trial: FrozenTrial) -> FrozenTrial:
    return _copy_with(trial, Record.parse(trial.system_attrs[RECORD]))


def as_stored(trial: FrozenTrial) -> FrozenTrial:
    return _copy_with(trial, record(trial).model_dump(exclude_defaults=True))


def _copy_with(trial: FrozenTrial, own_record: Any) -> FrozenTrial:
    """With dicts of its own, as Optuna changes those in place."""
    copied = copy.copy(trial)
    copied.intermediate_values = dict(trial.intermediate_values)
    copied.user_attrs = dict(trial.user_attrs)
    copied.system_attrs = trial.system_attrs | {RECORD: own_record}
    return copied


def record(trial: FrozenTrial) -> Record:
    return trial.system_attrs[RECORD]


def purpose(trial: FrozenTrial) -> Purpose:
    """For another trial that takes this one's place, or repeats it."""
    own = record(trial)
    return Purpose(origin=own.origin, family=family(trial), baseline=own.baseline, repeat=own.repeat, part=own.part)


def family(trial: FrozenTrial) -> int:
    first = record(trial).family
    return trial.number if first is None else first


def parts(trial: FrozenTrial) -> dict[str, dict[str, Any]]:
    return record(trial).parts


def member(trial: FrozenTrial) -> Member:
    return Member.parse(record(trial).member | {"trial": trial.number}, f"Trial {trial.number}")


def n_parameters(trial: FrozenTrial) -> int:
    return trial.user_attrs["parameters"]


def seconds(trial: FrozenTrial) -> float:
    """Of training. They are 0 until it has ended."""
    return trial.user_attrs.get("seconds", 0)


def reason(trial: FrozenTrial) -> str | None:
    return trial.user_attrs.get("reason")


def title(trial: FrozenTrial) -> str:
    return f"trial {trial.number} ({trial.user_attrs['operations']})"


def auc(trial: FrozenTrial) -> float:
    """The validation AUC of a completed trial."""
    return trial.values[0]


def pairable_auc(trial: FrozenTrial) -> PairableAuc:
    return PairableAuc.model_construct(auc=auc(trial), influence=record(trial).influence)  # checked once already


def curve(trial: FrozenTrial) -> list[float]:
    """The validation AUC at each check."""
    return [value for _, value in sorted(trial.intermediate_values.items())]


def best_auc(trial: FrozenTrial) -> float:
    """Over its checks, which are on the same rows in every trial."""
    return max(trial.intermediate_values.values(), default=0)
