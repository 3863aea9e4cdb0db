"""Rows that are already in memory, as Arrow tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from autoctr.data.read import names
from autoctr.data.read.batch import Hints
from autoctr.data.read.column import LIST_SEPARATOR, float_text
from autoctr.errors import UserError


def of_pandas(frame: pd.DataFrame) -> pa.Table:
    """A named index is a column, unless a column has its name."""
    columns = list(frame.items())
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            columns.append((name, frame.index.get_level_values(level).to_series()))
    header = names.tidy([str(name) for name, _ in columns])
    return pa.table([to_arrow(cells) for _, cells in columns], names=header)


def of_columns(columns: Mapping[str, Any]) -> pa.Table:
    """A single value stands for all rows. A dict is a column by row labels, as `DataFrame.to_dict` gives it."""
    lengths = column_lengths(columns)
    n_rows = max(lengths.values(), default=1)
    arrays = []
    for name, cells in columns.items():
        if name not in lengths:
            cells = [cells] * n_rows
        arrays.append(to_arrow(list(cells.values()) if isinstance(cells, Mapping) else cells))
    return pa.table(arrays, names=names.tidy([str(name) for name in columns]))


def column_lengths(columns: Mapping[str, Any]) -> dict[str, int]:
    """Of those that are not a single value. They must all be equal."""
    lengths = {name: len(cells) for name, cells in columns.items() if _is_column(cells)}
    if len(set(lengths.values())) > 1:
        shortest, *_, longest = sorted(lengths, key=lengths.__getitem__)
        raise UserError(
            f"Column {shortest!r} has {lengths[shortest]:,} values, and {longest!r} has {lengths[longest]:,}. Give "
            "each column one value for each row, or pass a list with one dict for each row."
        )
    return lengths


def of_arrow(stream: object) -> pa.Table:
    table = pa.table(stream)
    return table.rename_columns(names.tidy(table.column_names))


def of_records(rows: Sequence[Mapping[str, Any]], convert: Callable[[list[Any]], pa.Array]) -> pa.RecordBatch:
    keys = list({key: None for row in rows for key in row})
    header = names.tidy(keys)  # first, as it refuses too many columns
    if not keys:
        return pa.RecordBatch.from_struct_array(pa.array(rows, pa.struct([])))
    return pa.record_batch([convert([row.get(key) for row in rows]) for key in keys], names=header)


def flattened(cells: pa.RecordBatch, hints: Hints) -> pa.RecordBatch:
    """A struct's members become the columns `outer.inner`."""
    while structs := [column.name for column in cells.schema if pa.types.is_struct(column.type)]:
        for name in filter(hints.ignores, structs):
            cells = cells.set_column(cells.schema.get_field_index(name), name, pa.nulls(len(cells)))
        (cells,) = pa.table(cells).flatten().to_batches()
    return cells.rename_columns(names.tidy(cells.column_names))


def to_arrow(cells: Any) -> pa.Array:
    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers and text in one column, or integers past 64 bits
        array = None
    if array is None or isinstance(getattr(array.type, "value_type", array.type), pa.ExtensionType):  # or pd.cut's bins
        return pa.array([_text(cell) for cell in cells], pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _is_column(cells: object) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, (str, bytes))


def _text(cell: Any) -> str:
    if pd.api.types.is_list_like(cell):
        return LIST_SEPARATOR.join(map(_text, cell))
    if pd.isna(cell):
        return ""
    return float_text(str(cell)) if isinstance(cell, float) else str(cell)
