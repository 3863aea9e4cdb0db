"""Encoders of quantities: numbers, times, the time between two dates, and lists of numbers."""

from functools import cached_property
from typing import Literal, Self

import numpy as np

from autoctr.data.columns import lists, numbers, times, values
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.encode.channels import MISSING, Channels, Columns, Encoder
from autoctr.data.encode.tables import Tables
from autoctr.data.read.column import Column
from autoctr.errors import UserError

MAX_BINS = 254
VALUE_UNIT = 4096  # one standard deviation in a `value` channel
MAX_VECTOR_LENGTH = 2048


class Scaled(Encoder):
    """`bin`: 0 if missing, else 1 + the number of edges at or below x. `value`: the standardised signed log."""

    edges: tuple[float, ...]
    low: float
    high: float
    mean: float
    deviation: float

    @property
    def n_bins(self) -> int:
        return len(self.edges) + 1

    def _quantise(self, amounts: np.ndarray, codes: np.ndarray) -> Channels:
        bins = np.where(np.isnan(amounts), MISSING, 1 + np.searchsorted(self.edges, amounts, side="right"))
        standard = (_signed_log(amounts.clip(self.low, self.high)) - self.mean) / self.deviation
        return {
            f"{self.key}.bin": bins.astype(np.uint8).take(codes),
            f"{self.key}.value": _fixed_point(standard).take(codes),
        }


class Numeric(Scaled):
    kind: Literal["numeric"] = "numeric"
    decimal_mark: numbers.DecimalMark | None = None  # None if the training rows had only plain numbers
    keeps_text: bool = False  # another encoder reads what is no number as an id

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec) -> Self:
        decimal_mark = numbers.find_decimal_mark(column)
        amounts = numbers.parse(column.texts, decimal_mark)
        if not spec.is_read_both_ways:
            values.refuse_many_strays(column, amounts, "a number")
        return cls(
            key=key,
            column=column.name,
            decimal_mark=decimal_mark,
            keeps_text=spec.is_read_both_ways,
            **_fit_scale(amounts, column.counts()),
        )

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        column = columns[self.column]
        amounts = numbers.parse(column.texts, self.decimal_mark)
        if self.decimal_mark is None:
            amounts = self._resolved(column, amounts)
        if not self.keeps_text:
            values.mention_strays(column, amounts, "a number")
        if self._n_decimals:
            numbers.mention_other_mark(column, self.decimal_mark)
        return self._quantise(amounts, column.codes)

    @cached_property
    def _n_decimals(self) -> int:
        """That the training values have, up to 3. An edge lies halfway between two of them."""
        sums = np.array([*(2 * np.array(self.edges).clip(-1e9, 1e9)), self.low % 1, self.high % 1])
        return next((n for n in range(3) if np.allclose(sums.round(n), sums, rtol=0, atol=1e-6)), 3)

    def _resolved(self, column: Column, amounts: np.ndarray) -> np.ndarray:
        """Training never met 1,250, nor among whole numbers 1.250. Its values must tell which reading is meant."""
        is_doubtful = numbers.doubtful(column.texts, "," if self._n_decimals else ".,")
        if not is_doubtful.any():
            return amounts
        readings = np.stack([amounts, numbers.parse(column.texts, ",")])
        small, large = np.take_along_axis(readings, np.abs(readings).argsort(0), 0)
        small_fits, large_fits = ((self.low <= reading) & (reading <= self.high) for reading in (small, large))
        if self._n_decimals == 3 and (unsure := is_doubtful & small_fits & large_fits).any():
            raise UserError(
                f"Column {column.name!r} holds {column.example(unsure)}, where the comma may mark thousands or "
                "decimals. Save the numbers as in training, with a decimal point and no thousands separator."
            )
        # Three decimals are odd where training had fewer, so there the large reading may overshoot a little.
        reach = max(abs(self.low), abs(self.high)) * (1 if self._n_decimals == 3 else 10)
        is_small = np.abs(large) > reach
        return np.where(is_doubtful, np.where(is_small, small, large), amounts)


