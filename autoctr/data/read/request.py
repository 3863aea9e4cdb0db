"""A few rows in memory, read straight into columns. Arrow's set-up for each column would cost more than the rest."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoctr.data.read import frames
from autoctr.data.read.column import LIST_SEPARATOR, TEXT, Column, float_text

MAX_ROWS = 1000  # past this, Arrow is quicker
MAX_WHOLE_FLOAT = 1e15  # a larger one may be a rounded id, which its text must show


class _NeedsArrow(Exception):
    """Dates, decimals and the like are spelled by Arrow, as they are in a file."""


@dataclass(frozen=True)
class Request:
    columns: dict[str, Column]
    n_rows: int
    shared: Collection[str]  # the columns in which a single value stands for all rows


def read(rows: object, wanted: Sequence[str]) -> Request | None:
    """None for many rows, and for whatever needs a closer look, such as a column that goes by another name."""
    cells = _cells_by_column(rows, wanted)
    if cells is None or not all(name in cells for name in wanted):
        return None
    lengths = frames.column_lengths(cells)
    n_rows = max(lengths.values(), default=1)
    if not 0 < n_rows <= MAX_ROWS or any(isinstance(cells[name], Mapping) for name in wanted if name in lengths):
        return None
    shared = {name for name in wanted if name not in lengths}
    first_row = np.zeros(n_rows, np.int32)
    columns = {name: _column(name, [cells[name]] if name in shared else cells[name], first_row) for name in wanted}
    return Request(columns, n_rows, shared)


def _cells_by_column(rows: object, wanted: Sequence[str]) -> Mapping[str, Any] | None:
    if isinstance(rows, Mapping):
        return rows
    if isinstance(rows, pd.DataFrame) and len(rows) <= MAX_ROWS and rows.columns.is_unique:
        has_short_floats = any(dtype.kind == "f" and dtype != np.float64 for dtype in set(rows.dtypes))
        return None if has_short_floats else dict(zip(rows.columns, rows.to_numpy(object).T.tolist()))
    if isinstance(rows, list) and 0 < len(rows) <= MAX_ROWS and all(isinstance(row, dict) for row in rows):
        return {name: [row.get(name) for row in rows] for name in wanted if name in rows[0]}
    return None


def _column(name: str, cells: Any, first_row: np.ndarray) -> Column:
    """`first_row` is a 0 for each row: the codes of a single cell."""
    try:
        texts, codes = _distinct_texts(cells, first_row)
    except _NeedsArrow:
        column = Column.of(name, frames.to_arrow(cells))
        return Column(name, column.texts, first_row) if len(cells) == 1 else column
    return Column(name, pa.array(texts, TEXT), codes)


def _distinct_texts(cells: Any, first_row: np.ndarray) -> tuple[list[str], np.ndarray]:
    if isinstance(cells, np.ndarray) and (cells.dtype.kind in "biuUO" or cells.dtype == np.float64):
        cells = cells.tolist()
    if not isinstance(cells, list | tuple):
        raise _NeedsArrow
    if len(cells) == 1:
        return [_text(cells[0])], first_row
    try:
        places = dict(zip(dict.fromkeys(cells), count()))
    except TypeError:  # lists can't be keys
        return _distinct_texts(list(map(_text, cells)), first_row)
    codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
    return list(map(_text, places)), codes


def _text(cell: object) -> str:
    spell = _SPELLINGS.get(type(cell))
    if spell is None:
        raise _NeedsArrow
    return spell(cell)


def _number_text(number: float) -> str:
    if number.is_integer() and abs(number) < MAX_WHOLE_FLOAT:
        return str(int(number))
    return "" if math.isnan(number) else float_text(str(number))


def _list_text(items: Sequence[object]) -> str:
    return LIST_SEPARATOR.join(map(_text, items))


_SPELLINGS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys((str, np.str_, int, np.int32, np.int64), str),
    **dict.fromkeys((float, np.float64), _number_text),
    **dict.fromkeys((list, tuple), _list_text),
    **dict.fromkeys((type(None), type(pd.NA)), lambda _: ""),
    bool: lambda cell: "true" if cell else "false",
}
