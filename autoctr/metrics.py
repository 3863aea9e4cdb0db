"""Exact scores, in float64 on the logits' device. Ties count half."""

from typing import Self

import torch
from torch import Tensor, nn

from autoctr.config import Config, rounded

MAX_COMPARED_ROWS = 200_000  # trials are compared on the first validation rows, which are shuffled
N_BUCKETS = 128  # an error that is estimated from so many is itself good to 6%
MAX_SHIFT = 20.0  # logits
N_ERRORS = 1.96  # on each side of a 95% interval
MIN_CASES = 20  # of each class. With fewer, DeLong's interval is far too tight, and at an AUC of 1 it has no width.


class Scores(Config):
    rows: int
    # The rows of one request, or the copies of one row, count as one case.
    positives: int | None = None
    negatives: int | None = None
    auc: float
    auc_error: float  # DeLong's standard error
    logloss: float
    normalised_entropy: float | None = None  # the log loss over that of the rows' own click rate. Version 1 had none.
    calibration_ratio: float  # predicted clicks over real ones
    calibration_error: float  # the mean gap between predicted and real rates, over ten equal bins
    gauc: float | None = None

    @property
    def caveat(self) -> str | None:
        for name, n_cases in (("positives", self.positives), ("negatives", self.negatives)):
            if n_cases is not None and n_cases < MIN_CASES:
                return f"too few {name} to judge by: {n_cases}"
        return None

    @property
    def interval(self) -> tuple[float, float]:
        if self.caveat:
            return 0.0, 1.0
        return max(self.auc - N_ERRORS * self.auc_error, 0), min(self.auc + N_ERRORS * self.auc_error, 1)

    def describe_interval(self) -> str:
        return self.caveat or "95% interval {:.4f} to {:.4f}".format(*self.interval)

    def describe(self) -> str:
        gauc = "" if self.gauc is None else f", gAUC {self.gauc:.4f}"
        return f"AUC {self.auc:.4f} ({self.describe_interval()}), log loss {self.logloss:.4f}{gauc}"


class Calibration(Config):
    """Platt's: the probability is σ(slope · logit + intercept)."""

    slope: float = 1
    intercept: float = 0

    def __call__(self, logits: Tensor) -> Tensor:
        return logits * self.slope + self.intercept

    def rounded(self) -> "Calibration":
        return Calibration(slope=rounded(self.slope), intercept=rounded(self.intercept))

    def is_close_to(self, other: "Calibration") -> bool:
        """But for rounding."""
        return abs(self.slope - other.slope) + abs(self.intercept - other.intercept) < 1e-4


