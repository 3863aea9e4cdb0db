"""Some rows of a source, and how its columns are matched with those that are wanted."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from autoctr.data.read import names
from autoctr.errors import UserError

BATCH_ROWS = 1 << 17

logger = logging.getLogger(__name__)


class NoRows(UserError):
    """A file is empty, or has only a header. That is no fault in one part of many."""


@dataclass(frozen=True)
class Hints:
    """What the caller knows before a source is opened."""

    expected: Collection[str] = ()  # they tell which line is the header, even in a file of one row
    ignored: Collection[str] = ()  # these are not flattened, so their shape can't stop the reading
    keeps_blank_rows: bool = False  # `,,,` is a row to score, but nothing to learn from

    def ignores(self, name: str) -> bool:
        return bool(self.ignored) and names.find(name, self.ignored) is not None


@dataclass(frozen=True)
class RawBatch:
    cells: pa.RecordBatch
    origin: str
    omits_empty_columns: bool = False  # as JSON does
    partition: Mapping[str, str | None] = field(default_factory=dict)  # from folder names such as dt=2024-03-01

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def is_headerless(self) -> bool:
        return self.cells.num_columns > 0 and self.cells.column_names == names.positional(self.cells.num_columns)

    def columns(self) -> dict[str, pa.Array]:
        columns = dict(zip(self.cells.column_names, self.cells.columns))
        for name, value in self.partition.items():
            if names.find(name, columns) is None:
                columns[name] = pa.repeat(pa.scalar(value, pa.string()), len(self))
        return columns


class Aligner:
    """Finds the wanted columns in each batch of one source. A column that only some parts have is empty in the rest."""

    def __init__(self, source_name: str, has_parts: bool) -> None:
        self._source_name = source_name
        self._has_parts = has_parts
        self._found: set[str] = set()
        self.absences: dict[str, str] = {}  # for a column, the first file without it

    def align(self, batch: RawBatch, wanted: Collection[str]) -> dict[str, pa.Array]:
        present = batch.columns()
        unclaimed = [name for name in present if name not in wanted]
        matches = {name: name if name in present else names.find(name, unclaimed) for name in wanted}
        missing = [name for name, match in matches.items() if match is None]
        may_lack_some = self._has_parts or batch.omits_empty_columns
        is_another_table = bool(present) and len(missing) == len(wanted)
        if missing and (is_another_table or not may_lack_some):
            raise UserError(f"{batch.origin} lacks the column {names.listed(missing)}. It has {names.listed(present)}.")
        for name, match in matches.items():
            if match is not None or batch.omits_empty_columns:
                self._found.add(name)
            else:
                self.absences.setdefault(name, batch.origin)
        nulls = pa.nulls(len(batch), pa.string())
        return {name: nulls if match is None else present[match] for name, match in matches.items()}

    def note_new(self, columns: Collection[str], earlier_origin: str | None) -> None:
        """Columns that a batch brought unasked, and an earlier file that would have had them if it could."""
        self._found.update(columns)
        if earlier_origin:
            self.absences |= dict.fromkeys(columns, earlier_origin)

    def finish(self) -> None:
        """Only after the last part is it known whether a column is in none of them."""
        if nowhere := [name for name in self.absences if name not in self._found]:
            raise UserError(f"Every part of {self._source_name} lacks the column {names.listed(nowhere)}.")
        for name, origin in self.absences.items():
            logger.warning("Column %r is not in every part, such as %s. It counts as empty there.", name, origin)
