"""A trial's choice of encodings, and the fields that it makes from the channels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

from pydantic import Field as Bounds

from autoctr.config import Config
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.history import AGE_UNIT, History
from autoctr.data.encode.numeric import CYCLES, MAX_BINS, VALUE_UNIT, Datetime, Elapsed, Scaled, Vector
from autoctr.data.encode.statistics import COUNT_UNIT, RATE_UNIT, Keyed

MAX_COMBINATIONS = 32
N_COUNT_LEVELS = 6  # of a combination, each with an embedding row
# These bring the numbers that a network reads to about zero mean and unit variance.
RANK_SPAN = 3
DOUBLINGS = 3  # of a count or an age, to one unit
COUNT_SHIFT, AGE_SHIFT = -1, -2


class Encoding(Config):
    min_count: int = Bounds(2, ge=1)  # rarer values share the unseen row
    numeric: Literal["continuous", "binned", "both"] = "both"
    n_bins: int = Bounds(32, ge=2, le=MAX_BINS)
    counts: bool = False
    label_statistics: bool = False
    n_combinations: int = Bounds(0, ge=0, le=MAX_COMBINATIONS)
    weak_combinations: bool = False  # whether those that add little by themselves may fill up that number
    history: bool = False  # in a timed log: the recent counts and click rates of some ids and pairs
    without_column: str | None = None  # for ablations

    @property
    def uses_statistics(self) -> bool:
        return self.counts or self.label_statistics


@dataclass(frozen=True)
class Number:
    """channel · scale + shift"""

    channel: str
    scale: float
    shift: float = 0


@dataclass(frozen=True)
class Field:
    """An embedding row, ceil(channel / step), and maybe some numbers that refine it."""

    name: str
    columns: tuple[str, ...]
    channel: str
    n_ids: int
    step: int = 1
    overflow: int = 1  # the id for those of n_ids and above
    width: int = 1
    numbers: tuple[Number, ...] = ()
    count_runs: tuple[tuple[int, int], ...] = ()  # the training counts of ids 2 and up
    turnover: float = 0  # see `Categorical`
    candidate: int | None = None  # for a list: the place of the field whose rows it reads

    @property
    def n_rows(self) -> int:
        """Of its own in the table."""
        return self.n_ids if self.candidate is None else 0

    @property
    def channels(self) -> list[str]:
        return [self.channel, *(number.channel for number in self.numbers)]


def make_fields(catalog: Catalog, encoding: Encoding) -> list[Field]:
    """Plain fields, those with two numbers, histories, lists: the order in which the embedding wants them."""
    histories = catalog.fading_histories
    statistics = [own for own in catalog.statistics if own not in histories] if encoding.uses_statistics else []
    numbers_of_ids = {own.parts[0].column: _numbers(own, encoding) for own in statistics if len(own.parts) == 1}
    combinations = [own for own in statistics if len(own.parts) > 1 and (encoding.weak_combinations or not own.is_weak)]

    fields = _of_columns(catalog, encoding, numbers_of_ids)
    fields += [_combination(own, encoding) for own in combinations[: encoding.n_combinations]]
    if encoding.history:
        fields += map(_history, histories)
    fields = [field for field in fields if encoding.without_column not in field.columns]
    fields.sort(key=lambda field: (field.width > 1, len(field.numbers)))
    return _with_shared_rows(fields, catalog)


def count_rows(fields: Sequence[Field]) -> int:
    """Of the embedding table, with its row for padding."""
    return 1 + sum(field.n_rows for field in fields)


def first_rows(fields: Sequence[Field]) -> list[int]:
    """Where each field's ids start in the table, whose row 0 is padding."""
    starts = list(accumulate((field.n_rows for field in fields), initial=1))
    return [starts[place if field.candidate is None else field.candidate] for place, field in enumerate(fields)]


def _of_columns(catalog: Catalog, encoding: Encoding, numbers_of_ids: Mapping[str, tuple[Number, ...]]) -> list[Field]:
    fields = []
    for encoder in catalog.columns:
        if isinstance(encoder, Categorical):
            fields.append(_ids(encoder, encoding, numbers_of_ids.get(encoder.column, ())))
        elif isinstance(encoder, Datetime):
            fields += _datetime(encoder, encoding)
        elif isinstance(encoder, Elapsed):
            columns = (encoder.column, encoder.event_column)
            fields.append(replace(_numeric(encoder, encoding), name=f"{encoder.column} (time since)", columns=columns))
        elif isinstance(encoder, Vector):
            fields += _vector(encoder)
        elif fields and fields[-1].columns == (encoder.column,) and not fields[-1].numbers:
            # A column that is read both ways stays one field, unless statistics take the place for its numbers.
            fields[-1] = replace(fields[-1], numbers=_value_and_rank(encoder))
        else:
            fields.append(_numeric(encoder, encoding))
    return fields


