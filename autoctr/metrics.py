"""Exact scores, in float64 on the logits' device. Ties count half."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from autoctr.config import Config, rounded

N_BUCKETS = 128  # an error that is estimated from so many is itself good to 6%
INFLUENCE_DIGITS = 4  # more than an error needs, and few enough to store with every trial
SAME_CALIBRATION = 1e-4  # well over what rounding it for a config changes
N_CALIBRATION_BINS = 10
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
        return abs(self.slope - other.slope) + abs(self.intercept - other.intercept) < SAME_CALIBRATION


class PairableAuc(Config):
    """An AUC that can be compared with another on the same rows, once the logits are gone."""

    auc: float
    influence: list[float] | None  # see `Evaluator.influence_by_bucket`


def paired_error(pairs: Sequence[tuple[PairableAuc, PairableAuc]]) -> float:
    """DeLong's error of the mean difference within the pairs. It is infinite where there are too few cases."""
    differences = []
    for one, other in pairs:
        if one.influence is None or other.influence is None:
            return math.inf
        differences.append(np.subtract(one.influence, other.influence))
    return float(np.linalg.norm(np.mean(differences, axis=0)))


class Evaluator:
    """Scores logits against one set of rows. A label between 0 and 1 is the click rate of a row's impressions."""

    def __init__(
        self,
        labels: Tensor,
        weights: Tensor | None = None,
        groups: Tensor | None = None,
        clusters: Tensor | None = None,
    ) -> None:
        self.labels = labels.double()
        self.n_rows = len(labels)
        self.weights = torch.ones_like(self.labels) if weights is None else weights.double()
        self.shares = self.weights / self.weights.sum()
        self.positives = self.weights * self.labels
        self.negatives = self.weights * (1 - self.labels)
        self.groups = groups
        self._clusters = None if clusters is None else _numbered(clusters)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], rows: range, device: torch.device | None = None) -> Self:
        def column(name: str) -> Tensor:
            return torch.tensor(arrays[name][rows.start : rows.stop], device=device)

        def optional(name: str) -> Tensor | None:
            return column(name) if name in arrays else None

        return cls(column("label"), optional("weight"), optional("group"), optional("cluster"))

    def auc(self, logits: Tensor) -> float:
        (below,) = _mass_below(logits, self.negatives)
        return float(self.positives @ below / (self.positives.sum() * self.negatives.sum()))

    def influence(self, logits: Tensor) -> Tensor:
        """Each case's pull on the AUC. Its norm is DeLong's error, and that of a difference is the paired error."""
        n_positive = self.positives.sum()
        n_negative = self.negatives.sum()
        negatives_below, positives_below = _mass_below(logits, self.negatives, self.positives)
        beats = negatives_below / n_negative
        loses_to = 1 - positives_below / n_positive
        auc = self.positives @ beats / n_positive
        pulls = self.positives * (beats - auc) / n_positive + self.negatives * (loses_to - auc) / n_negative
        return self._by_case(pulls)

    def influence_by_bucket(self, logits: Tensor) -> list[float] | None:
        """The influence, summed into few enough numbers to store with a trial. Its norms estimate the same errors."""
        if min(self.count_cases()) < MIN_CASES:
            return None
        influence = self.influence(logits)
        buckets = torch.arange(len(influence), device=influence.device) % N_BUCKETS
        return [rounded(total, INFLUENCE_DIGITS) for total in buckets.bincount(influence, minlength=N_BUCKETS).tolist()]

    def pairable_auc(self, logits: Tensor) -> PairableAuc:
        """The logits may go on past these rows."""
        logits = logits[: self.n_rows]
        return PairableAuc(auc=self.auc(logits), influence=self.influence_by_bucket(logits))

    def count_cases(self) -> tuple[int, int]:
        """The positive and the negative ones."""
        return int(self._by_case(self.positives).count_nonzero()), int(self._by_case(self.negatives).count_nonzero())

    def gauc(self, logits: Tensor) -> float | None:
        """The mean AUC of the groups that have both classes, weighted by their rows."""
        if self.groups is None:
            return None
        groups = _numbered(self.groups)
        positives = groups.bincount(self.positives)
        negatives = groups.bincount(self.negatives)
        is_mixed = (positives > 0) & (negatives > 0)
        if not is_mixed.any():
            return None

        # One sort, by group and then by score, serves all groups.
        (below,) = _mass_below(groups * len(logits) + _numbered(logits), self.negatives)
        in_earlier_groups = (negatives.cumsum(0) - negatives)[groups]
        wins = groups.bincount(self.positives * (below - in_earlier_groups))
        aucs = (wins / (positives * negatives))[is_mixed]
        sizes = (positives + negatives)[is_mixed]
        return float(aucs @ sizes / sizes.sum())

    def logloss(self, logits: Tensor) -> float:
        return float(self._losses(logits).sum())

    def logloss_gradient(self, logits: Tensor) -> Tensor:
        return self.shares * (logits.double().sigmoid() - self.labels)

    def normalised_entropy(self, logits: Tensor) -> float:
        click_rate = self.positives.sum() / self.weights.sum()
        return self.logloss(logits) / self.logloss(click_rate.logit().expand_as(logits))

    def calibration_ratio(self, logits: Tensor) -> float:
        return float(logits.double().sigmoid() @ self.weights / self.positives.sum())

    def paired_auc_error(self, logits: Tensor, other: Tensor) -> float:
        return float((self.influence(logits) - self.influence(other)).norm())

    def paired_logloss_error(self, logits: Tensor, other: Tensor) -> float:
        gaps = self._losses(logits) - self._losses(other)
        return float(self._by_case(gaps - gaps.sum() * self.shares).norm())

    def reliability(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weight, the predicted clicks and the real clicks in bins of rising score."""
        ordered = logits.sort().values
        edges = ordered[torch.arange(1, N_CALIBRATION_BINS) * len(logits) // N_CALIBRATION_BINS]
        bins = torch.bucketize(logits, edges)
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

    def _losses(self, logits: Tensor) -> Tensor:
        """Each row's part of the mean log loss."""
        losses = nn.functional.binary_cross_entropy_with_logits(logits.double(), self.labels, reduction="none")
        return losses * self.shares

    def _by_case(self, amounts: Tensor) -> Tensor:
        """The rows of a cluster rise and fall together, so they are one case."""
        return amounts if self._clusters is None else self._clusters.bincount(amounts)


def _numbered(keys: Tensor) -> Tensor:
    """From 0 up, in the keys' order, with no gaps."""
    return keys.unique(return_inverse=True)[1]


def _mass_below(keys: Tensor, *masses: Tensor) -> list[Tensor]:
    """For each row, the mass of the rows with a smaller key, plus half that of the rows with an equal one."""
    ordered, order = keys.sort()
    _, runs_in_order, run_lengths = ordered.unique_consecutive(return_inverse=True, return_counts=True)
    run_of_row = torch.empty_like(runs_in_order).scatter_(0, order, runs_in_order)
    run_ends = run_lengths.cumsum(0)
    run_starts = run_ends - run_lengths
    below = []
    for mass in masses:
        total = nn.functional.pad(mass[order].cumsum(0), (1, 0))
        below.append(((total[run_starts] + total[run_ends]) / 2)[run_of_row])
    return below
