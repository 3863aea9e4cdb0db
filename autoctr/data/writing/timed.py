"""Writing a timed log, whose statistics are histories. Its held-out parts are also saved as they were read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from autoctr import memory
from autoctr.data.dataset import ENCODERS, saved_columns
from autoctr.data.encode import choosing, updating
from autoctr.data.encode.catalog import LAST_ROWS, Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import Channels, key_of
from autoctr.data.encode.clock import N_STALE_PERIODS, Clock, Timeline
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.history import History
from autoctr.data.encode.ledger import Ledger
from autoctr.data.encode.tables import LookupTables
from autoctr.data.read.column import Column
from autoctr.data.split import event_time
from autoctr.data.writing.rows import RowWriter, WantedEncodings


class TimedRowWriter(RowWriter):
    def write(self, wanted: WantedEncodings | Catalog) -> Catalog:
        time = self._schema.time
        time_format = self._log.split.time_format
        assert time
        column = self._log.table.column(time)
        times = event_time.read(column, time_format)[self._shuffled]
        self._clock, self._times = Clock.fit(time, time_format, self._schema.refresh, times)
        self._latest = np.flatnonzero(self._times == self._clock.until)
        self._last_rows: dict[str, Column] = {}
        self._on_column(column)
        del column, times  # to make room
        return super().write(wanted)

    def _on_column(self, column: Column) -> None:
        self._last_rows[column.name] = column.select(self._shuffled[self._latest])
        for role, rows in self._held_out.items():
            saved_columns(self._folder, role, self._schema).save(column.select(rows))

    def _write_statistics(self, catalog: Catalog, wanted: WantedEncodings | Catalog) -> Catalog:
        timeline = self._clock.training(self._times, self._outcomes)
        del self._times  # the timeline has them too
        if isinstance(wanted, Catalog):
            histories = wanted.histories
        else:
            histories = self._choose_histories(catalog, wanted, timeline)
        columns = tuple(self._with_turnover(encoder, timeline) for encoder in catalog.columns)
        catalog = catalog.replace(columns=columns, statistics=tuple(histories), clock=self._clock)
        labels = self._outcomes.labels[self._latest]
        hashes = updating.row_hashes(catalog, self._last_rows, labels, np.arange(len(labels)))
        self._tables[LAST_ROWS] = pa.table({"hash": hashes})
        later_parts = list(self._later_parts(catalog))
        self._tables.write(self._folder / ENCODERS, self._tables.keys())
        self._tables = LookupTables()  # to make room
        memory.release_freed()

        def write(history: History) -> None:
            past = Ledger(history.scales)
            replays = [history.replay(self._stored, timeline, past)]
            fitted = LookupTables()  # written at once, as all the ledgers together may not fit in memory
            fitted[history.key] = past.table()
            fitted.write(self._folder / ENCODERS, fitted.keys())
            replays += [history.replay(channels, later, past) for channels, later in later_parts]
            self._store({name: np.concatenate([own.pop(name) for own in replays]) for name in list(replays[0])})

        for index, _ in enumerate(updating.for_each(write, histories, len(self._order))):
            self._on_progress(f"Counting histories: {index + 1} of {len(histories)}")
        return catalog

    def _with_turnover(self, encoder: ColumnEncoder, timeline: Timeline) -> ColumnEncoder:
        if type(encoder) is not Categorical:
            return encoder
        n_later = max(len(self._training) // N_STALE_PERIODS, 1)
        return encoder.replace(turnover=choosing.turnover(self._stored[f"{encoder.key}.id"], timeline, n_later))

    def _later_parts(self, catalog: Catalog) -> Iterator[tuple[Channels, Timeline]]:
        """Each held-out part as a later file would be, for a model that has counted the parts before it."""
        clock = catalog.clock
        tables = self._tables.copy()
        assert clock
        needed = {part.channel for history in catalog.histories for part in history.parts}
        keys = set(map(key_of, needed))
        encoders = [encoder for encoder in catalog.columns if encoder.key in keys]
        for role, rows in self._held_out.items():
            columns = saved_columns(self._folder, role, self._schema)
            channels = updating.encode_with_new_ids(encoders, tables, columns)
            times = clock.without_strays(clock.times(columns))
            yield {name: channels[name] for name in needed}, clock.later(times, self._log.outcomes.select(rows))
            clock = clock.replace(until=max(clock.until, float(times.max())))

    def _choose_histories(self, catalog: Catalog, wanted: WantedEncodings, timeline: Timeline) -> list[History]:
        prior = self._outcomes.click_rate
        statistics = self._choose_statistics(catalog, wanted)
        histories = [History(key=own.key, parts=own.parts, is_weak=own.is_weak, prior=prior) for own in statistics]
        if wanted.history:
            self._on_progress("Choosing the ids whose history matters")
            histories += choosing.histories(self._schema, catalog.columns, self._stored, timeline, prior)
        return histories
