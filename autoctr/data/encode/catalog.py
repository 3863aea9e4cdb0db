"""All the fitted encoders of a data set, and their folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from pydantic import Field

from autoctr.config import FORMAT_VERSION, Config
from autoctr.data.columns import times
from autoctr.data.encode.categorical import Categorical, Multi
from autoctr.data.encode.channels import FIRST_ID, key_of
from autoctr.data.encode.clock import Clock
from autoctr.data.encode.columns import ColumnEncoder
from autoctr.data.encode.gaps import Gaps
from autoctr.data.encode.history import History
from autoctr.data.encode.numeric import Datetime, Elapsed
from autoctr.data.encode.statistics import Statistic
from autoctr.data.encode.tables import LookupTables

INDEX = "encoders.json"
LAST_ROWS = "t0"  # the table of hashes by which the rows of the last counted moment are known again


class Catalog(Config):
    format_version: int = FORMAT_VERSION
    columns: tuple[Annotated[ColumnEncoder, Field(discriminator="kind")], ...]
    # Single columns first, then combinations, best first, then histories with time scales.
    statistics: tuple[Statistic | History, ...] = ()
    clock: Clock | None = None  # in a timed log
    held_out: dict[str, Gaps] | None = None  # in a model folder: what new rows are compared with

    @property
    def table_keys(self) -> list[str]:
        keys = list(dict.fromkeys(encoder.vocabulary for encoder in self.id_encoders))
        keys += [statistic.key for statistic in self.statistics]
        return [*keys, LAST_ROWS] if self.clock else keys

    @property
    def id_encoders(self) -> list[Categorical]:
        """Those of lists too."""
        return [encoder for encoder in self.columns if isinstance(encoder, Categorical)]

    @property
    def n_values(self) -> int:
        """In all vocabularies."""
        owners = (encoder for encoder in self.id_encoders if encoder.vocabulary == encoder.key)
        return sum(encoder.n_ids() - FIRST_ID for encoder in owners)

    @property
    def replays(self) -> bool:
        """Whether labelled rows change the features of later ones in the same file."""
        return bool(self.clock and self.clock.refresh and self.histories)

    @property
    def histories(self) -> list[History]:
        return [statistic for statistic in self.statistics if isinstance(statistic, History)]

    @property
    def fading_histories(self) -> list[History]:
        return [history for history in self.histories if history.scales]

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(encoder.column for encoder in self.columns))

    def with_time_format(self, time_format: str) -> "Catalog":
        """For a file whose written dates have another order than in training."""

        def changed(encoder: ColumnEncoder) -> ColumnEncoder:
            saved = {name: value for name, value in encoder if name in ("time_format", "event_format")}
            changes = {name: time_format for name in saved if times.may_replace(saved[name], time_format)}
            return encoder.replace(**changes)

        clock = self.clock
        if clock and clock.time_format and times.may_replace(clock.time_format, time_format):
            clock = clock.replace(time_format=time_format)
        return self.replace(columns=tuple(map(changed, self.columns)), clock=clock)

    def with_time_formats_of(self, original: "Catalog") -> "Catalog":
        """Undoes `with_time_format`."""
        pairs = zip(self.columns, original.columns, strict=True)
        columns = tuple(before if isinstance(before, Datetime | Elapsed) else now for now, before in pairs)
        clock = self.clock and original.clock and self.clock.replace(time_format=original.clock.time_format)
        return self.replace(columns=columns, clock=clock)

    def narrowed_to(self, channels: Collection[str]) -> "Catalog":
        """Without the statistics that give none of these channels."""
        keys = set(map(key_of, channels))
        return self.replace(statistics=tuple(statistic for statistic in self.statistics if statistic.key in keys))

    @classmethod
    def load(cls, folder: Path) -> "Catalog":
        catalog = cls.read(folder / INDEX)
        if "format_version" in catalog.model_fields_set:
            return catalog
        # Version 1 had no such key, and read all lists verbatim.
        columns = (own.replace(verbatim=True) if isinstance(own, Multi) else own for own in catalog.columns)
        return catalog.replace(columns=tuple(columns))

    def save(self, folder: Path, tables: LookupTables) -> None:
        folder.mkdir()
        self.write(folder / INDEX)
        tables.write(folder, self.table_keys)
