"""From rows as they were read to all their channels. Files and requests both come this way."""

from collections import defaultdict

from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels, Columns, Encoder
from autoctr.data.encode.counters import Counters
from autoctr.data.encode.tables import LookupTables


class RowEncoder:
    def __init__(self, catalog: Catalog, tables: LookupTables, counters: list[Counters] | None = None) -> None:
        self.catalog = catalog
        self.tables = tables
        self.column_names = catalog.column_names
        self.counters = Counters.of(catalog.statistics, tables) if counters is None else counters
        self.clock = catalog.clock if catalog.fading_histories else None
        self._by_kind: dict[type[Encoder], list[Encoder]] = defaultdict(list)
        for encoder in catalog.columns:
            self._by_kind[type(encoder)].append(encoder)

    def with_time_format(self, time_format: str | None) -> "RowEncoder":
        if time_format is None:
            return self
        return RowEncoder(self.catalog.with_time_format(time_format), self.tables, self.counters)

    def encode(self, columns: Columns) -> Channels:
        channels: Channels = {}
        for kind, encoders in self._by_kind.items():
            channels |= kind.encode_all(encoders, columns, self.tables)
        counted = channels | self.clock.encode(columns) if self.clock else channels
        for counters in self.counters:
            channels |= counters.encode(counted)
        return channels
