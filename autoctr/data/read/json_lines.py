"""JSON Lines, with numbers kept as written: Arrow's own reader rounds ids above 2^63 and refuses mixed types."""

import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from autoctr.data.read import frames
from autoctr.data.read.batch import Hints
from autoctr.data.read.column import LIST_SEPARATOR, float_text
from autoctr.errors import UserError

BATCH_BYTES = 32 << 20
MAX_DEPTH = 32  # far more than any log has, and far less than Python's recursion limit
DECODER = json.JSONDecoder(parse_int=str, parse_float=float_text, parse_constant=lambda text: text.replace("NaN", ""))
TOO_DEEP = f"A row is nested more than {MAX_DEPTH} levels deep, the limit. Flatten it."


def read(path: Path, hints: Hints) -> Iterator[pa.RecordBatch]:
    n_lines = 0
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as stream:
        while lines := stream.readlines(BATCH_BYTES):
            numbered = enumerate(lines, n_lines + 1)
            rows = [flattened(_decoded(line, number), hints) for number, line in numbered if line.strip()]
            n_lines += len(lines)
            yield frames.of_records(rows, _as_texts)


def flattened(row: Mapping[str, Any], hints: Hints, prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """A nested object's members become the columns `outer.inner`."""
    if depth > MAX_DEPTH:
        raise UserError(TOO_DEEP)
    cells: dict[str, Any] = {}
    for key, value in row.items():
        name = f"{prefix}{key}"
        if not isinstance(value, dict):
            cells[name] = value
        elif hints.ignores(name):
            cells[name] = None
        else:
            cells |= flattened(value, hints, f"{name}.", depth + 1)
    return cells


def _decoded(line: str, number: int) -> dict[str, Any]:
    try:
        row = DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {number:,} is not JSON ({error.msg}). JSON Lines has one object on each line.") from None
    except RecursionError:
        raise UserError(TOO_DEEP) from None
    if not isinstance(row, dict):
        raise UserError(f"Line {number:,} is not a JSON object. JSON Lines has one object on each line.")
    return row


def _as_texts(cells: list[Any]) -> pa.Array:
    try:
        return pa.array([cell if cell is None or isinstance(cell, str) else _text(cell) for cell in cells], pa.string())
    except RecursionError:
        raise UserError(TOO_DEEP) from None


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return LIST_SEPARATOR.join("" if item is None else str(item) for item in cell)
    return str(cell)
