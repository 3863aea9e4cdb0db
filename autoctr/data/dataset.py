"""A click log encoded once into a folder of compact arrays, which every trial maps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from autoctr.config import Config
from autoctr.data.columns import values
from autoctr.data.columns.schema import Schema
from autoctr.data.encode import combinations
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.columns import BY_KIND, Categorical, Channels, ColumnEncoder, Datetime, Multi
from autoctr.data.encode.statistics import Folds, Part, Statistic
from autoctr.data.encode.tables import Tables
from autoctr.data.log import ClickLog, DataRequest, read_weights
from autoctr.data.read.column import Column
from autoctr.data.read.table import OnProgress

Role = Literal["train", "valid", "test"]
ENCODERS = "encoders"
MIN_VALUES_FOR_STATISTICS = 16  # an embedding learns all there is to know about fewer
BINS_IN_COMBINATIONS = 16


class Provenance(Config):
    """What it takes to recognise the data again and to repeat its split."""

    fingerprints: dict[str, str]
    seed: int
    rows: dict[str, int]

    @classmethod
    def of(cls, request: DataRequest, log: ClickLog) -> "Provenance":
        sizes = {role: len(rows) for role, rows in log.rows.items()}
        return cls(fingerprints=request.fingerprints, seed=request.seed, rows=sizes)


@dataclass(frozen=True)
class Dataset:
    """Every array holds the training rows, then the validation rows, then the test rows, each part shuffled."""

    catalog: Catalog
    arrays: Channels  # with `label`, and maybe `weight` and `group`
    sizes: dict[str, int]

    @classmethod
    def open(cls, folder: Path, provenance: Provenance) -> "Dataset":
        arrays = {file.stem: np.load(file, mmap_mode="r") for file in sorted(folder.glob("*.npy"))}
        return cls(Catalog.load(folder / ENCODERS), arrays, provenance.rows)

    def rows(self, role: Role) -> range:
        start = {"train": 0, "valid": self.sizes["train"], "test": self.sizes["train"] + self.sizes["valid"]}[role]
        return range(start, start + self.sizes[role])

    def without_test(self) -> "Dataset":
        end = self.rows("valid").stop
        return Dataset(self.catalog, {name: a[:end] for name, a in self.arrays.items()}, self.sizes | {"test": 0})


def encode(log: ClickLog, folder: Path, seed: int, n_combinations: int | None, on_progress: OnProgress) -> None:
    """Fit the encoders on the training rows and write all rows. With no `n_combinations` there are no statistics."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(rows) for rows in log.rows.values()])
    train, tables, stored = order[: len(log.rows["train"])], Tables(), dict[str, np.ndarray]()

    def store(channels: Channels) -> None:
        for name, array in channels.items():
            np.save(folder / f"{name}.npy", array)
            stored[name] = np.load(folder / f"{name}.npy", mmap_mode="r")

    def encode_column(numbered: tuple[int, str]) -> ColumnEncoder:
        index, name = numbered
        on_progress(f"Encoding column {index + 1} of {len(log.schema.features)}")
        column, spec = log.table.column(name), log.schema.columns[name]
        encoder = BY_KIND[spec.kind].fit(f"c{index}", column.select(log.rows["train"]), spec, tables)
        store({name: codes.take(order, axis=0) for name, codes in encoder.encode(column, tables).items()})
        return encoder.replace(has_trend=False) if spec.kind == "datetime" and log.schema.time else encoder

    columns = tuple(log.table.map(encode_column, enumerate(log.schema.features)))
    side_columns = {name: log.table.column(name) for name in (log.schema.weight, log.schema.group) if name}
    store({name: array[order] for name, array in outcomes(log.schema, log.labels, side_columns).items()})
    log.table.close()

    statistics = []
    if n_combinations is not None:
        on_progress("Choosing column combinations")
        folds = Folds.of(log.labels[train], None if log.times is None else log.times[train])
        parts = [part for encoder in columns for part in _parts(encoder)]
        singles = [(_parts(encoder)[0],) for encoder in columns if _deserves_statistics(encoder)]
        chosen = singles + combinations.choose(parts, stored, folds.labels, n_combinations)
        statistics = [Statistic(key=f"s{index}", parts=parts) for index, parts in enumerate(chosen)]
        for index, _ in enumerate(log.table.map(lambda s: store(s.fit(stored, folds, tables)), statistics)):
            on_progress(f"Counting statistics: {index + 1} of {len(statistics)}")
    Catalog(columns=columns, statistics=tuple(statistics)).save(folder / ENCODERS, tables)


def outcomes(schema: Schema, labels: np.ndarray, columns: dict[str, Column]) -> Channels:
    """What scores are judged against."""
    arrays = {"label": labels}
    if schema.weight in columns:
        arrays["weight"] = read_weights(columns[schema.weight])
    if schema.group in columns:
        group = columns[schema.group]
        arrays["group"] = group.merged_by(values.as_ids(group.texts)).codes.astype(np.int32)
    return arrays


def _deserves_statistics(encoder: ColumnEncoder) -> bool:
    return type(encoder) is Categorical and encoder.n_ids() - 2 >= MIN_VALUES_FOR_STATISTICS


def _parts(encoder: ColumnEncoder) -> list[Part]:
    name, key = encoder.column, encoder.key
    if isinstance(encoder, Categorical):
        return [] if isinstance(encoder, Multi) else [Part(name=name, column=name, channel=f"{key}.id")]
    bins = Part(name=name, column=name, channel=f"{key}.bin", step=-(-encoder.n_bins // BINS_IN_COMBINATIONS))
    if not isinstance(encoder, Datetime):
        return [bins]
    cycles = [Part(name=f"{name} ({cycle})", column=name, channel=f"{key}.{cycle}") for cycle in ("hour", "weekday")]
    return [*cycles, bins] if encoder.has_trend else cycles
