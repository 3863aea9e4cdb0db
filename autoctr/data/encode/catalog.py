"""All the fitted encoders of a data set, and their folder."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from pydantic import Field

from autoctr.config import FORMAT_VERSION, Config
from autoctr.data.columns import times
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.channels import Channels, Columns
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.gaps import Gaps
from autoctr.data.encode.statistics import Statistic
from autoctr.data.encode.tables import Tables, table_file

INDEX = "encoders.json"


class Catalog(Config):
    format_version: int = FORMAT_VERSION
    columns: tuple[Annotated[ColumnEncoder, Field(discriminator="kind")], ...]
    statistics: tuple[Statistic, ...] = ()  # single columns first, then combinations, best first
    held_out: dict[str, Gaps] | None = None  # in a model folder: what new rows are compared with

    @property
    def table_keys(self) -> list[str]:
        return [e.key for e in (*self.columns, *self.statistics) if isinstance(e, Categorical | Statistic)]

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(encoder.column for encoder in self.columns))

    def with_time_format(self, time_format: str) -> "Catalog":
        """For a file whose written dates have another order than in training."""

        def changed(encoder: ColumnEncoder) -> ColumnEncoder:
            saved = {name: value for name, value in encoder if name in ("time_format", "event_format")}
            return encoder.replace(
                **{name: time_format for name in saved if times.may_replace(saved[name], time_format)}
            )

        return self.replace(columns=tuple(map(changed, self.columns)))

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        channels: Channels = {}
        for encoder in self.columns:
            channels |= encoder.encode(columns, tables)
        for statistic in self.statistics:
            channels |= statistic.encode(channels, tables)
        return channels

    def narrowed_to(self, channels: Collection[str]) -> "Catalog":
        keys = {channel.partition(".")[0] for channel in channels}
        return self.replace(statistics=tuple(s for s in self.statistics if s.key in keys))

    @classmethod
    def load(cls, folder: Path) -> "Catalog":
        catalog = cls.read(folder / INDEX)
        if "format_version" in catalog.model_fields_set:
            return catalog
        # Version 1 had no such key, and read all lists verbatim.
        columns = (e.replace(verbatim=True) if isinstance(e, Multi) else e for e in catalog.columns)
        return catalog.replace(columns=tuple(columns))

    def save(self, folder: Path, tables: Tables | Path) -> None:
        """Write the encoders with their tables, or with copies of those in another encoders' folder."""
        folder.mkdir()
        self.write(folder / INDEX)
        if isinstance(tables, Tables):
            tables.write(folder)
        else:
            for key in self.table_keys:
                shutil.copyfile(table_file(tables, key), table_file(folder, key))
