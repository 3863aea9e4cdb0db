"""Inferring a column's kind from its training rows. The label plays no part.

Whole numbers may be ids or quantities, and no rule can tell. So the model gets both, and a wrong guess costs little.
"""

import numpy as np
import pyarrow.compute as pc

from autoctr.data.columns import ids, lists, numbers, times, values
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.read import names
from autoctr.data.read.column import Column

ID_WORDS = {"id", "uid", "uuid", "guid", "key", "hash", "code", "zip", "type", "user", "item", "userid", "itemid"}
QUANTITY_WORDS = {"n", "num", "count", "total", "price", "amount", "age", "year", "days", "duration"}
ROW_ID_NAMES = {"id", "index", "row", "rowid", "unnamed0", "indexlevel0", "column1"}
MIN_ROWS_FOR_ROW_ID = 1000  # in fewer, the values of a real id may well all differ
MAX_COUNTER_STEP = 50  # a counter has gaps where rows were filtered out or held out
HASH_SIZE = 1e15  # a whole number this large measures nothing
PROBE_TEXTS = 200
MIN_COUNTER_STEPS = 20  # that many rises in a row are no chance
LETTERED_SHARE = 0.75  # of the probed texts, past which a column is not worth parsing
# These only decide which of a column's two readings is called the likelier one.
BULK_QUANTILES = (0.05, 0.5, 0.95)
MIN_VALUES_OF_AN_AMOUNT = 20
N_STRETCHES = 8  # of a column's range, in which its shape is judged
MAX_WIGGLE = 1.2  # the density's path, as a multiple of one climb and one fall
MIN_LOG_CONTRAST = 1  # between the densest stretch and the thinnest

ROW_ID = ColumnSpec(kind="ignored", reason="a row id: no value repeats")


def infer(column: Column, time_format: str | None = None) -> ColumnSpec:
    column = column.merged_by(pc.utf8_trim_whitespace(column.texts))
    counts = column.counts()
    if values.is_among(column.texts, ids.NULLS).all():
        return ColumnSpec(kind="ignored", reason="empty")
    if len(counts) == 1:
        return ColumnSpec(kind="ignored", reason="the same in every row")
    if found := times.find_format(column, preferred=time_format):
        return ColumnSpec(kind="datetime", reason="times", time_format=found)
    if separator := lists.find_separator(column):
        if length := lists.vector_length(column):
            return ColumnSpec(kind="numeric", reason=f"lists of {length} numbers", length=length)
        return ColumnSpec(kind="multi", reason=f"lists, split at {separator!r}", separator=separator)
    if (parsed := _numbers_if_mostly(column, counts)) is not None:
        return _kind_of_numbers(column, parsed, counts)
    if counts.max() == 1 and is_row_id(column):
        return ROW_ID
    return ColumnSpec(kind="categorical", reason="text")


def may_leave_something_out(spec: ColumnSpec, sample: Column) -> bool:
    """Then the verdict needs all the training rows. A value that the sample has once may recur outside it."""
    return spec.kind == "ignored" or (spec.kind == "numeric" and not spec.length and len(sample.texts) == len(sample))


def is_row_id(column: Column) -> bool:
    """For a column in which no value repeats."""
    if names.key(column.name) in ROW_ID_NAMES:
        return True
    is_long = len(column) >= MIN_ROWS_FOR_ROW_ID
    if not values.matches(column.spread(PROBE_TEXTS).texts, numbers.PLAIN).all():
        return is_long
    parsed = numbers.parse(column.texts)
    if (parsed % 1).any():
        return False
    if is_long and (_is_named_as_id(column.name) or np.median(np.abs(parsed)) > HASH_SIZE):
        return True
    steps = np.diff(parsed[column.codes])
    return len(steps) >= MIN_COUNTER_STEPS and bool((steps > 0).all() and np.median(steps) < MAX_COUNTER_STEP)


