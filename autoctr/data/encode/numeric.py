"""Encoders of quantities: numbers, times, the time between two dates, and lists of numbers."""

from array import array
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, Self, TypedDict

import numpy as np

from autoctr.data.columns import lists, numbers, times, values
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.encode.bundle import Bundle
from autoctr.data.encode.channels import MISSING, Channels, Columns, Encoder
from autoctr.data.encode.tables import LookupTables
from autoctr.data.read.column import Column
from autoctr.errors import UserError

MAX_BINS = 254
VALUE_UNIT = 4096  # one standard deviation in a `value` channel
MAX_VECTOR_LENGTH = 2048
WEEKDAY_OF_1970 = 3  # its first day was a Thursday
CYCLES = {"hour": 24, "weekday": 7}  # a date's channels, and their lengths
MAX_UNITS = 2**15 - 1  # in a `value` channel: eight standard deviations
N_CAPPINGS = 4  # of the counts of common values. Each lowers the cap, and it soon settles.
GROUP_DIGITS = 3  # after a thousands separator. Only a number with so many decimals can be taken for such a group.
MAX_EXACT = 1e9  # a larger float has too few decimals left to count them
OVERSHOOT = 10  # times the largest training value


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

    @cached_property
    def packed_edges(self) -> array:
        """NumPy reads this without a copy, and unlike its own arrays it lets two encoders be compared."""
        return array("d", self.edges)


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

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        read = [columns[encoder.column] for encoder in encoders]
        bundle = Bundle([column.texts for column in read])
        amounts, needs_care = numbers.parse_unambiguous(bundle.texts)
        for place in sorted(set(bundle.owners[needs_care].tolist())):
            amounts[bundle.spans[place]] = encoders[place]._amounts(read[place])
        return _quantised(encoders, [amounts[span] for span in bundle.spans], [column.codes for column in read])

    def _amounts(self, column: Column) -> np.ndarray:
        amounts = numbers.parse(column.texts, self.decimal_mark)
        if self.decimal_mark is None:
            amounts = self._resolved(column, amounts)
        if not self.keeps_text:
            values.mention_strays(column, amounts, "a number")
        if self._n_decimals:
            numbers.mention_other_mark(column, self.decimal_mark)
        return amounts

    @cached_property
    def _n_decimals(self) -> int:
        """That the training values have, up to GROUP_DIGITS. An edge lies halfway between two of them."""
        sums_of_neighbours = 2 * np.array(self.edges).clip(-MAX_EXACT, MAX_EXACT)
        amounts = np.r_[sums_of_neighbours, self.low % 1, self.high % 1]
        for n_decimals in range(GROUP_DIGITS):
            if np.allclose(amounts.round(n_decimals), amounts, rtol=0, atol=1e-6):
                return n_decimals
        return GROUP_DIGITS

    def _resolved(self, column: Column, amounts: np.ndarray) -> np.ndarray:
        """Training never met 1,250, nor among whole numbers 1.250. Its values must tell which reading is meant."""
        is_doubtful = numbers.doubtful(column.texts, "," if self._n_decimals else ".,")
        if not is_doubtful.any():
            return amounts
        readings = np.stack([amounts, numbers.parse(column.texts, ",")])
        small, large = np.take_along_axis(readings, np.abs(readings).argsort(0), 0)
        small_fits, large_fits = ((self.low <= reading) & (reading <= self.high) for reading in (small, large))
        had_long_decimals = self._n_decimals == GROUP_DIGITS
        unsure = is_doubtful & small_fits & large_fits
        if had_long_decimals and unsure.any():
            raise UserError(
                f"Column {column.name!r} holds {column.example(unsure)}, where the comma may mark thousands or "
                "decimals. Save the numbers as in training, with a decimal point and no thousands separator."
            )
        # Three decimals are odd where training had fewer, so there the large reading may overshoot a little.
        reach = max(abs(self.low), abs(self.high)) * (1 if had_long_decimals else OVERSHOOT)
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

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        read = [columns[encoder.column] for encoder in encoders]
        seconds = [times.as_seconds(column, encoder.time_format) for encoder, column in zip(encoders, read)]
        channels = _quantised(encoders, seconds, [column.codes for column in read])
        for encoder, column, own in zip(encoders, read, seconds):
            values.mention_strays(column, own, "a time")
            channels |= {f"{encoder.key}.{name}": codes.take(column.codes) for name, codes in cycles(own).items()}
        return channels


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

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        seconds = [
            _by_row(columns[own.event_column], own.event_format) - _by_row(columns[own.column], own.time_format)
            for own in encoders
        ]
        return _quantised(encoders, seconds, [np.arange(len(own)) for own in seconds])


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

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        channels: Channels = {}
        for encoder in encoders:
            channels |= encoder._channels(columns[encoder.column])
        return channels

    def values(self, vectors: np.ndarray) -> np.ndarray:
        return _fixed_point((vectors - np.array(self.means)) / np.array(self.deviations))

    def _channels(self, column: Column) -> Channels:
        vectors = lists.as_vectors(column.texts, len(self.means))
        values.mention_strays(column, _presence(column, vectors), f"a list of {len(self.means)} numbers")
        channels = dict(zip(self.value_channels, self.values(vectors).T.take(column.codes, axis=1)))
        return channels | {f"{self.key}.bin": np.isfinite(vectors).any(1).astype(np.uint8).take(column.codes)}


