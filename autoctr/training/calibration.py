"""Fitting Platt's calibration, σ(slope · logit + intercept), to an evaluator's rows."""

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from autoctr.metrics import Calibration, Evaluator

UNCHANGED = np.array([1.0, 0.0])  # the slope and the intercept
PULL = np.array([1.0, 1e-3])  # towards those, in rows. It keeps the fit finite where the logits separate the classes.
MIN_SLOPE = 0.01  # above 0, so that the ranking is kept
MAX_SHIFT = 20.0  # logits
# A study's calibration is fitted again, and compared with the stored one.
TO_THE_LAST_DIGIT = {"ftol": 0, "gtol": 1e-10}


def calibrate(evaluator: Evaluator, logits: Tensor) -> Calibration:
    logits = logits.double()
    pull = PULL / len(logits)

    def loss_and_gradient(fit: np.ndarray) -> tuple[float, np.ndarray]:
        slope, intercept = fit.tolist()
        calibrated = slope * logits + intercept
        of_logits = evaluator.logloss_gradient(calibrated)
        gradient = np.array([float(of_logits @ logits), float(of_logits.sum())])
        offset = fit - UNCHANGED
        return evaluator.logloss(calibrated) + pull @ offset**2 / 2, gradient + pull * offset

    bounds = [(MIN_SLOPE, None), (None, None)]
    found = optimize.minimize(loss_and_gradient, UNCHANGED, jac=True, bounds=bounds, options=TO_THE_LAST_DIGIT)
    slope, intercept = found.x.tolist()
    return Calibration(slope=slope, intercept=intercept)


def calibrated(evaluator: Evaluator, logits: Tensor) -> Tensor:
    return calibrate(evaluator, logits)(logits)


def intercept_for(evaluator: Evaluator, logits: Tensor) -> float:
    """The shift after which the logits predict as many clicks as there are, as far as MAX_SHIFT goes."""

    def excess(shift: float) -> float:
        return float(evaluator.logloss_gradient(logits + shift).sum())

    if excess(-MAX_SHIFT) >= 0:
        return -MAX_SHIFT
    if excess(MAX_SHIFT) <= 0:
        return MAX_SHIFT
    return optimize.brentq(excess, -MAX_SHIFT, MAX_SHIFT)


def logloss_gain(evaluator: Evaluator, logits: Tensor, other: Tensor) -> tuple[float, float]:
    """By how much the loss of `logits` is below that of `other`, each calibrated, and the paired error."""
    logits = calibrated(evaluator, logits)
    other = calibrated(evaluator, other)
    return evaluator.logloss(other) - evaluator.logloss(logits), evaluator.paired_logloss_error(logits, other)


def calibrated_logloss(evaluator: Evaluator, logits: Tensor) -> float:
    """After one Newton step towards `calibrate`, which is nearly enough for logits that were trained on log loss.

    Choosing a blend calls this hundreds of times, and the whole fit takes five times as long.
    """
    logits = logits.double()
    features = torch.stack([logits, torch.ones_like(logits)])
    predicted = logits.sigmoid()
    curvatures = evaluator.shares * predicted * (1 - predicted)
    gradient = features @ evaluator.logloss_gradient(logits)
    hessian = (features * curvatures) @ features.T
    stepped = logits - (torch.linalg.pinv(hessian) @ gradient) @ features
    return min(evaluator.logloss(stepped), evaluator.logloss(logits))
