"""Fitting a log's encoders, and writing its rows as a data set's folder."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import ENCODERS, REFIT, WAS_VALID, judging_arrays
from autoctr.data.encode import columns as column_encoders
from autoctr.data.encode import combinations, rare_ids
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import FIRST_ID, Categorical, Multi
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.combinations import Combination
from autoctr.data.encode.numeric import Datetime, Elapsed, Numeric, Vector
from autoctr.data.encode.statistics import Folds, Part, Statistic
from autoctr.data.encode.tables import Tables
from autoctr.data.log import ClickLog
from autoctr.data.read.table import OnProgress

MIN_VALUES_FOR_STATISTICS = 16  # an embedding learns all there is to know about fewer
BINS_IN_COMBINATIONS = 16

ChooseCombinations = Callable[[Sequence[ColumnEncoder], Channels, Folds], Sequence[Combination]]


def encode(
    log: ClickLog,
    folder: Path,
    seed: int,
    n_combinations: int | None,
    on_progress: OnProgress,
    with_refit: bool = False,
) -> None:
    """Fit the encoders on the training rows and write all rows. With no `n_combinations` there are no statistics.

    `with_refit` writes them a second time, by encoders that are fitted on the training and validation rows together.
    """

    def choose(encoders: Sequence[ColumnEncoder], channels: Channels, folds: Folds) -> list[Combination]:
        on_progress("Choosing column combinations")
        return _choose_combinations(log.schema, encoders, channels, folds, n_combinations or 0)

    parts = log.split.rows
    has_statistics = n_combinations is not None
    catalog = _write(log, list(parts.values()), folder, seed, choose if has_statistics else None, on_progress)
    if with_refit:
        chosen = [Combination(s.parts, s.is_weak) for s in catalog.statistics if len(s.parts) > 1]
        joined = [np.concatenate([parts["train"], parts["valid"]]), parts["test"]]
        _write(log, joined, folder / REFIT, seed, (lambda *_: chosen) if has_statistics else None, on_progress)
    log.table.close()


def _write(
    log: ClickLog,
    parts: Sequence[np.ndarray],
    folder: Path,
    seed: int,
    choose: ChooseCombinations | None,
    on_progress: OnProgress,
) -> Catalog:
    """The first of the `parts` has the rows that the encoders are fitted on."""
    folder.mkdir(parents=True)
    schema, split = log.schema, log.split
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(rows) for rows in parts])
    train = order[: len(parts[0])]
    trained_on = log.outcomes.select(train)
    tables = Tables()
    stored: Channels = {}

    def store(channels: Channels) -> None:
        for name, array in channels.items():
            np.save(folder / f"{name}.npy", array)
            stored[name] = np.load(folder / f"{name}.npy", mmap_mode="r")

    def encode_column(numbered: tuple[int, str]) -> list[ColumnEncoder]:
        index, name = numbered
        on_progress(f"Encoding column {index + 1} of {len(schema.features)}")
        whole = {needed: log.table.column(needed) for needed in (name, schema.columns[name].measured_from) if needed}
        training = {needed: column.select(parts[0]) for needed, column in whole.items()}
        encoders = column_encoders.fit(index, name, schema, training, tables)
        for encoder in encoders:
            store({channel: codes.take(order, axis=0) for channel, codes in encoder.encode(whole, tables).items()})
        if isinstance(first := encoders[0], Categorical) and first.is_likelier_quantity:
            quantity = next(encoder for encoder in encoders if isinstance(encoder, Numeric))
            encoders[0] = first.replace(min_count=rare_ids.min_count(first, quantity, stored, trained_on.labels))
        return encoders

    columns = tuple(chain.from_iterable(log.table.map(encode_column, enumerate(schema.features))))
    store({name: array[order] for name, array in judging_arrays(log).items()})
    if len(train) > len(split.rows["train"]):
        store({WAS_VALID: np.isin(order, split.rows["valid"])})

    statistics = []
    if choose is not None:
        times, clusters = (None if array is None else array[train] for array in (split.row_times, split.clusters))
        folds = Folds.of(trained_on.labels, times, clusters, trained_on.impressions)
        singles = [Combination((_parts(e)[0],), is_weak=False) for e in columns if _deserves_statistics(e)]
        chosen = [*singles, *choose(columns, stored, folds)]
        statistics = [Statistic(key=f"s{i}", parts=own.parts, is_weak=own.is_weak) for i, own in enumerate(chosen)]
        for index, _ in enumerate(log.table.map(lambda s: store(s.fit(stored, folds, tables)), statistics)):
            on_progress(f"Counting statistics: {index + 1} of {len(statistics)}")
    catalog = Catalog(columns=columns, statistics=tuple(statistics))
    catalog.save(folder / ENCODERS, tables)
    return catalog


def _choose_combinations(
    schema: Schema, encoders: Sequence[ColumnEncoder], channels: Channels, folds: Folds, n_combinations: int
) -> list[Combination]:
    likelier: list[Part] = []
    second_readings: list[Part] = []
    for encoder in encoders:
        spec = schema.columns[encoder.column]
        if not spec.is_read_both_ways or encoder.kind == spec.kind:
            likelier += _parts(encoder)
        elif isinstance(encoder, Categorical):
            second_readings += _parts(encoder)
    return combinations.choose(likelier, second_readings, channels, folds, n_combinations)


def _deserves_statistics(encoder: ColumnEncoder) -> bool:
    return type(encoder) is Categorical and encoder.n_ids() - FIRST_ID >= MIN_VALUES_FOR_STATISTICS


def _parts(encoder: ColumnEncoder) -> list[Part]:
    name, key = encoder.column, encoder.key
    if isinstance(encoder, Categorical):
        return [] if isinstance(encoder, Multi) else [Part(name=name, column=name, channel=f"{key}.id")]
    if isinstance(encoder, Vector):
        return []
    shown = f"{name} (time since)" if isinstance(encoder, Elapsed) else name
    bins = Part(name=shown, column=name, channel=f"{key}.bin", step=-(-encoder.n_bins // BINS_IN_COMBINATIONS))
    if not isinstance(encoder, Datetime):
        return [bins]
    cycles = [Part(name=f"{name} ({cycle})", column=name, channel=f"{key}.{cycle}") for cycle in ("hour", "weekday")]
    return [*cycles, bins] if encoder.has_trend else cycles
