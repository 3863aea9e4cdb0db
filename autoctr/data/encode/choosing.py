"""Which columns and combinations get statistics and, in a timed log, histories."""

import math
from collections.abc import Sequence

import numpy as np

from autoctr.data.columns.schema import Schema
from autoctr.data.encode import combinations, history_keys
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.channels import FIRST_ID, Channels
from autoctr.data.encode.clock import Timeline
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.history import History
from autoctr.data.encode.numeric import CYCLES, Datetime, Elapsed, Vector
from autoctr.data.encode.statistics import Folds, KeyPart, Statistic

MIN_VALUES_FOR_STATISTICS = 16  # an embedding learns all there is to know about fewer
BINS_IN_COMBINATIONS = 16


def statistics(
    schema: Schema, encoders: Sequence[ColumnEncoder], channels: Channels, folds: Folds, n_combinations: int
) -> list[Statistic]:
    """Single columns first, then combinations, best first."""
    likelier, second_readings = _by_likelihood(schema, encoders)
    chosen = [combinations.Combination((part,), is_weak=False) for part in _ids(encoders)]
    chosen += combinations.choose(likelier, second_readings, channels, folds, n_combinations)
    return [Statistic(key=f"s{index}", parts=own.parts, is_weak=own.is_weak) for index, own in enumerate(chosen)]


def histories(
    schema: Schema, encoders: Sequence[ColumnEncoder], channels: Channels, timeline: Timeline, prior: float
) -> list[History]:
    """Those with time scales. They need each row's time, so there are none if that column is ignored."""
    scales = history_keys.time_scales(timeline.events.times, schema.refresh)
    if not scales or schema.time not in schema.features:
        return []
    ids = _ids(encoders)
    others = [part for part in _by_likelihood(schema, encoders)[0] if part not in ids and part.column != schema.time]
    others += [
        KeyPart(name=f"{encoder.column} (first item)", column=encoder.column, channel=f"{encoder.key}.id")
        for encoder in encoders
        if isinstance(encoder, Multi)
    ]
    chosen = history_keys.choose(ids, others, channels, timeline, scales)
    return [History(key=f"h{index}", parts=parts, prior=prior, scales=scales) for index, parts in enumerate(chosen)]


def turnover(ids: np.ndarray, timeline: Timeline, n_later: int) -> float:
    """The share of the last `n_later` training rows whose id no earlier row has."""
    in_order = ids[timeline.rows]
    is_known = np.zeros(int(in_order.max()) + 1, bool)
    is_known[:FIRST_ID] = True
    is_known[in_order[:-n_later]] = True
    return round(float(1 - is_known[in_order[-n_later:]].mean()), 3)


def _ids(encoders: Sequence[ColumnEncoder]) -> list[KeyPart]:
    plain = (encoder for encoder in encoders if type(encoder) is Categorical)
    return [_parts(encoder)[0] for encoder in plain if encoder.n_ids() - FIRST_ID >= MIN_VALUES_FOR_STATISTICS]


def _by_likelihood(schema: Schema, encoders: Sequence[ColumnEncoder]) -> tuple[list[KeyPart], list[KeyPart]]:
    """The columns' likelier readings, and the ids of those that are more likely quantities."""
    likelier: list[KeyPart] = []
    second_readings: list[KeyPart] = []
    for encoder in encoders:
        spec = schema.columns[encoder.column]
        if not spec.is_read_both_ways or encoder.kind == spec.kind:
            likelier += _parts(encoder)
        elif isinstance(encoder, Categorical):
            second_readings += _parts(encoder)
    return likelier, second_readings


def _parts(encoder: ColumnEncoder) -> list[KeyPart]:
    name = encoder.column
    key = encoder.key
    if isinstance(encoder, Categorical):
        return [] if isinstance(encoder, Multi) else [KeyPart(name=name, column=name, channel=f"{key}.id")]
    if isinstance(encoder, Vector):
        return []
    shown = f"{name} (time since)" if isinstance(encoder, Elapsed) else name
    bins = KeyPart(name=shown, column=name, channel=f"{key}.bin", step=math.ceil(encoder.n_bins / BINS_IN_COMBINATIONS))
    if not isinstance(encoder, Datetime):
        return [bins]
    cycles = [KeyPart(name=f"{name} ({cycle})", column=name, channel=f"{key}.{cycle}") for cycle in CYCLES]
    return [*cycles, bins] if encoder.has_trend else cycles
