"""Choosing among trials, and blending them, by their logits on rows that they didn't train on. No test row is one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from autoctr.metrics import Evaluator

EVENNESS = 6
MIN_SHARE = 0.01


def forward_selection(
    logits: Tensor, evaluator: Evaluator, n_picks: int, fits: Callable[[Sequence[int]], bool]
) -> list[int]:
    """Caruana's: each pick is the row of `logits` that gives the best equal blend with the earlier ones.

    A row may be picked again. The picks end early rather than go on with one that is only allowed for being small.
    """
    picks: list[int] = []
    total = torch.zeros_like(logits[0])
    while len(picks) < n_picks:
        losses = [evaluator.calibrated_logloss((total + own) / (len(picks) + 1)) for own in logits]
        by_loss = sorted(range(len(logits)), key=losses.__getitem__)
        pick = next((index for index in by_loss if fits([*picks, index])), None)
        if pick is None or (pick != by_loss[0] and not _improves(losses[pick], total, len(picks), evaluator)):
            break
        picks.append(pick)
        total += logits[pick]
    return picks


def _improves(loss: float, total: Tensor, n_picks: int, evaluator: Evaluator) -> bool:
    return n_picks > 0 and loss < evaluator.calibrated_logloss(total / n_picks)


def choose(logits: Tensor, evaluator: Evaluator) -> int:
    """The best single trial, from the finalists' logits [finalists, rows], best first.

    A lead within the validation rows' noise may be luck. Of the finalists that tie with the best, it is the
    one that agrees most with the blend of them all, which is a far less noisy target than the labels.
    """
    aucs, pull = [evaluator.auc(row) for row in logits], evaluator.influence(logits[0])
    tied = [i for i, row in enumerate(logits) if aucs[0] - aucs[i] <= (evaluator.influence(row) - pull).norm()]
    if len(tied) < 3:
        return 0
    calibrated = _calibrated(logits, evaluator)[0]
    target = (_stack(calibrated, evaluator) @ calibrated).sigmoid()
    return min(tied, key=lambda i: float((calibrated[i].sigmoid() - target).square().mean()))


def blend(logits: Tensor, evaluator: Evaluator) -> Tensor:
    """Each finalist's share of the ensemble's logit. Those too small to pay for their scoring time are 0."""
    calibrated, slopes = _calibrated(logits, evaluator)
    shares = _stack(calibrated, evaluator)
    shares = shares * slopes * (shares >= MIN_SHARE)
    return shares / shares.sum()


def _calibrated(logits: Tensor, evaluator: Evaluator) -> tuple[Tensor, Tensor]:
    fits = [evaluator.calibrate(row) for row in logits]
    return torch.stack([fit(row.double()) for fit, row in zip(fits, logits)]), torch.tensor([f.slope for f in fits])


def _stack(logits: Tensor, evaluator: Evaluator) -> Tensor:
    """The shares p that minimise Σ log loss + EVENNESS · KL(p ‖ equal shares), by Newton's method.

    Few rows leave the shares about equal, and many rows set them freely.
    """
    weights, shares = evaluator.weights / evaluator.weights.mean(), logits.new_full([len(logits)], 1 / len(logits))
    for _ in range(40):
        predicted = (shares @ logits).sigmoid()
        gradient = logits @ (weights * (predicted - evaluator.labels)) + EVENNESS * shares.log()
        hessian = (logits * weights * predicted * (1 - predicted)) @ logits.T + (EVENNESS / shares).diag()
        free, uniform = torch.linalg.solve(hessian, torch.stack([gradient, torch.ones_like(shares)], dim=1)).T
        relative = (uniform * free.sum() / uniform.sum() - free) / shares  # a step that keeps their sum
        if (relative * shares).abs().max() < 1e-5:
            break
        shares = (shares.log() + relative.clamp(-3, 1)).softmax(0).clamp(min=1e-9)
    return shares
