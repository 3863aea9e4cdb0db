"""Fitting a log's encoders, and writing its rows as a data set's folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from autoctr import memory
from autoctr.data.dataset import ENCODERS, REFIT, WAS_VALID, judging_arrays, load_array, saved_columns
from autoctr.data.encode import choosing, rare_ids, updating
from autoctr.data.encode import columns as column_encoders
from autoctr.data.encode.catalog import INDEX, LAST_ROWS, Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.clock import N_STALE_PERIODS, Clock, Timeline
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.fields import Encoding
from autoctr.data.encode.history import History
from autoctr.data.encode.ledger import Ledger
from autoctr.data.encode.numeric import Numeric
from autoctr.data.encode.statistics import Folds, Statistic
from autoctr.data.encode.tables import Tables
from autoctr.data.log import ClickLog
from autoctr.data.read.column import Column
from autoctr.data.read.table import OnProgress
from autoctr.data.split import event_time


@dataclass(frozen=True)
class Wanted:
    """The encodings that some design may use, beyond the columns themselves."""

    n_combinations: int | None = None  # None for no statistics at all
    history: bool = False

    @classmethod
    def by(cls, encodings: Sequence[Encoding]) -> "Wanted":
        counts = [encoding.n_combinations for encoding in encodings if encoding.uses_statistics]
        return cls(max(counts, default=None), any(encoding.history for encoding in encodings))


def encode(
    log: ClickLog, folder: Path, seed: int, wanted: Wanted, on_progress: OnProgress, with_refit: bool = False
) -> None:
    """Fit the encoders on the training rows, and write all rows.

    `with_refit` writes them a second time, by encoders that are fitted on the training and validation rows together.
    """
    rows = log.split.rows
    held_out = {role: rows[role] for role in ("valid", "test")}
    catalog = _Writer(log, rows["train"], held_out, folder, seed, on_progress).write(wanted)
    if with_refit:
        both = np.concatenate([rows["train"], rows["valid"]])
        _Writer(log, both, {"test": rows["test"]}, folder / REFIT, seed, on_progress).write(catalog)
    log.table.close()
    memory.release_freed()


class _Writer:
    """Each part is stored shuffled. In a timed log the held-out parts are also saved as they were read."""

    def __init__(
        self,
        log: ClickLog,
        training: np.ndarray,
        held_out: dict[str, np.ndarray],
        folder: Path,
        seed: int,
        on_progress: OnProgress,
    ) -> None:
        self._log, self._schema = log, log.schema
        self._folder, self._on_progress = folder, on_progress
        self._training = training
        rng = np.random.default_rng(seed)
        parts = [training, *held_out.values()]
        self._order = np.concatenate([rng.permutation(rows) for rows in parts])
        self._shuffled, *later = np.split(self._order, np.cumsum([len(rows) for rows in parts[:-1]]))
        self._held_out = dict(zip(held_out, later))
        self._outcomes = log.outcomes.select(self._shuffled)
        self._tables = Tables()
        self._stored: Channels = {}

        self._clock: Clock | None = None
        self._last_rows: dict[str, Column] = {}
        if time := self._schema.time:
            column = log.table.column(time)
            times = event_time.read(column, log.split.time_format)[self._shuffled]
            self._clock, self._times = Clock.fit(time, log.split.time_format, self._schema.refresh, times)
            self._latest = np.flatnonzero(self._times == self._clock.until)
            self._save_as_read(column)

    def write(self, wanted: Wanted | Catalog) -> Catalog:
        """Given another catalog, it keeps that one's choice of statistics and histories."""
        (self._folder / ENCODERS).mkdir(parents=True)
        catalog = Catalog(columns=self._write_columns(), clock=self._clock)
        memory.release_freed()
        self._store({name: array[self._order] for name, array in judging_arrays(self._log).items()})
        if "valid" not in self._held_out:
            self._store({WAS_VALID: np.isin(self._order, self._log.split.rows["valid"])})
        if self._clock:
            timeline = self._clock.training(self._times, self._outcomes)
            del self._times  # the timeline has them too
            catalog = self._write_histories(catalog, wanted, timeline)
        else:
            catalog = self._write_statistics(catalog, wanted)
        catalog.write(self._folder / ENCODERS / INDEX)
        self._tables.write(self._folder / ENCODERS, self._tables.keys())
        return catalog

    def _write_columns(self) -> tuple[ColumnEncoder, ...]:
        """A list that shares another column's vocabulary comes after it."""
        features = self._schema.features
        self._encoders: dict[str, list[ColumnEncoder]] = {}
        for shares in (False, True):
            names = [name for name, spec in features.items() if bool(spec.items_of) == shares]
            self._encoders |= dict(zip(names, self._log.table.map(self._write_column, names)))
        return tuple(encoder for name in features for encoder in self._encoders[name])

    def _write_column(self, name: str) -> list[ColumnEncoder]:
        features = self._schema.features
        index = list(features).index(name)
        self._on_progress(f"Encoding column {index + 1} of {len(features)}")
        lists = [other for other, spec in features.items() if spec.items_of == name]
        whole = {own: self._log.table.column(own) for own in (name, features[name].measured_from, *lists) if own}
        training = {own: column.select(self._training) for own, column in whole.items()}
        encoders = column_encoders.fit(index, name, self._schema, training, self._tables, self._encoders)
        for encoder in encoders:
            channels = encoder.encode(whole, self._tables)
            self._store({channel: codes.take(self._order, axis=0) for channel, codes in channels.items()})
        if isinstance(first := encoders[0], Categorical) and first.is_likelier_quantity:
            quantity = next(encoder for encoder in encoders if isinstance(encoder, Numeric))
            min_count = rare_ids.min_count(first, quantity, self._stored, self._outcomes.labels)
            encoders[0] = first.replace(min_count=min_count)
        if self._clock:
            self._save_as_read(whole[name])
        return encoders

    def _save_as_read(self, column: Column) -> None:
        self._last_rows[column.name] = column.select(self._shuffled[self._latest])
        for role, rows in self._held_out.items():
            saved_columns(self._folder, role, self._schema).save(column.select(rows))

    def _write_statistics(self, catalog: Catalog, wanted: Wanted | Catalog) -> Catalog:
        statistics = wanted.statistics if isinstance(wanted, Catalog) else self._choose_statistics(catalog, wanted)
        folds = self._folds()

        def write(statistic: Statistic | History) -> None:
            assert isinstance(statistic, Statistic)
            self._store(statistic.fit(self._stored, folds, self._tables))

        for index, _ in enumerate(self._log.table.map(write, statistics)):
            self._on_progress(f"Counting statistics: {index + 1} of {len(statistics)}")
        return catalog.replace(statistics=tuple(statistics))

    def _write_histories(self, catalog: Catalog, wanted: Wanted | Catalog, timeline: Timeline) -> Catalog:
        histories = (
            wanted.histories if isinstance(wanted, Catalog) else self._choose_histories(catalog, wanted, timeline)
        )
        n_later = max(len(self._training) // N_STALE_PERIODS, 1)
        columns = [
            e.replace(turnover=choosing.turnover(self._stored[f"{e.key}.id"], timeline, n_later))
            if type(e) is Categorical
            else e
            for e in catalog.columns
        ]
        catalog = catalog.replace(columns=tuple(columns), statistics=tuple(histories))
        labels = self._outcomes.labels[self._latest]
        hashes = updating.row_hashes(catalog, self._last_rows, labels, np.arange(len(labels)))
        self._tables[LAST_ROWS] = pa.table({"hash": hashes})
        later_parts = list(self._later_parts(catalog))
        self._tables.write(self._folder / ENCODERS, self._tables.keys())
        self._tables = Tables()  # to make room
        memory.release_freed()

        def write(history: History) -> None:
            past = Ledger(history.scales)
            parts = [history.replay(self._stored, timeline, past)]
            fitted = Tables()  # written at once, as all the ledgers together may not fit in memory
            fitted[history.key] = past.table()
            fitted.write(self._folder / ENCODERS, fitted.keys())
            parts += [history.replay(channels, later, past) for channels, later in later_parts]
            self._store({name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])})

        for index, _ in enumerate(updating.for_each(write, histories, len(self._order))):
            self._on_progress(f"Counting histories: {index + 1} of {len(histories)}")
        return catalog

    def _later_parts(self, catalog: Catalog) -> Iterator[tuple[Channels, Timeline]]:
        """Each held-out part as a later file would be, for a model that has counted the parts before it."""
        clock, tables = catalog.clock, self._tables.copy()
        assert clock
        needed = {part.channel for history in catalog.histories for part in history.parts}
        keys = {channel.partition(".")[0] for channel in needed}
        for role, rows in self._held_out.items():
            columns = saved_columns(self._folder, role, self._schema)
            channels = updating.encode_with_new_ids((e for e in catalog.columns if e.key in keys), tables, columns)
            times = clock.without_strays(clock.times(columns))
            yield {name: channels[name] for name in needed}, clock.later(times, self._log.outcomes.select(rows))
            clock = clock.replace(until=max(clock.until, float(times.max())))

    def _choose_statistics(self, catalog: Catalog, wanted: Wanted) -> Sequence[Statistic]:
        if wanted.n_combinations is None:
            return []
        self._on_progress("Choosing column combinations")
        return choosing.statistics(self._schema, catalog.columns, self._stored, self._folds(), wanted.n_combinations)

    def _choose_histories(self, catalog: Catalog, wanted: Wanted, timeline: Timeline) -> list[History]:
        prior = self._outcomes.click_rate
        statistics = self._choose_statistics(catalog, wanted)
        histories = [History(key=own.key, parts=own.parts, is_weak=own.is_weak, prior=prior) for own in statistics]
        if wanted.history:
            self._on_progress("Choosing the ids whose history matters")
            histories += choosing.histories(self._schema, catalog.columns, self._stored, timeline, prior)
        return histories

    def _folds(self) -> Folds:
        clusters = self._log.split.clusters
        own_clusters = None if clusters is None else clusters[self._shuffled]
        return Folds.of(self._outcomes.labels, own_clusters, self._outcomes.impressions)

    def _store(self, channels: Channels) -> None:
        for name, array in channels.items():
            np.save(self._folder / f"{name}.npy", array)
            self._stored[name] = load_array(self._folder / f"{name}.npy")
