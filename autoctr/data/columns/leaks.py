"""Spotting a column that gives the label away, and so can't be known when a prediction is needed."""

import numpy as np

from autoctr.data.columns import values
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.read.column import Column

MIN_ROWS = 20
EXPLAINED_SHARE = 0.95


def find_leak(column: Column, spec: ColumnSpec, labels: np.ndarray) -> str | None:
    """How the column gives the label away on these training rows, if it does."""
    n_positive = int(labels.sum())
    if min(n_positive, len(labels) - n_positive) < MIN_ROWS:
        return None
    filled = ~values.is_missing(column.texts)[column.codes]
    for side, rows in (("positive", labels == 1), ("negative", labels == 0)):
        # A quarter of the class, and more than chance would put there.
        chance = filled.sum() * np.log(rows.mean())
        if not (filled & ~rows).any() and filled.sum() > rows.sum() / 4 and chance < -20:
            return f"it is filled only in {side} rows"
    keys = np.where(column.counts()[column.codes] >= 5, column.codes.astype(np.int64) + 1, 0)
    if _explained(keys, labels) > EXPLAINED_SHARE:
        return "its value alone tells the label"
    if spec.kind == "numeric" and _best_threshold(values.try_numbers(column)[column.codes], labels) > EXPLAINED_SHARE:
        return "one threshold on it tells the label"
    return None


def _explained(keys: np.ndarray, labels: np.ndarray) -> float:
    """The share of the label's variance that the keys' click rates explain on rows that they weren't taken from."""
    counts, positives = np.bincount(keys), np.bincount(keys, labels)
    rates = (positives[keys] - labels + 0.1 * labels.mean()) / (counts[keys] - 0.9)
    return float(1 - np.mean((labels - rates) ** 2) / labels.var())


def _best_threshold(numbers: np.ndarray, labels: np.ndarray) -> float:
    order = np.argsort(numbers)
    n_below, n = np.arange(1, len(labels)), len(labels)
    excess = np.cumsum(labels[order] - labels.mean())[:-1]
    explained = excess**2 / (n_below * (n - n_below)) / labels.var()
    return float(explained[numbers[order][1:] > numbers[order][:-1]].max(initial=0))
