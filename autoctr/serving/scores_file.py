"""The file that `predict` writes."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from autoctr.data.read.column import LIST_SEPARATOR, TEXT, Column, plain_floats
from autoctr.data.read.source import Files, Source
from autoctr.errors import UserError
from autoctr.outputs import writing
from autoctr.text import as_cells

SCORE = "score"
PROBE_ROWS = 1000
MARK = {b"autoctr": b"scores"}  # in a Parquet file's metadata


class Chunk(NamedTuple):
    """Some rows' scores, and their carried columns."""

    scores: np.ndarray
    carried: dict[str, pa.Array]


def write(output: Path, chunks: Iterable[Chunk], source: Source) -> int:
    """Returns the number of rows."""
    inputs = [file.path for file in source.files] if isinstance(source, Files) else []
    if output.exists() and any(map(output.samefile, inputs)):
        raise UserError(f"{output} is the data itself. Choose another file with -o.")
    write_chunks = _write_parquet if output.suffix == ".parquet" else _write_csv
    with writing(output, "a file of scores", _holds_scores) as draft:
        remaining = iter(chunks)
        first = next(remaining, None)
        if first is None:
            raise UserError("There are no rows to score.")
        if SCORE in first.carried:
            raise UserError(f"A carried column can't be called {SCORE!r}. Rename it.")
        return write_chunks(draft, first, remaining)


def _write_parquet(file: Path, first: Chunk, others: Iterable[Chunk]) -> int:
    def table(chunk: Chunk) -> pa.Table:
        return pa.table([*map(_plain, chunk.carried.values()), chunk.scores], names=[*chunk.carried, SCORE])

    schema = table(first).schema.with_metadata(MARK)
    n_rows = 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for chunk in chain([first], others):
            writer.write_table(_as_before(table(chunk), schema))
            n_rows += len(chunk.scores)
    return n_rows


def _write_csv(file: Path, first: Chunk, others: Iterable[Chunk]) -> int:
    header = as_cells(pa.array(list(first.carried), pa.string())).to_pylist()
    schema = pa.schema([*((name, TEXT) for name in header), (SCORE, pa.float64())])
    options = pyarrow.csv.WriteOptions(quoting_header="needed" if first.carried else "none")
    n_rows = 0
    with pa.output_stream(file) as stream, pyarrow.csv.CSVWriter(stream, schema, write_options=options) as writer:
        for chunk in chain([first], others):
            texts = [_texts(name, cells) for name, cells in chunk.carried.items()]
            writer.write_table(pa.table([*texts, chunk.scores], schema=schema))
            n_rows += len(chunk.scores)
    return n_rows


def _holds_scores(path: Path) -> bool:
    """As `write` leaves them, or left them unmarked. A user's own table may end in a `score` too."""
    try:
        if path.suffix == ".parquet":
            file = pyarrow.parquet.ParquetFile(path)
            first_rows = next(file.iter_batches(PROBE_ROWS))
            is_marked = MARK.items() <= (file.schema_arrow.metadata or {}).items()
            are_carried = is_marked or all(map(pa.types.is_large_string, first_rows.schema.types[:-1]))
        else:
            options = pyarrow.csv.ParseOptions(newlines_in_values=True)
            first_rows = pyarrow.csv.open_csv(path, parse_options=options).read_next_batch()
            with pa.input_stream(path) as stream:
                are_carried = first_rows.num_columns == 1 or stream.read(1) == b'"'
        scores = first_rows.columns[-1].cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, OSError, StopIteration):
        return False
    return are_carried and first_rows.column_names[-1] == SCORE and bool(((scores >= 0) & (scores <= 1)).all())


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
