"""Choosing among trials, and blending them, by their logits on rows that they didn't train on. No test row is one."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from autoctr.metrics import Evaluator
from autoctr.training.calibration import calibrate, calibrated_logloss

EVENNESS = 6  # in rows' log losses: how hard an ensemble's shares are pulled towards equal ones
MIN_SHARE = 0.01  # a smaller one doesn't pay for its scoring time
MIN_TIED = 3  # the blend of two favours neither
TOLERANCES = {"ftol": 1e-12, "gtol": 1e-4}  # which leave each share within about .0001 of the best


def forward_selection(
    logits: Tensor, evaluator: Evaluator, n_picks: int, fits: Callable[[Sequence[int]], bool]
) -> list[int]:
    """Caruana's: each pick is the row of `logits` that gives the best equal blend with the earlier ones.

    A row may be picked again. The picks end early rather than go on with one that is only allowed for being small.
    """
    picks: list[int] = []
    total = torch.zeros_like(logits[0])
    while len(picks) < n_picks:
        losses = [calibrated_logloss(evaluator, (total + own) / (len(picks) + 1)) for own in logits]
        by_loss = sorted(range(len(logits)), key=losses.__getitem__)
        pick = next((index for index in by_loss if fits([*picks, index])), None)
        if pick is None or (pick != by_loss[0] and not _improves(losses[pick], total, len(picks), evaluator)):
            break
        picks.append(pick)
        total += logits[pick]
    return picks


def _improves(loss: float, total: Tensor, n_picks: int, evaluator: Evaluator) -> bool:
    return n_picks > 0 and loss < calibrated_logloss(evaluator, total / n_picks)


def choose(logits: Tensor, evaluator: Evaluator) -> int:
    """The best single trial, from the finalists' logits [finalists, rows], best first.

    A lead within the validation rows' noise may be luck. Of the finalists that tie with the best, it is the
    one that agrees most with the blend of them all, which is a far less noisy target than the labels.
    """
    best_auc = evaluator.auc(logits[0])
    best_influence = evaluator.influence(logits[0])  # once, which saves `paired_auc_error` a sort for each finalist

    def ties_with_best(own: Tensor) -> bool:
        paired_error = float((evaluator.influence(own) - best_influence).norm())
        return best_auc - evaluator.auc(own) <= paired_error

    tied = [place for place, own in enumerate(logits) if ties_with_best(own)]
    if len(tied) < MIN_TIED:
        return 0
    calibrated, _ = _calibrated(logits, evaluator)
    target = (_stack(calibrated, evaluator) @ calibrated).sigmoid()
    return min(tied, key=lambda place: float((calibrated[place].sigmoid() - target).square().mean()))


def blend(logits: Tensor, evaluator: Evaluator) -> Tensor:
    """Each finalist's share of the ensemble's logit. Those under MIN_SHARE are 0."""
    calibrated, slopes = _calibrated(logits, evaluator)
    shares = _stack(calibrated, evaluator)
    shares = torch.where(shares >= MIN_SHARE, shares * slopes, 0)
    return shares / shares.sum()


def _calibrated(logits: Tensor, evaluator: Evaluator) -> tuple[Tensor, Tensor]:
    """Each row of the logits, calibrated, and the slope that did it."""
    fits = [calibrate(evaluator, own) for own in logits]
    calibrated = torch.stack([fit(own.double()) for fit, own in zip(fits, logits)])
    return calibrated, torch.tensor([fit.slope for fit in fits])


def _stack(logits: Tensor, evaluator: Evaluator) -> Tensor:
    """The shares p that minimise Σ log loss + EVENNESS · KL(p ‖ equal shares).

    Few rows leave the shares about equal, and many rows set them freely.
    """
    n_finalists, n_rows = logits.shape

    def loss_and_gradient(scores: np.ndarray) -> tuple[float, np.ndarray]:
        log_shares = torch.from_numpy(scores).log_softmax(0)
        shares = log_shares.exp()
        blended = shares @ logits
        loss = n_rows * evaluator.logloss(blended) + EVENNESS * float(shares @ log_shares)
        of_shares = n_rows * (logits @ evaluator.logloss_gradient(blended)) + EVENNESS * log_shares
        of_scores = shares * (of_shares - shares @ of_shares)  # through the softmax
        return loss, of_scores.numpy()

    found = optimize.minimize(loss_and_gradient, np.zeros(n_finalists), method="L-BFGS-B", jac=True, options=TOLERANCES)
    return torch.from_numpy(found.x).softmax(0)
