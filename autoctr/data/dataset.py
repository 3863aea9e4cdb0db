"""A click log encoded once into a folder of compact arrays, which every trial maps."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import Literal

import numpy as np

from autoctr.config import Config
from autoctr.data.columns import ids
from autoctr.data.columns.schema import Schema
from autoctr.data.encode import columns as column_encoders
from autoctr.data.encode import combinations, rare_ids
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import FIRST_ID, Categorical, Multi
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.fields import MAX_COMBINATIONS, Encoding, make_fields
from autoctr.data.encode.gaps import Gaps, Tally
from autoctr.data.encode.numeric import Datetime, Elapsed, Numeric, Vector
from autoctr.data.encode.statistics import Folds, Part, Statistic
from autoctr.data.encode.tables import Tables
from autoctr.data.log import ClickLog, DataRequest, read_log
from autoctr.data.read.column import Column
from autoctr.data.read.table import OnProgress
from autoctr.errors import Damaged, UserError

Role = Literal["train", "valid", "test"]
ENCODERS = "encoders"
MIN_VALUES_FOR_STATISTICS = 16  # an embedding learns all there is to know about fewer
BINS_IN_COMBINATIONS = 16


class Provenance(Config):
    """What it takes to recognise the data again and to repeat its split."""

    fingerprints: dict[str, str]
    seed: int
    rows: dict[str, int]
    cut: tuple[str, ...] | None = None  # the parts that were cut out of `train`, if not all that have no fingerprint
    periods: dict[str, tuple[str, str]] | None = None  # each part's first and last time, if they are in time order

    @classmethod
    def of(cls, request: DataRequest, log: ClickLog) -> "Provenance":
        sizes = {role: len(rows) for role, rows in log.split.rows.items()}
        provenance = cls(
            fingerprints=request.fingerprints, seed=request.seed, rows=sizes, periods=log.split.periods or None
        )
        cut = tuple(log.split.cut_roles)
        return provenance if cut == provenance.cut_roles else provenance.replace(cut=cut)

    @property
    def cut_roles(self) -> tuple[str, ...]:
        return self.cut or tuple(role for role in ("valid", "test") if role not in self.fingerprints)

    def has_rows_of(self, other: "Provenance") -> bool:
        return (self.fingerprints, self.seed, self.rows) == (other.fingerprints, other.seed, other.rows)


@dataclass(frozen=True)
class Dataset:
    """Every array holds the training rows, then the validation rows, then the test rows, each part shuffled."""

    catalog: Catalog
    arrays: Channels  # with `label`, and maybe `weight`, `impressions`, `group` and `cluster`
    sizes: dict[str, int]

    @classmethod
    def open(cls, folder: Path, provenance: Provenance) -> "Dataset":
        arrays = {file.stem: load_array(file) for file in sorted(folder.glob("*.npy"))}
        catalog = Catalog.load(folder / ENCODERS)
        fields = make_fields(catalog, Encoding(label_statistics=True, n_combinations=MAX_COMBINATIONS))
        if lost := {"label", *(channel for field in fields for channel in field.channels)} - set(arrays):
            raise Damaged(folder / f"{min(lost)}.npy", "it is missing")
        return cls(catalog, arrays, provenance.rows)

    def rows(self, role: Role) -> range:
        start = {"train": 0, "valid": self.sizes["train"], "test": self.sizes["train"] + self.sizes["valid"]}[role]
        return range(start, start + self.sizes[role])

    def held_out_gaps(self) -> dict[str, Gaps]:
        tally = Tally(self.catalog.columns)
        tally.add({name: array[self.sizes["train"] :] for name, array in self.arrays.items()})
        return tally.gaps

    def without_test(self) -> "Dataset":
        end = self.rows("valid").stop
        return Dataset(self.catalog, {name: a[:end] for name, a in self.arrays.items()}, self.sizes | {"test": 0})


def read_with_provenance(request: DataRequest, on_progress: OnProgress) -> tuple[ClickLog, Provenance]:
    """The files are hashed while they are read, as reading leaves a core partly idle."""

    def hash_ahead() -> None:
        with suppress(UserError, OSError):  # it is raised again below, unless the reading has more to say
            _ = request.fingerprints

    hashing = threading.Thread(target=hash_ahead, daemon=True)  # so that an error need not wait for it
    hashing.start()
    log = read_log(request, on_progress)
    hashing.join()
    return log, Provenance.of(request, log)


def load_array(file: Path) -> np.ndarray:
    try:
        return np.load(file, mmap_mode="r")
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise Damaged(file, error) from None


def encode(log: ClickLog, folder: Path, seed: int, n_combinations: int | None, on_progress: OnProgress) -> None:
    """Fit the encoders on the training rows and write all rows. With no `n_combinations` there are no statistics."""
    folder.mkdir(parents=True)
    schema, split = log.schema, log.split
    rng = np.random.default_rng(seed)
    order = np.concatenate([rng.permutation(rows) for rows in split.rows.values()])
    train = order[: len(split.rows["train"])]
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
        training = {needed: column.select(split.rows["train"]) for needed, column in whole.items()}
        encoders = column_encoders.fit(index, name, schema, training, tables)
        for encoder in encoders:
            store({channel: codes.take(order, axis=0) for channel, codes in encoder.encode(whole, tables).items()})
        if isinstance(first := encoders[0], Categorical) and first.is_likelier_quantity:
            quantity = next(encoder for encoder in encoders if isinstance(encoder, Numeric))
            encoders[0] = first.replace(min_count=rare_ids.min_count(first, quantity, stored, trained_on.labels))
        return encoders

    columns = tuple(chain.from_iterable(log.table.map(encode_column, enumerate(schema.features))))
    store({name: array[order] for name, array in judging_arrays(log).items()})
    log.table.close()

    statistics = []
    if n_combinations is not None:
        on_progress("Choosing column combinations")
        times, clusters = (None if array is None else array[train] for array in (split.row_times, split.clusters))
        folds = Folds.of(trained_on.labels, times, clusters, trained_on.impressions)
        statistics = _choose_statistics(schema, columns, stored, folds, n_combinations)
        for index, _ in enumerate(log.table.map(lambda s: store(s.fit(stored, folds, tables)), statistics)):
            on_progress(f"Counting statistics: {index + 1} of {len(statistics)}")
    Catalog(columns=columns, statistics=tuple(statistics)).save(folder / ENCODERS, tables)


def judging_arrays(log: ClickLog) -> Channels:
    """What scores are judged against, in file order."""
    arrays = log.outcomes.arrays()
    if log.schema.group:
        arrays["group"] = group_numbers(log.table.column(log.schema.group))
    if log.split.clusters is not None:
        arrays["cluster"] = log.split.clusters
    return arrays


def group_numbers(column: Column) -> np.ndarray:
    return ids.merged(column).codes.astype(np.int32)


def _choose_statistics(
    schema: Schema, encoders: Sequence[ColumnEncoder], channels: Channels, folds: Folds, n_combinations: int
) -> list[Statistic]:
    likelier: list[Part] = []
    second_readings: list[Part] = []
    for encoder in encoders:
        spec = schema.columns[encoder.column]
        if not spec.is_read_both_ways or encoder.kind == spec.kind:
            likelier += _parts(encoder)
        elif isinstance(encoder, Categorical):
            second_readings += _parts(encoder)
    singles = [(_parts(encoder)[0],) for encoder in encoders if _deserves_statistics(encoder)]
    chosen = singles + combinations.choose(likelier, second_readings, channels, folds, n_combinations)
    return [Statistic(key=f"s{index}", parts=parts) for index, parts in enumerate(chosen)]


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
