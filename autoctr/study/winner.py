"""Choosing the winner and the ensemble from the finalists' validation logits. Test rows play no part."""

from collections.abc import Sequence

import torch
from optuna.trial import FrozenTrial, TrialState
from torch import Tensor

from autoctr.training.metrics import Judge

N_FINALISTS = 16
MAX_FINALIST_PARAMETERS = 1_000_000_000  # 4 GB of weights
MAX_ROWS = 200_000


def finalists(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """The trials whose weights are kept, best first. A trial that drops out never comes back."""
    ranked = sorted((t for t in trials if t.state == TrialState.COMPLETE), key=lambda t: (-t.values[0], t.number))
    n_parameters = 0
    for rank, trial in enumerate(ranked):
        n_parameters += trial.user_attrs["parameters"]
        if rank == N_FINALISTS or (rank >= 3 and n_parameters > MAX_FINALIST_PARAMETERS):
            return ranked[:rank]
    return ranked


def choose(logits: Tensor, judge: Judge) -> int:
    """The winner among the finalists' logits [finalists, rows], best first.

    A lead within the validation rows' noise may be luck. Of the finalists that tie with the best, the winner is the
    one that agrees most with the blend of them all, which is a better and far less noisy target than the labels.
    """
    aucs, pull = [judge.auc(row) for row in logits], judge.influence(logits[0])
    tied = [i for i, row in enumerate(logits) if aucs[0] - aucs[i] <= (judge.influence(row) - pull).norm()]
    if len(tied) < 3:
        return 0
    calibrated = torch.stack([judge.calibrate(row)(row) for row in logits])
    shares = blend(logits, judge)
    target = (shares @ calibrated).sigmoid()
    return min(tied, key=lambda i: float((calibrated[i].sigmoid() - target).square().mean()))


def blend(logits: Tensor, judge: Judge) -> Tensor:
    """Each finalist's share: equal ones for the best k, with the k that scores best."""
    aucs = [judge.auc(logits[: k + 1].mean(0)) for k in range(len(logits))]
    k = 1 + aucs.index(max(aucs))
    return torch.tensor([1 / k] * k + [0.0] * (len(logits) - k))
