"""CSV and its relatives: where the table starts, what separates its cells, and whether it has a header."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoctr.data.read import names
from autoctr.data.read.batch import Hints, NoRows
from autoctr.data.read.column import NO_VALUE, QUOTED_CHARACTERS
from autoctr.errors import UserError

SEPARATORS = "\t;,|\x01 "  # in order of preference
BLOCK_BYTES = 4 << 20  # parsing is several times quicker while a block stays in the cache
BLOCKS_PER_BATCH = 8
MAX_TITLE_ROWS = 10
MIN_NUMBERED_NAMES = 4  # a shorter first row of 0, 1, 2 may well be data
NUMBER_IN_LETTERS = re.compile(r"[0-9a-f]{6,}|-?inf")  # a hash, or infinity
BYTE_ORDER_MARK_AND_QUOTE = '\ufeff"'  # in the middle of a file, the mark hides a first quote from the parser
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?")
TOTALS = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    separator: str
    n_skipped_lines: int  # titles and the header
    names: list[str]
    header: list[str] | None = None  # as it is written


class Row(NamedTuple):
    last_line: int  # a quoted cell may span several
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Fitness(NamedTuple):
    """The true separator gives nearly all rows one width. Spaces also occur inside cells, so they come last."""

    fits_most_rows: bool = False
    is_not_space: bool = False
    share_of_rows: float = 0
    width: int = 0


def read(path: Path, head: list[str], hints: Hints) -> Iterator[pa.RecordBatch]:
    layout = find_layout(head, hints.expected)
    if not any(line.strip("\r\n") for line in head[layout.n_skipped_lines :]):
        raise NoRows("It has a header but no rows.")
    source = pa.input_stream(path)
    # Lines are skipped by length, as the reader's own count leaves out blank ones.
    source.read(len("".join(head[: layout.n_skipped_lines]).encode()))
    reader = pyarrow.csv.open_csv(
        source,
        pyarrow.csv.ReadOptions(column_names=layout.names, block_size=BLOCK_BYTES, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=_skip_if_blank
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.names, pa.string())),
    )
    while blocks := list(islice(reader, BLOCKS_PER_BATCH)):
        batch = pa.concat_batches(blocks)
        _refuse_open_quotes(batch, layout)
        batch = _without_repeated_headers(batch, layout)
        if len(batch) and TOTALS.fullmatch(batch.columns[0][-1].as_py()):
            logger.warning("%s seems to end in a row of totals, which is read like any other. Remove it.", path)
        blank = _blank_rows(batch)
        if blank.any():
            fate = "They get scores too" if hints.keeps_blank_rows else "They are skipped"
            logger.warning("%s has %d rows with no value in any column. %s.", path, blank.sum(), fate)
        yield batch.filter(~blank) if blank.any() and not hints.keeps_blank_rows else batch


def find_layout(head: list[str], expected: Collection[str] = ()) -> Layout:
    lines = [head[0].removeprefix("\ufeff"), *head[1:]]
    candidates = {separator: _rows(lines, separator) for separator in SEPARATORS}
    if layout := _layout_by_names(candidates, expected):
        return layout
    separator = max(candidates, key=lambda separator: _fitness(candidates[separator], separator))
    rows = candidates[separator]
    if not rows:
        raise NoRows("It has no rows.")
    width = _usual_width(rows)
    whole_rows = [row for row in rows if len(row.cells) == width]
    # A spreadsheet pads a title with empty cells to the table's width.
    fullest = max(row.n_filled for row in whole_rows)
    first, *below = dropwhile(lambda row: row.n_filled <= fullest / 2, whole_rows)
    body = [row.cells for row in below if not _is_repeat(row.cells, first.cells)]
    if _is_header(first.cells, body):
        return Layout(separator, first.last_line, names.tidy(first.cells), first.cells)
    top = rows[0]
    if len(top.cells) != width:
        raise UserError(
            f"Line {top.last_line} has {len(top.cells)} cells, but the rows below it have {width}. "
            "Give every column a name in the header, or remove that line."
        )
    return Layout(separator, 0, names.tidy([""] * width))


def _layout_by_names(candidates: dict[str, list[Row]], expected: Collection[str]) -> Layout | None:
    """The header is the line with the most of the expected names, if it has over half of them."""
    keys = set(map(names.key, expected))

    def n_found(row: Row) -> int:
        return len(keys & set(map(names.key, row.cells)))

    tops = [(separator, row) for separator, rows in candidates.items() for row in rows[:MAX_TITLE_ROWS]]
    if not keys or not tops:
        return None
    separator, header = max(tops, key=lambda top: n_found(top[1]))
    if n_found(header) <= len(keys) / 2:
        return None
    return Layout(separator, header.last_line, names.tidy(header.cells), header.cells)


def _rows(lines: list[str], separator: str) -> list[Row]:
    """Those that aren't blank."""
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    with suppress(csv.Error):  # a huge cell or an open quote: the rows before it are enough to judge by
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append(Row(reader.line_num, cells))
    return rows


