"""One encoder for each kind of column. Each turns a column into named arrays of small integers, its channels."""

from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config import Config
from autoctr.data.columns import times, values
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.encode.tables import Key, Tables
from autoctr.data.read.column import Column

MISSING, UNSEEN, PADDING = 0, 1, -1
MAX_VALUES = 2_000_000  # the rarer ones count as unseen
MAX_FOLDED_VALUES = 10_000  # beyond this they are hashes, in which case may matter
MAX_BINS = 254
MAX_ITEMS = 256
VALUE_UNIT = 4096  # one standard deviation in a `value` channel

Channels = dict[str, np.ndarray]


class Encoder(Config):
    key: Key
    column: str


class Categorical(Encoder):
    """`id`: 0 if missing, 1 if unseen, and from 2 on the training values by falling count."""

    kind: Literal["categorical"] = "categorical"
    folds_case: bool
    count_runs: tuple[tuple[int, int], ...]  # (count, how many values have it), by falling count

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, tables: Tables) -> Self:
        ids = column.merged_by(values.as_ids(column.texts))
        return cls(key=key, column=column.name, **_fit_vocabulary(key, ids.texts, ids.counts(), tables))

    def n_ids(self, min_count: int = 1) -> int:
        return 2 + sum(n_values for count, n_values in self.count_runs if count >= min_count)

    def encode(self, column: Column, tables: Tables) -> Channels:
        return {f"{self.key}.id": self._look_up(values.as_ids(column.texts), tables).take(column.codes)}

    def _look_up(self, texts: pa.Array, tables: Tables) -> np.ndarray:
        ids = tables.find(self.key, pc.utf8_lower(texts) if self.folds_case else texts) + 2  # not found is -1
        ids[pc.binary_length(texts).to_numpy() == 0] = MISSING
        return ids.astype(next(t for t in (np.int8, np.int16, np.int32) if self.n_ids() <= np.iinfo(t).max))


class Multi(Categorical):
    """`id`: the ids of a list's last `width` items, padded with -1. An empty list holds one missing id."""

    kind: Literal["multi"] = "multi"  # type: ignore[assignment]
    separator: str
    width: int

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, tables: Tables) -> Self:
        separator, text_counts = spec.separator or "|", column.counts()
        items, owners = values.as_lists(column, separator)
        distinct = items.dictionary_encode()
        counts = np.bincount(distinct.indices.to_numpy(), text_counts[owners]).astype(np.int64)
        lengths = np.bincount(owners, minlength=len(text_counts))[column.codes]
        width = max(1, min(lengths.max(), max(32, np.quantile(lengths, 0.99)), MAX_ITEMS))
        vocabulary = _fit_vocabulary(key, distinct.dictionary, counts, tables)
        return cls(key=key, column=column.name, separator=separator, width=int(width), **vocabulary)

    def encode(self, column: Column, tables: Tables) -> Channels:
        items, owners = values.as_lists(column, self.separator)
        ids = self._look_up(items, tables)
        lengths = np.bincount(owners, minlength=len(column.texts))
        slots = np.arange(len(ids)) - (lengths.cumsum() - np.minimum(lengths, self.width))[owners]
        lists = np.full((len(column.texts), self.width), PADDING, ids.dtype)
        lists[:, 0] = MISSING
        lists[owners[slots >= 0], slots[slots >= 0]] = ids[slots >= 0]
        return {f"{self.key}.id": lists.take(column.codes, axis=0)}


class Numeric(Encoder):
    """`bin`: 0 if missing, else 1 + the number of edges at or below x. `value`: the standardised signed log."""

    kind: Literal["numeric"] = "numeric"
    edges: tuple[float, ...]
    low: float
    high: float
    mean: float
    deviation: float

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, tables: Tables) -> Self:
        return cls(key=key, column=column.name, **_fit_scale(values.try_numbers(column), column.counts()))

    @property
    def n_bins(self) -> int:
        return len(self.edges) + 1

    def encode(self, column: Column, tables: Tables) -> Channels:
        return self._quantise(values.as_numbers(column), column.codes)

    def _quantise(self, numbers: np.ndarray, codes: np.ndarray) -> Channels:
        bins = np.where(np.isnan(numbers), MISSING, 1 + np.searchsorted(self.edges, numbers, side="right"))
        standard = (_signed_log(numbers.clip(self.low, self.high)) - self.mean) / self.deviation
        fixed_point = np.nan_to_num(np.rint(standard * VALUE_UNIT)).clip(-32767, 32767)
        return {
            f"{self.key}.bin": bins.astype(np.uint8).take(codes),
            f"{self.key}.value": fixed_point.astype(np.int16).take(codes),
        }


