"""Writing a log's columns and their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from autoctr import memory
from autoctr.data.dataset import ENCODERS, WAS_VALID, judging_arrays, load_array
from autoctr.data.encode import choosing, rare_ids
from autoctr.data.encode import columns as column_encoders
from autoctr.data.encode.catalog import INDEX, Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.fields import Encoding
from autoctr.data.encode.history import History
from autoctr.data.encode.numeric import Numeric
from autoctr.data.encode.statistics import Folds, Statistic
from autoctr.data.encode.tables import LookupTables
from autoctr.data.log import ClickLog
from autoctr.data.read.column import Column
from autoctr.data.read.table import OnProgress


@dataclass(frozen=True)
class WantedEncodings:
    """The encodings that some design may use, beyond the columns themselves."""

    n_combinations: int | None = None  # None for no statistics at all
    history: bool = False

    @classmethod
    def by(cls, encodings: Sequence[Encoding]) -> "WantedEncodings":
        counts = [encoding.n_combinations for encoding in encodings if encoding.uses_statistics]
        return cls(max(counts, default=None), any(encoding.history for encoding in encodings))


class RowWriter:
    """Each part is stored shuffled."""

    def __init__(
        self,
        log: ClickLog,
        training: np.ndarray,
        held_out: dict[str, np.ndarray],
        folder: Path,
        seed: int,
        on_progress: OnProgress,
    ) -> None:
        self._log = log
        self._schema = log.schema
        self._folder = folder
        self._on_progress = on_progress
        self._training = training
        rng = np.random.default_rng(seed)
        parts = [training, *held_out.values()]
        self._order = np.concatenate([rng.permutation(rows) for rows in parts])
        self._shuffled, *later = np.split(self._order, np.cumsum([len(rows) for rows in parts[:-1]]))
        self._held_out = dict(zip(held_out, later))
        self._outcomes = log.outcomes.select(self._shuffled)
        self._tables = LookupTables()
        self._stored: Channels = {}

    def write(self, wanted: WantedEncodings | Catalog) -> Catalog:
        """Given another catalog, it keeps that one's choice of statistics and histories."""
        (self._folder / ENCODERS).mkdir(parents=True)
        catalog = Catalog(columns=self._write_columns())
        memory.release_freed()
        self._store({name: array[self._order] for name, array in judging_arrays(self._log).items()})
        if "valid" not in self._held_out:
            self._store({WAS_VALID: np.isin(self._order, self._log.split.rows["valid"])})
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
        self._on_column(whole[name])
        return encoders

    def _on_column(self, column: Column) -> None:
        """Each column is read once, so whatever else needs it has to be done now."""

    def _write_statistics(self, catalog: Catalog, wanted: WantedEncodings | Catalog) -> Catalog:
        statistics = wanted.statistics if isinstance(wanted, Catalog) else self._choose_statistics(catalog, wanted)
        folds = self._folds()

        def write(statistic: Statistic | History) -> None:
            assert isinstance(statistic, Statistic)
            self._store(statistic.fit(self._stored, folds, self._tables))

        for index, _ in enumerate(self._log.table.map(write, statistics)):
            self._on_progress(f"Counting statistics: {index + 1} of {len(statistics)}")
        return catalog.replace(statistics=tuple(statistics))

    def _choose_statistics(self, catalog: Catalog, wanted: WantedEncodings) -> Sequence[Statistic]:
        if wanted.n_combinations is None:
            return []
        self._on_progress("Choosing column combinations")
        return choosing.statistics(self._schema, catalog.columns, self._stored, self._folds(), wanted.n_combinations)

    def _folds(self) -> Folds:
        clusters = self._log.split.clusters
        own_clusters = None if clusters is None else clusters[self._shuffled]
        return Folds.of(self._outcomes.labels, own_clusters, self._outcomes.impressions)

    def _store(self, channels: Channels) -> None:
        for name, array in channels.items():
            np.save(self._folder / f"{name}.npy", array)
            self._stored[name] = load_array(self._folder / f"{name}.npy")
