"""The file that `predict` writes."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from autoctr.data.read.column import LIST_SEPARATOR, Column, plain_floats
from autoctr.data.read.source import Files, Source
from autoctr.errors import UserError
from autoctr.outputs import writing
from autoctr.text import as_cells

MARK = {b"autoctr": b"scores"}  # in a Parquet file's metadata


def write(output: Path, parts: Iterable[tuple[np.ndarray, dict[str, pa.Array]]], source: Source) -> int:
    inputs = [file.path for file in source.files] if isinstance(source, Files) else []
    if output.exists() and any(map(output.samefile, inputs)):
        raise UserError(f"{output} is the data itself. Choose another file with -o.")
    is_parquet, n_rows, writer = output.suffix == ".parquet", 0, None
    with writing(output, "a file of scores", _holds_scores) as draft, ExitStack() as open_files:
        for scores, carried in parts:
            if "score" in carried:
                raise UserError("A carried column can't be called 'score'. Rename it.")
            columns = {name: _plain(cells) if is_parquet else _texts(name, cells) for name, cells in carried.items()}
            header = [*(columns if is_parquet else as_cells(pa.array(list(columns), pa.string())).to_pylist()), "score"]
            table = pa.table([*columns.values(), scores], names=header)
            if writer is None and is_parquet:
                schema = table.schema.with_metadata(MARK)
                writer = open_files.enter_context(pyarrow.parquet.ParquetWriter(draft, schema))
            elif writer is None:
                stream = open_files.enter_context(pa.output_stream(draft))
                options = pyarrow.csv.WriteOptions(quoting_header="needed" if carried else "none")
                writer = open_files.enter_context(pyarrow.csv.CSVWriter(stream, table.schema, write_options=options))
            writer.write_table(_as_before(table, schema) if is_parquet else table)
            n_rows += len(scores)
        if writer is None:
            raise UserError("There are no rows to score.")
    return n_rows


def _holds_scores(path: Path) -> bool:
    """As `write` leaves them, or left them unmarked. A user's own table may end in a `score` too."""
    try:
        if path.suffix == ".parquet":
            file = pyarrow.parquet.ParquetFile(path)
            first_rows = next(file.iter_batches(1000))
            is_marked = MARK.items() <= (file.schema_arrow.metadata or {}).items()
            are_carried = is_marked or all(map(pa.types.is_large_string, first_rows.schema.types[:-1]))
        else:
            first_rows = pyarrow.csv.open_csv(
                path, parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True)
            ).read_next_batch()
            with pa.input_stream(path) as stream:
                are_carried = first_rows.num_columns == 1 or stream.read(1) == b'"'
        scores = first_rows.columns[-1].cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, OSError, StopIteration):
        return False
    return are_carried and first_rows.column_names[-1] == "score" and bool(((scores >= 0) & (scores <= 1)).all())


def _texts(name: str, cells: pa.Array) -> pa.Array:
    column = Column.of(name, cells)
    return as_cells(pc.replace_substring(plain_floats(column.texts), LIST_SEPARATOR, "|")).take(column.codes)


def _plain(cells: pa.Array) -> pa.Array:
    """A type that later batches can be cast to: no dictionary of this batch's own, and text for nothing but nulls."""
    if pa.types.is_dictionary(cells.type):
        return cells.dictionary_decode()
    return cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells


def _as_before(table: pa.Table, schema: pa.Schema) -> pa.Table:
    try:
        return table.cast(schema)
    except pa.ArrowException as error:
        raise UserError(f"A carried column changes its type from part to part ({error}). Write a .csv file.") from None
