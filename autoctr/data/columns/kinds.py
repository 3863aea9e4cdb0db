"""Inferring a column's kind from its name and its training rows. The label plays no part."""

import numpy as np
import pyarrow.compute as pc

from autoctr.data.columns import times, values
from autoctr.data.columns.schema import ColumnSpec, Kind
from autoctr.data.read import names
from autoctr.data.read.column import LIST_SEPARATOR, Column

ID_WORDS = {
    *("id", "ids", "uid", "uuid", "guid", "pid", "sku", "key", "hash", "code", "zip", "postcode", "ip"),
    *("type", "category", "user", "item", "customer", "brand", "advertiser", "publisher", "country", "city"),
}
QUANTITY_WORDS = {
    *("n", "num", "count", "cnt", "total", "sum", "mean", "avg", "min", "max", "per", "rate", "ratio", "score"),
    *("price", "amount", "bid", "age", "year", "days", "hours", "minutes", "seconds", "duration", "length", "value"),
}
ROW_ID_NAMES = {"id", "index", "row", "rowid", "unnamed0", "indexlevel0"}
LIST_SEPARATORS = [LIST_SEPARATOR, "|", "^", ";", ",", " "]


def infer(column: Column, time_format: str | None = None) -> ColumnSpec:
    column = column.merged_by(pc.utf8_trim_whitespace(column.texts))
    counts = column.counts()
    if len(counts) == 1:
        return ColumnSpec(kind="ignored", reason="the same in every row" if column.texts[0].as_py() else "empty")
    filled = ~values.is_missing(column.texts)
    if not filled.any():
        return ColumnSpec(kind="categorical", reason="text")
    if values.matches(column.texts[:1000], LIST_SEPARATOR).any():
        return ColumnSpec(kind="multi", reason="lists", separator="|")
    if found := times.find_format(column, preferred=time_format):
        return ColumnSpec(kind="datetime", reason="times: gives the hour, the weekday and the trend", time_format=found)

    is_unique = filled.all() and counts.max() == 1
    numbers = _numbers_if_mostly(column, counts)
    if is_unique and _is_row_id(column, numbers):
        return ColumnSpec(kind="ignored", reason="a row id: no value repeats")
    if numbers is not None:
        kind, reason = _kind_of_numbers(column, numbers, counts)
    elif separator := find_separator(column):
        return ColumnSpec(kind="multi", reason=f"lists, split at {separator!r}", separator=separator)
    else:
        kind, reason = "categorical", "text"
    if kind == "categorical" and is_unique and len(column) >= 1000:
        return ColumnSpec(kind="ignored", reason="a row id: no value repeats")
    return ColumnSpec(kind=kind, reason=reason)


def find_separator(column: Column) -> str | None:
    """A mark splits lists if the items recur across the texts, as they do not in "Paris, France"."""
    texts = column.texts[:5000]
    if values.matches(texts, r"^\[.*\]$").mean() > 0.5:
        return ","
    for separator in LIST_SEPARATORS:
        lists = pc.split_pattern(texts, separator)
        lengths = pc.list_value_length(lists).to_numpy()
        if (lengths > 1).mean() < 0.05:
            continue
        if separator in (LIST_SEPARATOR, "|", "^"):
            return separator
        items = pc.utf8_trim_whitespace(lists.flatten())
        if len(np.unique(lengths)) > 2 and len(texts) > 20 and len(items.unique()) < 0.4 * len(items):
            return separator
    return None


def _numbers_if_mostly(column: Column, counts: np.ndarray) -> np.ndarray | None:
    probe = column.texts[:200]
    if values.matches(probe, "[a-df-zA-DF-Z]").sum() > 50:
        return None  # spares parsing a million hashes
    numbers = values.try_numbers(column)
    n_strays = counts[values.strays(column, numbers)].sum()
    return numbers if n_strays <= values.STRAY_SHARE * counts[~np.isnan(numbers)].sum() else None


def _is_row_id(column: Column, numbers: np.ndarray | None) -> bool:
    if "".join(names.words(column.name)) in ROW_ID_NAMES:
        return True
    if numbers is None or len(numbers) < 20 or QUANTITY_WORDS & set(names.words(column.name)):
        return False
    is_whole = bool((numbers == np.round(numbers)).all())
    steps = np.diff(numbers[column.codes])
    return is_whole and (column.name == "column_1" or bool((steps > 0).all() and np.median(steps) < 50))


def _kind_of_numbers(column: Column, numbers: np.ndarray, counts: np.ndarray) -> tuple[Kind, str]:
    words = names.words(column.name)
    last = next((word for word in reversed(words) if not word.isdigit()), "")
    finite = np.isfinite(numbers)
    distinct, inverse = np.unique(numbers[finite], return_inverse=True)
    counts = np.bincount(inverse, counts[finite])
    if (distinct != np.round(distinct)).any() or not len(distinct):
        return "numeric", "numbers with fractions"
    says_quantity = bool(QUANTITY_WORDS & set(words))
    if last == "id" or (not says_quantity and (last in ID_WORDS or _ends_in_id(last))):
        return "categorical", "whole numbers, named like an id"
    if values.matches(column.texts, r"^0\d+$").any() and not says_quantity:
        return "categorical", "whole numbers with leading zeros"
    if says_quantity:
        return "numeric", "whole numbers, named like a quantity"
    return _kind_of_integers(distinct, counts)


def _ends_in_id(word: str) -> bool:
    return word.endswith("id") and not word.endswith(("paid", "valid", "bid", "grid", "rapid", "liquid", "acid"))


def _kind_of_integers(distinct: np.ndarray, counts: np.ndarray) -> tuple[Kind, str]:
    """Judge by shape: a quantity's frequency changes smoothly from one value to the next, and an id's does not."""
    shares = counts / counts.sum()
    low, span = distinct[0], distinct[-1] - distinct[0] + 1
    if len(distinct) <= 2:
        return "categorical", "two values"
    if np.median(np.abs(distinct)) > 1e8:
        return "categorical", "whole numbers the size of hashes"
    if low < -1:
        return "numeric", "whole numbers, some negative"
    band = distinct[distinct != -1]  # which often marks a gap
    if band[0] >= 1000 and band[-1] - band[0] < band[0] / 4:
        return "categorical", "whole numbers in a narrow band far from zero"
    if len(distinct) <= 12 and np.median(np.diff(distinct)) > 5:
        return "categorical", "a few whole numbers, far apart"
    if len(distinct) > 120 and len(distinct) > 0.8 * span:
        return "categorical", "whole numbers that fill their range, as a numbering does"
    if shares[distinct == 0].sum() > 0.5:
        return "numeric", "whole numbers, mostly zero"
    common = (counts >= 5) & (distinct > 0)
    if shares[common].sum() > 0.3 * shares[distinct > 0].sum() and np.mean(distinct[common] % 5 == 0) < 0.6:
        count_of = dict(zip(distinct.tolist(), counts.tolist()))
        neighbours = np.array([max(count_of.get(v - 1, 0), count_of.get(v + 1, 0)) for v in distinct[common].tolist()])
        if np.median(neighbours / counts[common]) < 0.3:
            return "categorical", "whole numbers that repeat while their neighbours don't"
    return "numeric", "whole numbers, spread like a quantity"
