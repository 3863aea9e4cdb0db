"""Scores for parts of the evaluated rows, and beside another model's."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from autoctr.data.columns import ids, numbers
from autoctr.data.encode.channels import Channels
from autoctr.data.read.column import Column
from autoctr.errors import UserError
from autoctr.metrics import MIN_CASES, N_ERRORS, Evaluator

MAX_SEGMENTS = 1000
MIN_PROBABILITY = 1e-15  # a sure and wrong score costs as much as this one would


@dataclass(frozen=True)
class Segment:
    """A figure is None where the segment's rows have too little to give it."""

    name: str
    rows: int
    auc: float | None
    logloss: float | None
    normalised_entropy: float | None
    calibration_ratio: float | None


@dataclass(frozen=True)
class Difference:
    """The model's figure less the other's, with its paired 95% interval. That is None with too few cases."""

    other: float
    difference: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class ModelComparison:
    column: str
    auc: Difference
    logloss: Difference | None  # if the column holds probabilities


def by_value(column: Column, arrays: Channels, logits: Tensor) -> list[Segment]:
    """The largest first."""
    column = ids.merged(column)
    if len(column.texts) > MAX_SEGMENTS:
        raise UserError(
            f"Column {column.name!r} has {len(column.texts):,} values, and --by takes up to {MAX_SEGMENTS:,}. "
            "Add a column that groups them."
        )
    rows = np.split(np.argsort(column.codes, kind="stable"), column.counts().cumsum()[:-1])
    segments = [_segment(name, own, arrays, logits) for name, own in zip(column.texts.to_pylist(), rows)]
    return sorted(segments, key=lambda segment: (-segment.rows, segment.name))


def by_novelty(has_new_id: np.ndarray, arrays: Channels, logits: Tensor) -> list[Segment]:
    groups = {"known ids": np.flatnonzero(~has_new_id), "new ids": np.flatnonzero(has_new_id)}
    return [_segment(name, rows, arrays, logits) for name, rows in groups.items()]


def compare(column: Column, evaluator: Evaluator, logits: Tensor) -> ModelComparison:
    parsed = numbers.of(column)
    if (is_bad := ~np.isfinite(parsed)).any():
        raise UserError(f"--against needs a score in every row, but {column.name!r} has {column.example(is_bad)}.")
    other = torch.from_numpy(parsed[column.codes])
    has_enough_cases = min(evaluator.count_cases()) >= MIN_CASES

    def difference(own: float, others: float, error: float) -> Difference:
        interval = own - others - N_ERRORS * error, own - others + N_ERRORS * error
        return Difference(others, own - others, interval if has_enough_cases else None)

    auc = difference(evaluator.auc(logits), evaluator.auc(other), evaluator.paired_auc_error(logits, other))
    if parsed.min() < 0 or parsed.max() > 1:
        return ModelComparison(column.name, auc, None)
    other = other.logit(MIN_PROBABILITY)
    error = evaluator.paired_logloss_error(logits, other)
    logloss = difference(evaluator.logloss(logits), evaluator.logloss(other), error)
    return ModelComparison(column.name, auc, logloss)


def _segment(name: str, rows: np.ndarray, arrays: Channels, logits: Tensor) -> Segment:
    evaluator = Evaluator.of({key: array[rows] for key, array in arrays.items()}, range(len(rows)))
    own = logits[rows]
    has_positives = bool(evaluator.positives.any())
    has_negatives = bool(evaluator.negatives.any())
    has_both = has_positives and has_negatives
    return Segment(
        name=name,
        rows=len(rows),
        auc=evaluator.auc(own) if has_both else None,
        logloss=evaluator.logloss(own) if has_positives or has_negatives else None,
        normalised_entropy=evaluator.normalised_entropy(own) if has_both else None,
        calibration_ratio=evaluator.calibration_ratio(own) if has_positives else None,
    )
