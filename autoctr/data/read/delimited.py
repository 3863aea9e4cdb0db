"""CSV and its relatives: where the table starts, what separates its cells, and whether it has a header."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoctr.data.read import names
from autoctr.data.read.batch import Hints, NoRows
from autoctr.data.read.column import NO_VALUE
from autoctr.errors import UserError

SEPARATORS = "\t;,|\x01 "  # in order of preference
BLOCK_BYTES = 4 << 20  # parsing is several times quicker while a block stays in the cache
BLOCKS_PER_BATCH = 8
MAX_TITLE_ROWS = 10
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
    n_filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    fullest = max(n for n, (_, cells) in zip(n_filled, rows) if len(cells) == width)
    start = next(i for i, (_, cells) in enumerate(rows) if len(cells) == width and 2 * n_filled[i] > fullest)
    end_line, first = rows[start]
    body = [cells for _, cells in rows[start + 1 :] if len(cells) == width and not _is_repeat(cells, first)]
    if _is_header(first, body):
        return Layout(separator, end_line, names.tidy(first), first)
    if len(rows[0][1]) != width:
        raise UserError(
            f"Line {rows[0][0]} has {len(rows[0][1])} cells, but the rows below it have {width}. "
            "Give every column a name in the header, or remove that line."
        )
    return Layout(separator, 0, names.tidy([""] * width))


def _layout_by_names(candidates: dict[str, list[tuple[int, list[str]]]], expected: Collection[str]) -> Layout | None:
    """The header is the line with the most of the expected names, if it has over half of them."""
    keys = set(map(names.key, expected))
    best, most = None, len(keys) / 2
    for separator, rows in candidates.items():
        for end_line, cells in rows[:MAX_TITLE_ROWS]:
            if keys and (n_found := len(keys & set(map(names.key, cells)))) > most:
                best, most = (separator, end_line, cells), n_found
    if best is None:
        return None
    separator, end_line, cells = best
    return Layout(separator, end_line, names.tidy(cells), cells)


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that aren't blank, each with the line on which it ends."""
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((reader.line_num, cells))
    except csv.Error:
        pass  # a huge cell or an open quote: the rows before it are enough to judge by
    return rows


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width] * min(width, 2), width))


def _fitness(rows: list[tuple[int, list[str]]], separator: str) -> tuple[bool, bool, float, int]:
    """The true separator gives nearly all rows one width. Spaces also occur inside cells, so they come last."""
    if not rows or (width := _usual_width(rows)) == 1:
        return False, False, 0, 0
    share = sum(len(cells) == width for _, cells in rows) / len(rows)
    return share > 0.5, separator != " ", share, width


def _is_repeat(cells: list[str], first: list[str]) -> bool:
    return [cell.strip(BYTE_ORDER_MARK_AND_QUOTE) for cell in cells] == first


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    first = [cell.strip() for cell in first]
    if len(first) > 3 and [cell for cell in first if cell] == [str(i) for i in range(sum(map(bool, first)))]:
        return True  # pandas numbers unnamed columns
    looks_like_data = False
    for top, cells in zip(first, zip(*body) if body else [()] * len(first)):
        below = [cell.strip() for cell in cells if cell.strip().lower() not in NO_VALUE]
        if top.lower() in NO_VALUE:
            continue
        if NUMBER.fullmatch(top) or top in below:
            looks_like_data = True
        elif below and all(NUMBER.fullmatch(cell) for cell in below) and not re.fullmatch(r"[0-9a-f]{6,}|-?inf", top):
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
        if (np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord("\n")).any():
            for text in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
                if text.count(layout.separator) >= max(len(layout.names) - 1, 1):
                    raise UserError(f"A quote in column {name!r} is not closed, at {text[:60]!r}. Close or remove it.")
