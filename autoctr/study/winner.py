"""Choosing the winner and the ensemble from the finalists' validation logits. Test rows play no part."""

from collections.abc import Sequence

import torch
from optuna.trial import FrozenTrial, TrialState
from torch import Tensor

from autoctr.training.metrics import Judge

N_FINALISTS = 16
MAX_FINALIST_PARAMETERS = 1_000_000_000  # 4 GB of weights
MAX_ROWS = 200_000
EVENNESS = 6
MIN_SHARE = 0.01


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
    one that agrees most with the blend of them all, which is a far less noisy target than the labels.
    """
    aucs, pull = [judge.auc(row) for row in logits], judge.influence(logits[0])
    tied = [i for i, row in enumerate(logits) if aucs[0] - aucs[i] <= (judge.influence(row) - pull).norm()]
    if len(tied) < 3:
        return 0
    calibrated = _calibrated(logits, judge)[0]
    target = (_stack(calibrated, judge) @ calibrated).sigmoid()
    return min(tied, key=lambda i: float((calibrated[i].sigmoid() - target).square().mean()))


def blend(logits: Tensor, judge: Judge) -> Tensor:
    """Each finalist's share of the ensemble's logit. Those too small to pay for their scoring time are 0."""
    calibrated, slopes = _calibrated(logits, judge)
    shares = _stack(calibrated, judge)
    shares = shares * slopes * (shares >= MIN_SHARE)
    return shares / shares.sum()


def _calibrated(logits: Tensor, judge: Judge) -> tuple[Tensor, Tensor]:
    fits = [judge.calibrate(row) for row in logits]
    return torch.stack([fit(row.double()) for fit, row in zip(fits, logits)]), torch.tensor([f.slope for f in fits])


def _stack(logits: Tensor, judge: Judge) -> Tensor:
    """The shares p that minimise Σ log loss + EVENNESS · KL(p ‖ equal shares), by Newton's method.

    Few rows leave the shares about equal, and many rows set them freely.
    """
    weights, shares = judge.weights / judge.weights.mean(), logits.new_full([len(logits)], 1 / len(logits))
    for _ in range(40):
        predicted = (shares @ logits).sigmoid()
        gradient = logits @ (weights * (predicted - judge.labels)) + EVENNESS * shares.log()
        hessian = (logits * weights * predicted * (1 - predicted)) @ logits.T + (EVENNESS / shares).diag()
        free, uniform = torch.linalg.solve(hessian, torch.stack([gradient, torch.ones_like(shares)], dim=1)).T
        relative = (uniform * free.sum() / uniform.sum() - free) / shares  # a step that keeps their sum
        if (relative * shares).abs().max() < 1e-5:
            break
        shares = (shares.log() + relative.clamp(-3, 1)).softmax(0).clamp(min=1e-9)
    return shares
