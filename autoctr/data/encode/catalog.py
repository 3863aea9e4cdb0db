"""All the fitted encoders of a data set, and their folder."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from autoctr.config import Config
from autoctr.data.encode.columns import Categorical, Channels, ColumnEncoder
from autoctr.data.encode.statistics import Statistic
from autoctr.data.encode.tables import Tables, table_file
from autoctr.data.read.column import Column

INDEX = "encoders.json"


class Catalog(Config):
    columns: tuple[Annotated[ColumnEncoder, Field(discriminator="kind")], ...]
    statistics: tuple[Statistic, ...] = ()  # single columns first, then combinations, best first

    @property
    def table_keys(self) -> list[str]:
        return [e.key for e in (*self.columns, *self.statistics) if isinstance(e, Categorical | Statistic)]

    def encode(self, columns: Mapping[str, Column], tables: Tables) -> Channels:
        channels: Channels = {}
        for encoder in self.columns:
            channels |= encoder.encode(columns[encoder.column], tables)
        for statistic in self.statistics:
            channels |= statistic.encode(channels, tables)
        return channels

    def narrowed_to(self, channels: Collection[str]) -> "Catalog":
        keys = {channel.partition(".")[0] for channel in channels}
        return self.replace(statistics=tuple(s for s in self.statistics if s.key in keys))

    @classmethod
    def load(cls, folder: Path) -> "Catalog":
        return cls.read(folder / INDEX)

    def save(self, folder: Path, tables: Tables | Path) -> None:
        """Write the encoders with their tables, or with copies of those in another encoders' folder."""
        folder.mkdir()
        self.write(folder / INDEX)
        if isinstance(tables, Tables):
            tables.write(folder)
        else:
            for key in self.table_keys:
                shutil.copyfile(table_file(tables, key), table_file(folder, key))