def _numbers_if_mostly(column: Column, counts: np.ndarray) -> np.ndarray | None:
    if len(counts) > PROBE_TEXTS:  # spares parsing a million hashes
        has_letters = values.matches(column.spread(PROBE_TEXTS).texts, "[a-df-zA-DF-Z]")  # e may start an exponent
        if has_letters.mean() > LETTERED_SHARE:
            return None
    parsed = numbers.of(column)
    n_strays = counts[values.strays(column, parsed)].sum()
    are_hashes = n_strays and values.matches(column.texts, r"^([0-9a-f]{8,}|)$").all()
    return parsed if n_strays < counts[~np.isnan(parsed)].sum() and not are_hashes else None


def _kind_of_numbers(column: Column, parsed: np.ndarray, counts: np.ndarray) -> ColumnSpec:
    known = np.isfinite(parsed)
    distinct, inverse = np.unique(parsed[known], return_inverse=True)
    frequencies = np.bincount(inverse, counts[known])
    n_strays = counts[values.strays(column, parsed)].sum()
    is_whole = not (distinct % 1).any()
    if n_strays:
        has_much_text = n_strays > values.STRAY_SHARE * len(column)
        is_code = has_much_text or (is_whole and _likelier_id(column, distinct, frequencies))
        return _both(is_code, "numbers, with some text among them")
    if not is_whole or not len(distinct):
        return ColumnSpec(kind="numeric", reason="numbers with fractions")
    if len(distinct) <= 2:
        return ColumnSpec(kind="categorical", reason="two values")
    if counts.max() == 1 and known.all():
        if is_row_id(column):
            return ROW_ID
        if len(column) >= MIN_ROWS_FOR_ROW_ID:
            return ColumnSpec(kind="numeric", reason="whole numbers, of which none repeats")
    if np.median(np.abs(distinct)) > HASH_SIZE:
        return ColumnSpec(kind="categorical", reason="whole numbers the size of hashes")
    return _both(_likelier_id(column, distinct, frequencies), "whole numbers")


def _both(is_likelier_id: bool, reason: str) -> ColumnSpec:
    reason = f"{reason}: read both as ids and as a quantity"
    if is_likelier_id:
        return ColumnSpec(kind="categorical", also="numeric", reason=reason)
    return ColumnSpec(kind="numeric", also="categorical", reason=reason)


def _is_named_as_id(name: str) -> bool:
    words = [word for word in names.words(name) if not word.isdigit()]
    return bool(words) and words[-1] in ID_WORDS


def _likelier_id(column: Column, distinct: np.ndarray, frequencies: np.ndarray) -> bool:
    if _is_named_as_id(column.name) or values.matches(column.texts, r"^0\d+$").any():
        return True
    if QUANTITY_WORDS & set(names.words(column.name)):
        return False
    shares = frequencies.cumsum() / frequencies.sum()
    low, median, high = distinct[np.searchsorted(shares, BULK_QUANTILES)]
    if low > high - low:  # a band far from zero
        return True
    if median <= 0 and len(distinct) > MIN_VALUES_OF_AN_AMOUNT:  # mostly zero, as an amount often is
        return False
    return not _thins_out(distinct, frequencies)


def _thins_out(distinct: np.ndarray, frequencies: np.ndarray) -> bool:
    """A quantity has one peak, and grows rarer away from it. An id's values are even, or lumpy."""
    gaps = np.diff(distinct, prepend=2 * distinct[0] - distinct[min(1, len(distinct) - 1)]).clip(1)
    stretches = np.array_split(np.stack([frequencies, gaps], axis=1), min(len(distinct), N_STRETCHES))
    density = np.log([rows / width for rows, width in (stretch.sum(0) for stretch in stretches)])
    climb_and_fall = 2 * density.max() - density[0] - density[-1]
    has_one_peak = np.abs(np.diff(density)).sum() <= MAX_WIGGLE * climb_and_fall
    return bool(has_one_peak and np.ptp(density) > MIN_LOG_CONTRAST)
