"""JSON Lines, with numbers kept as written: Arrow's own reader rounds ids above 2^63 and refuses mixed types."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from autoctr.data.read import names
from autoctr.data.read.column import LIST_SEPARATOR
from autoctr.errors import UserError

DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda text: text.replace("NaN", ""))


def read(path: Path) -> Iterator[pa.RecordBatch]:
    n_lines = 0
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as stream:
        while lines := stream.readlines(32 << 20):
            rows = [_row(line, n_lines + i + 1) for i, line in enumerate(lines) if line.strip()]
            n_lines += len(lines)
            keys = list({key: None for row in rows for key in row})
            cells = [pa.array([row.get(key) for row in rows], pa.string()) for key in keys]
            yield pa.record_batch(cells, names=names.tidy(keys))


def _row(line: str, number: int) -> dict[str, str]:
    try:
        row = DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {number:,} is not JSON ({error.msg}). JSON Lines has one object on each line.") from None
    if not isinstance(row, dict):
        raise UserError(f"Line {number:,} is not a JSON object. JSON Lines has one object on each line.")
    return dict(_flattened(row, ""))


def _flattened(row: dict[str, object], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, LIST_SEPARATOR.join(map(str, value))
        else:
            yield prefix + key, "" if value is None else str(value)
