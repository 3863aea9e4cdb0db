"""Optuna's percentile pruner, held back for trials that start slowly but are still climbing."""

import optuna
from optuna.trial import FrozenTrial, TrialState

from autoctr.study import trials

RUNGS = (2, 4, 6, 9, 14, 20, 30, 45, 70, 100, 150)  # the checks at which a trial may be pruned
PERCENTILE = 25
N_STARTUP_TRIALS = 3
OPTIMISM = 1.5  # a trial is expected to gain at most this many times what the last half of its training gave


class ClimbAwarePruner(optuna.pruners.BasePruner):
    def __init__(self) -> None:
        self._percentile = optuna.pruners.PercentilePruner(PERCENTILE, N_STARTUP_TRIALS)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        curve = trials.curve(trial)
        if len(curve) not in RUNGS or not self._percentile.prune(study, trial):
            return False
        finished = sorted(t.values[0] for t in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))
        climb = max(curve[-1] - curve[len(curve) // 2 - 1], 0)
        return max(*curve, curve[-1] + OPTIMISM * climb) < finished[-min(N_STARTUP_TRIALS, len(finished))]