def _ids(encoder: Categorical, encoding: Encoding, numbers: tuple[Number, ...]) -> Field:
    return Field(
        name=encoder.column,
        columns=(encoder.column,),
        channel=f"{encoder.key}.id",
        n_ids=encoder.n_ids(max(encoding.min_count, encoder.min_count)),
        width=encoder.width if isinstance(encoder, Multi) else 1,
        numbers=numbers,
        count_runs=encoder.count_runs,
        turnover=encoder.turnover,
    )


def _datetime(encoder: Datetime, encoding: Encoding) -> list[Field]:
    fields = [
        Field(f"{encoder.column} ({cycle})", (encoder.column,), f"{encoder.key}.{cycle}", n_ids=1 + length)
        for cycle, length in CYCLES.items()
    ]
    if encoder.has_trend:
        fields.append(_numeric(encoder, encoding))
    return fields


def _with_shared_rows(fields: list[Field], catalog: Catalog) -> list[Field]:
    places = {field.channel: place for place, field in enumerate(fields)}
    for encoder in catalog.columns:
        if isinstance(encoder, Multi) and encoder.shares and encoder.width > 1:
            own = places.get(f"{encoder.key}.id")
            candidate = places.get(f"{encoder.shares}.id")
            if own is not None and candidate is not None:
                fields[own] = replace(fields[own], candidate=candidate, n_ids=fields[candidate].n_ids)
    return fields


def _history(history: History) -> Field:
    numbers = []
    for scale in ("", *range(len(history.scales))):
        numbers += [_count(f"{history.key}.count{scale}"), Number(f"{history.key}.rate{scale}", 1 / RATE_UNIT)]
    numbers += [Number(f"{history.key}.{age}", 1 / (DOUBLINGS * AGE_UNIT), AGE_SHIFT) for age in ("first", "last")]
    field = _combination(history, Encoding())
    return replace(field, name=f"{field.name} (history)", numbers=tuple(numbers))


def _vector(encoder: Vector) -> list[Field]:
    """A field takes two numbers, so each pair of the vector's is one."""
    elements = [Number(channel, 1 / VALUE_UNIT) for channel in encoder.value_channels]
    pairs = zip(elements[::2], [*elements[1::2], elements[-1]])
    name = encoder.column
    presence = f"{encoder.key}.bin"
    return [Field(f"{name} (pair {i + 1})", (name,), presence, n_ids=2, numbers=pair) for i, pair in enumerate(pairs)]


def _numeric(encoder: Scaled, encoding: Encoding) -> Field:
    n_wanted = 1 if encoding.numeric == "continuous" else encoding.n_bins
    step = math.ceil(encoder.n_bins / n_wanted)
    n_ids = 1 + math.ceil(encoder.n_bins / step)  # the first is for a missing number
    numbers = () if encoding.numeric == "binned" else _value_and_rank(encoder)
    return Field(encoder.column, (encoder.column,), f"{encoder.key}.bin", n_ids, step, numbers=numbers)


def _value_and_rank(encoder: Scaled) -> tuple[Number, Number]:
    value = Number(f"{encoder.key}.value", 1 / VALUE_UNIT)
    rank = Number(f"{encoder.key}.bin", RANK_SPAN / encoder.n_bins, -RANK_SPAN / 2)
    return value, rank


def _combination(statistic: Keyed, encoding: Encoding) -> Field:
    return Field(
        " × ".join(part.name for part in statistic.parts),
        tuple(part.column for part in statistic.parts),
        f"{statistic.key}.count",
        N_COUNT_LEVELS,
        COUNT_UNIT,
        overflow=N_COUNT_LEVELS - 1,
        numbers=_numbers(statistic, encoding),
    )


def _numbers(statistic: Keyed, encoding: Encoding) -> tuple[Number, Number]:
    count = _count(f"{statistic.key}.count")
    return count, Number(f"{statistic.key}.rate", 1 / RATE_UNIT) if encoding.label_statistics else count


def _count(channel: str) -> Number:
    return Number(channel, 1 / (DOUBLINGS * COUNT_UNIT), COUNT_SHIFT)