class Datetime(Numeric):
    """`hour` 1 to 24 and `weekday` 1 to 7 (from Monday) in UTC, 0 if missing. The seconds are a numeric trend."""

    kind: Literal["datetime"] = "datetime"  # type: ignore[assignment]
    time_format: str | None = None
    has_trend: bool = True  # not if rows are split by time: every later row would lie outside the training range

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, tables: Tables) -> Self:
        scale = _fit_scale(times.as_seconds(column, spec.time_format), column.counts())
        return cls(key=key, column=column.name, time_format=spec.time_format, **scale)

    def encode(self, column: Column, tables: Tables) -> Channels:
        seconds = times.as_seconds(column, self.time_format)
        cycles = {"hour": seconds // 3600 % 24, "weekday": (seconds // 86400 + 3) % 7}
        return self._quantise(seconds, column.codes) | {
            f"{self.key}.{name}": np.nan_to_num(cycle + 1).astype(np.uint8).take(column.codes)
            for name, cycle in cycles.items()
        }


ColumnEncoder = Categorical | Multi | Numeric | Datetime
BY_KIND: dict[str, type[ColumnEncoder]] = {
    "categorical": Categorical,
    "multi": Multi,
    "numeric": Numeric,
    "datetime": Datetime,
}


def _fit_vocabulary(key: str, texts: pa.Array, counts: np.ndarray, tables: Tables) -> dict:
    counts = np.where(pc.binary_length(texts).to_numpy() > 0, counts, 0)
    too_rare = np.partition(counts, -MAX_VALUES - 1)[-MAX_VALUES - 1] if len(counts) > MAX_VALUES else 0
    kept = np.flatnonzero(counts > too_rare)
    kept = kept[np.argsort(-counts[kept], kind="stable")]
    vocabulary = texts.take(kept)
    folds_case = len(kept) <= MAX_FOLDED_VALUES and len(pc.utf8_lower(vocabulary).unique()) == len(kept)
    tables[key] = pa.table({"value": pc.utf8_lower(vocabulary) if folds_case else vocabulary})
    runs = np.stack(np.unique(counts[kept], return_counts=True), axis=1)[::-1]
    return {"folds_case": folds_case, "count_runs": runs.tolist()}


def _fit_scale(numbers: np.ndarray, counts: np.ndarray) -> dict:
    known = np.isfinite(numbers)
    distinct, inverse = np.unique(numbers[known], return_inverse=True)
    if not len(distinct):
        return {"edges": (), "low": 0, "high": 0, "mean": 0, "deviation": 1}
    counts, logs = np.bincount(inverse, counts[known]), _signed_log(distinct)
    mean = np.average(logs, weights=counts)
    deviation = np.sqrt(np.average((logs - mean) ** 2, weights=counts)) or 1
    starts = np.arange(1, len(distinct))
    if len(distinct) > MAX_BINS:
        for _ in range(4):  # a very common value, often zero, should use up one bin and not most of them
            counts = np.minimum(counts, counts.sum() / MAX_BINS)
        starts = starts[np.diff(((counts.cumsum() - counts) * MAX_BINS / counts.sum()).astype(int)) > 0]
    edges = distinct[starts - 1] / 2 + distinct[starts] / 2
    return {"edges": edges.tolist(), "low": distinct[0], "high": distinct[-1], "mean": mean, "deviation": deviation}


def _signed_log(numbers: np.ndarray) -> np.ndarray:
    return np.sign(numbers) * np.log1p(np.abs(numbers))