def _usual_width(rows: list[Row]) -> int:
    """A row of one cell counts half, as that is what a title looks like."""
    n_rows = Counter(len(row.cells) for row in rows)
    return max(n_rows, key=lambda width: (n_rows[width] / 2 if width == 1 else n_rows[width], width))


def _fitness(rows: list[Row], separator: str) -> Fitness:
    if not rows or (width := _usual_width(rows)) == 1:
        return Fitness()
    share = sum(len(row.cells) == width for row in rows) / len(rows)
    return Fitness(fits_most_rows=share > 1 / 2, is_not_space=separator != " ", share_of_rows=share, width=width)


def _is_repeat(cells: list[str], first: list[str]) -> bool:
    return [cell.strip(BYTE_ORDER_MARK_AND_QUOTE) for cell in cells] == first


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    first = [cell.strip() for cell in first]
    filled = [cell for cell in first if cell]
    if len(first) >= MIN_NUMBERED_NAMES and filled == [str(place) for place in range(len(filled))]:
        return True  # pandas numbers unnamed columns
    looks_like_data = False
    for place, top in enumerate(first):
        if top.lower() in NO_VALUE:
            continue
        cells = (row[place].strip() for row in body)
        below = [cell for cell in cells if cell.lower() not in NO_VALUE]
        if NUMBER.fullmatch(top) or top in below:
            looks_like_data = True
        elif below and all(map(NUMBER.fullmatch, below)) and not NUMBER_IN_LETTERS.fullmatch(top):
            return True  # a word above numbers
    return not looks_like_data


def _skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(SEPARATORS) else "skip"


def _blank_rows(batch: pa.RecordBatch) -> np.ndarray:
    blank = np.ones(len(batch), bool)
    for cells in batch.columns:
        blank &= pc.binary_length(pc.ascii_trim_whitespace(cells)).to_numpy() == 0
        if not blank.any():
            break
    return blank


def _without_repeated_headers(batch: pa.RecordBatch, layout: Layout) -> pa.RecordBatch:
    """Files that were joined with `cat` keep their headers."""
    if layout.header is None:
        return batch
    repeats = np.ones(len(batch), bool)
    for name, cells in zip(layout.header, batch.columns):
        bare = pc.utf8_trim(cells, BYTE_ORDER_MARK_AND_QUOTE)
        repeats &= pc.equal(bare, name).to_numpy(zero_copy_only=False)
        if not repeats.any():
            return batch
    return batch.filter(~repeats)


def _refuse_open_quotes(batch: pa.RecordBatch, layout: Layout) -> None:
    """A quote that is never closed swallows the rows after it into one cell."""
    for name, cells in zip(layout.names, batch.columns):
        raw_bytes = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
        if not (raw_bytes == ord("\n")).any():  # far quicker than a search cell by cell
            continue
        for text in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
            if text.count(layout.separator) >= max(len(layout.names) - 1, 1):
                quoted = text[:QUOTED_CHARACTERS]
                raise UserError(f"A quote in column {name!r} is not closed, at {quoted!r}. Close or remove it.")