def scales(encoders: Sequence[Scaled]) -> np.ndarray:
    """[4, encoders]: the arguments of `standardised`."""
    return np.array([(own.low, own.high, own.mean, own.deviation) for own in encoders]).T


def standardised(amounts: np.ndarray, scale: np.ndarray) -> np.ndarray:
    low, high, mean, deviation = scale
    return _fixed_point((_signed_log(np.clip(amounts, low, high)) - mean) / deviation)


def bins(amounts: np.ndarray, n_edges_at_or_below: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(amounts), MISSING, 1 + n_edges_at_or_below).astype(np.uint8)


def cycles(seconds: np.ndarray) -> Channels:
    since_1970 = {"hour": seconds // times.HOUR, "weekday": seconds // times.DAY + WEEKDAY_OF_1970}
    places = {name: since_1970[name] % length for name, length in CYCLES.items()}
    return {name: np.where(np.isnan(seconds), MISSING, 1 + own).astype(np.uint8) for name, own in places.items()}


def _quantised(encoders: Sequence[Scaled], amounts: Sequence[np.ndarray], codes: Sequence[np.ndarray]) -> Channels:
    """Each encoder comes with its distinct amounts, and the place among them of each row's."""
    sizes = [len(own) for own in amounts]
    joined = np.concatenate(amounts)
    n_edges = [np.frombuffer(own.packed_edges).searchsorted(x, "right") for own, x in zip(encoders, amounts)]
    all_bins = bins(joined, np.concatenate(n_edges))
    scale = scales(encoders)
    all_values = standardised(joined, scale if len(encoders) == 1 else scale.repeat(sizes, axis=1))
    channels = {}
    for encoder, start, own in zip(encoders, accumulate(sizes, initial=0), codes):
        channels[f"{encoder.key}.bin"] = all_bins[start:].take(own)
        channels[f"{encoder.key}.value"] = all_values[start:].take(own)
    return channels


def _by_row(column: Column, time_format: str | None) -> np.ndarray:
    return times.as_seconds(column, time_format)[column.codes]


def _presence(column: Column, vectors: np.ndarray) -> np.ndarray:
    """NaN for each text that holds something other than a vector or an empty list."""
    return np.where(np.isfinite(vectors).any(1) | values.matches(column.texts, r"^\W*$"), 1, np.nan)


class _Scale(TypedDict):
    edges: tuple[float, ...]
    low: float
    high: float
    mean: float
    deviation: float


def _fit_scale(amounts: np.ndarray, counts: np.ndarray) -> _Scale:
    is_known = np.isfinite(amounts)
    distinct, places = np.unique(amounts[is_known], return_inverse=True)
    if not len(distinct):
        return _Scale(edges=(), low=0, high=0, mean=0, deviation=1)
    counts = np.bincount(places, counts[is_known])
    logs = _signed_log(distinct)
    mean = np.average(logs, weights=counts)
    deviation = np.sqrt(np.average((logs - mean) ** 2, weights=counts)) or 1
    starts = _bin_starts(counts)
    edges = distinct[starts - 1] / 2 + distinct[starts] / 2
    return _Scale(edges=tuple(edges.tolist()), low=distinct[0], high=distinct[-1], mean=mean, deviation=deviation)


def _bin_starts(counts: np.ndarray) -> np.ndarray:
    """Among the sorted values with these counts, the places at which a further bin starts. Bins hold equal shares."""
    if len(counts) <= MAX_BINS:
        return np.arange(1, len(counts))
    for _ in range(N_CAPPINGS):  # a very common value, often zero, should use up one bin and not most of them
        counts = np.minimum(counts, counts.sum() / MAX_BINS)
    n_below = counts.cumsum() - counts
    bin_of_value = (n_below * MAX_BINS / counts.sum()).astype(int)
    return 1 + np.flatnonzero(np.diff(bin_of_value))


def _fixed_point(standard: np.ndarray) -> np.ndarray:
    units = np.clip(np.rint(standard * VALUE_UNIT), -MAX_UNITS, MAX_UNITS)
    return np.where(np.isnan(standard), MISSING, units).astype(np.int16)


def _signed_log(amounts: np.ndarray) -> np.ndarray:
    return np.sign(amounts) * np.log1p(np.abs(amounts))