class Datetime(Scaled):
    """`hour` 1 to 24 and `weekday` 1 to 7 (from Monday) in UTC, 0 if missing. The seconds are a numeric trend."""

    kind: Literal["datetime"] = "datetime"
    time_format: str | None = None
    has_trend: bool = True  # not if rows are split by it: every later row would lie outside the training range

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, has_trend: bool) -> Self:
        seconds = times.as_seconds(column, spec.time_format)
        values.refuse_many_strays(column, seconds, "a time")
        scale = _fit_scale(seconds, column.counts())
        return cls(key=key, column=column.name, time_format=spec.time_format, has_trend=has_trend, **scale)

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        column = columns[self.column]
        seconds = times.as_seconds(column, self.time_format)
        values.mention_strays(column, seconds, "a time")
        cycles = {"hour": seconds // times.HOUR % 24, "weekday": (seconds // times.DAY + 3) % 7}
        return self._quantise(seconds, column.codes) | {
            f"{self.key}.{name}": np.nan_to_num(cycle + 1).astype(np.uint8).take(column.codes)
            for name, cycle in cycles.items()
        }


class Elapsed(Scaled):
    """The seconds from a date to the row's event time, such as the age of an account or of an article."""

    kind: Literal["elapsed"] = "elapsed"
    time_format: str | None = None
    event_column: str
    event_format: str | None = None

    @property
    def needed_columns(self) -> list[str]:
        return [self.column, self.event_column]

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, event: Column, event_spec: ColumnSpec) -> Self:
        seconds = _by_row(event, event_spec.time_format) - _by_row(column, spec.time_format)
        return cls(
            key=key,
            column=column.name,
            time_format=spec.time_format,
            event_column=event.name,
            event_format=event_spec.time_format,
            **_fit_scale(seconds, np.ones(len(seconds))),
        )

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        now = _by_row(columns[self.event_column], self.event_format)
        seconds = now - _by_row(columns[self.column], self.time_format)
        return self._quantise(seconds, np.arange(len(seconds)))


class Vector(Encoder):
    """`bin`: 1 if the row has a list of the right length, else 0. `value0`, `value1`, …: its standardised numbers."""

    kind: Literal["vector"] = "vector"
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    @classmethod
    def fit(cls, key: str, column: Column, length: int) -> Self:
        if length > MAX_VECTOR_LENGTH:
            raise UserError(
                f"Column {column.name!r} holds lists of {length:,} numbers, and the limit is {MAX_VECTOR_LENGTH:,}. "
                "Shorten them or pass --ignore."
            )
        vectors = lists.as_vectors(column.texts, length)
        values.refuse_many_strays(column, _presence(column, vectors), f"a list of {length} numbers")
        weights = np.isfinite(vectors) * column.counts()[:, None]
        vectors = np.where(weights > 0, vectors, 0)
        shares = weights / weights.sum(0).clip(1)
        means = (shares * vectors).sum(0)
        deviations = np.sqrt((shares * (vectors - means) ** 2).sum(0))
        deviations[deviations == 0] = 1
        return cls(key=key, column=column.name, means=means.tolist(), deviations=deviations.tolist())

    @property
    def value_channels(self) -> list[str]:
        return [f"{self.key}.value{index}" for index in range(len(self.means))]

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        column = columns[self.column]
        vectors = lists.as_vectors(column.texts, len(self.means))
        values.mention_strays(column, _presence(column, vectors), f"a list of {len(self.means)} numbers")
        standard = _fixed_point((vectors - self.means) / self.deviations)
        channels = {name: element.take(column.codes) for name, element in zip(self.value_channels, standard.T)}
        return channels | {f"{self.key}.bin": np.isfinite(vectors).any(1).astype(np.uint8).take(column.codes)}


def _by_row(column: Column, time_format: str | None) -> np.ndarray:
    return times.as_seconds(column, time_format)[column.codes]


def _presence(column: Column, vectors: np.ndarray) -> np.ndarray:
    """NaN for each text that holds something other than a vector or an empty list."""
    return np.where(np.isfinite(vectors).any(1) | values.matches(column.texts, r"^\W*$"), 1, np.nan)


def _fit_scale(amounts: np.ndarray, counts: np.ndarray) -> dict:
    known = np.isfinite(amounts)
    distinct, inverse = np.unique(amounts[known], return_inverse=True)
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


def _fixed_point(standard: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.rint(standard * VALUE_UNIT)).clip(-32767, 32767).astype(np.int16)


def _signed_log(amounts: np.ndarray) -> np.ndarray:
    return np.sign(amounts) * np.log1p(np.abs(amounts))