class Evaluator:
    """Scores logits against one set of rows. A label between 0 and 1 is the click rate of a row's impressions."""

    def __init__(
        self,
        labels: Tensor,
        weights: Tensor | None = None,
        groups: Tensor | None = None,
        clusters: Tensor | None = None,
    ) -> None:
        self._clusters = None if clusters is None else clusters.unique(return_inverse=True)[1]
        self.labels, self.groups = labels.double(), groups
        self.weights = torch.ones_like(self.labels) if weights is None else weights.double()
        self.positives, self.negatives = self.weights * self.labels, self.weights * (1 - self.labels)

    @classmethod
    def of(cls, arrays: dict, rows: range, device: torch.device | None = None) -> Self:
        part, names = slice(rows.start, rows.stop), ("label", "weight", "group", "cluster")
        labels, *others = (
            torch.tensor(arrays[name][part], device=device) if name in arrays else None for name in names
        )
        assert labels is not None
        return cls(labels, *others)

    def auc(self, logits: Tensor) -> float:
        (below,) = _mass_below(logits, self.negatives)
        return float(self.positives @ below / (self.positives.sum() * self.negatives.sum()))

    def influence(self, logits: Tensor) -> Tensor:
        """Each case's pull on the AUC. Its norm is DeLong's error, and that of a difference is the paired error."""
        n_positive, n_negative = self.positives.sum(), self.negatives.sum()
        negatives_below, positives_below = _mass_below(logits, self.negatives, self.positives)
        beats, loses_to = negatives_below / n_negative, 1 - positives_below / n_positive
        auc = self.positives @ beats / n_positive
        pulls = self.positives * (beats - auc) / n_positive + self.negatives * (loses_to - auc) / n_negative
        return self._by_case(pulls)

    def influence_by_bucket(self, logits: Tensor) -> list[float] | None:
        """The influence, summed into few enough numbers to store with a trial. Its norms estimate the same errors."""
        if min(self.count_cases()) < MIN_CASES:
            return None
        influence = self.influence(logits)
        buckets = torch.arange(len(influence), device=influence.device) % N_BUCKETS
        return [float(f"{total:.4g}") for total in buckets.bincount(influence, minlength=N_BUCKETS).tolist()]

    def count_cases(self) -> tuple[int, int]:
        """The positive and the negative ones."""
        return int(self._by_case(self.positives).count_nonzero()), int(self._by_case(self.negatives).count_nonzero())

    def gauc(self, logits: Tensor) -> float | None:
        """The mean AUC of the groups that have both classes, weighted by their rows."""
        if self.groups is None:
            return None
        groups = self.groups.unique(return_inverse=True)[1]
        (below,) = _mass_below(groups * len(logits) + logits.unique(return_inverse=True)[1], self.negatives)
        positives, negatives = (groups.bincount(mass) for mass in (self.positives, self.negatives))
        wins = groups.bincount(self.positives * (below - (negatives.cumsum(0) - negatives)[groups]))
        mixed = (positives > 0) & (negatives > 0)
        sizes = (positives + negatives)[mixed]
        return float((wins / (positives * negatives))[mixed] @ sizes / sizes.sum()) if mixed.any() else None

    def logloss(self, logits: Tensor) -> float:
        return float(self._losses(logits).sum())

    def normalised_entropy(self, logits: Tensor) -> float:
        click_rate = self.positives.sum() / self.weights.sum()
        return self.logloss(logits) / self.logloss(click_rate.logit().expand_as(logits))

    def calibration_ratio(self, logits: Tensor) -> float:
        return float(logits.double().sigmoid() @ self.weights / self.positives.sum())

    def paired_auc_error(self, logits: Tensor, other: Tensor) -> float:
        return float((self.influence(logits) - self.influence(other)).norm())

    def paired_logloss_error(self, logits: Tensor, other: Tensor) -> float:
        gaps = self._losses(logits) - self._losses(other)
        return float(self._by_case(gaps - gaps.sum() * self.weights / self.weights.sum()).norm())

    def logloss_gain(self, logits: Tensor, other: Tensor) -> tuple[float, float]:
        """By how much the loss of `logits` is below that of `other`, each calibrated, and the paired error."""
        logits, other = (self.calibrate(each)(each) for each in (logits, other))
        return self.logloss(other) - self.logloss(logits), self.paired_logloss_error(logits, other)

    def calibrated_logloss(self, logits: Tensor) -> float:
        """After one Newton step towards `calibrate`, which is nearly enough for logits trained on log loss."""
        features = torch.stack([logits.double(), torch.ones_like(self.labels)])
        weights, predicted = self.weights / self.weights.sum(), features[0].sigmoid()
        gradient = features @ (weights * (predicted - self.labels))
        hessian = (features * weights * predicted * (1 - predicted)) @ features.T
        stepped = logits - (torch.linalg.pinv(hessian) @ gradient) @ features
        return min(self.logloss(stepped), self.logloss(logits))

    def reliability(self, logits: Tensor, n_bins: int = 10) -> tuple[Tensor, Tensor, Tensor]:
        """The weight, the predicted clicks and the real clicks in bins of rising score."""
        ordered = logits.sort().values
        bins = torch.bucketize(logits, ordered[torch.arange(1, n_bins) * len(logits) // n_bins])
        predicted = self.weights * logits.double().sigmoid()
        return bins.bincount(self.weights), bins.bincount(predicted), bins.bincount(self.positives)

    def scores(self, logits: Tensor) -> Scores:
        weights, predicted, real = self.reliability(logits)
        n_positives, n_negatives = self.count_cases()
        return Scores(
            rows=len(logits),
            positives=n_positives,
            negatives=n_negatives,
            auc=self.auc(logits),
            auc_error=float(self.influence(logits).norm()),
            logloss=self.logloss(logits),
            normalised_entropy=self.normalised_entropy(logits),
            calibration_ratio=self.calibration_ratio(logits),
            calibration_error=float((predicted - real).abs().sum() / weights.sum()),
            gauc=self.gauc(logits),
        )

    def calibrate(self, logits: Tensor) -> Calibration:
        """Newton's method, with a weak pull towards slope 1. The slope stays positive, so the ranking is kept."""
        features = torch.stack([logits.double(), torch.ones_like(self.labels)])
        weights, pull = self.weights / self.weights.mean(), features.new_tensor([1, 1e-3])
        fit = start = features.new_tensor([1.0, 0.0])
        for _ in range(50):
            predicted = (fit @ features).sigmoid()
            gradient = features @ (weights * (predicted - self.labels)) + pull * (fit - start)
            hessian = (features * weights * predicted * (1 - predicted)) @ features.T + pull.diag()
            step = torch.linalg.solve(hessian, gradient)
            if fit[0] - step[0] < 0.01:
                step = torch.stack([fit[0] - 0.01, gradient[1] / hessian[1, 1]])
            fit = fit - step / (2 * step.abs().max()).clamp(min=1)
            if step.abs().max() < 1e-7:
                break
        return Calibration(slope=float(fit[0]), intercept=float(fit[1]))

    def intercept_for(self, logits: Tensor) -> float:
        """The shift after which the logits predict as many clicks as there are. By bisection."""
        low, high = -MAX_SHIFT, MAX_SHIFT
        while high - low > 1e-7:
            middle = (low + high) / 2
            if (logits + middle).sigmoid() @ self.weights < self.positives.sum():
                low = middle
            else:
                high = middle
        return low

    def _losses(self, logits: Tensor) -> Tensor:
        """Each row's part of the mean log loss."""
        losses = nn.functional.binary_cross_entropy_with_logits(logits.double(), self.labels, reduction="none")
        return losses * self.weights / self.weights.sum()

    def _by_case(self, amounts: Tensor) -> Tensor:
        """The rows of a cluster rise and fall together, so they are one case."""
        return amounts if self._clusters is None else self._clusters.bincount(amounts)


def _mass_below(keys: Tensor, *masses: Tensor) -> list[Tensor]:
    """For each row, the mass of the rows with a smaller key, plus half that of the rows with an equal one."""
    ordered, order = keys.sort()
    _, run, lengths = ordered.unique_consecutive(return_inverse=True, return_counts=True)
    run, ends = torch.empty_like(run).scatter_(0, order, run), lengths.cumsum(0)
    totals = (nn.functional.pad(mass[order].cumsum(0), (1, 0)) for mass in masses)
    return [((total[ends] + total[ends - lengths]) / 2)[run] for total in totals]
