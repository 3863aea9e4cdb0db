"""Optuna's median pruner, held back for trials that may be slow starters."""

import optuna
from optuna.trial import FrozenTrial, TrialState

from autoctr.study import trials

RUNGS = (2, 4, 6, 9, 14, 20, 30, 45, 70, 100, 150)  # the checks at which a trial may be pruned
N_LEADERS = 3  # no trial is pruned until so many have completed
OPTIMISM = 1.5  # a trial is expected to gain at most this many times what the last half of its training gave


class ClimbAwarePruner(optuna.pruners.BasePruner):
    """A trial is spared if it is as far as a leader was at the same check, or is climbing fast enough to lead."""

    def __init__(self) -> None:
        self._median = optuna.pruners.MedianPruner(N_LEADERS)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        curve = trials.curve(trial)
        if len(curve) not in RUNGS or not self._median.prune(study, trial):
            return False
        leaders = _leaders(study)
        if any(max(curve) >= max(trials.curve(leader)[: len(curve)]) for leader in leaders):
            return False
        return _hoped_for(curve) < trials.best_auc(leaders[-1])


def reason(study: optuna.Study, trial: FrozenTrial) -> str:
    """For a trial that is being pruned."""
    curve = trials.curve(trial)
    last_leader = _leaders(study)[-1]
    return (
        f"at check {len(curve)} its AUC was {curve[-1]:.4f}, behind most trials. At its pace it could hope for "
        f"{_hoped_for(curve):.4f}, and the best {N_LEADERS} have {trials.best_auc(last_leader):.4f} or more"
    )


def _leaders(study: optuna.Study) -> list[FrozenTrial]:
    """Best first."""
    finished = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    return sorted(finished, key=trials.best_auc)[::-1][:N_LEADERS]


def _hoped_for(curve: list[float]) -> float:
    halfway = curve[len(curve) // 2 - 1]
    return curve[-1] + OPTIMISM * max(curve[-1] - halfway, 0)
