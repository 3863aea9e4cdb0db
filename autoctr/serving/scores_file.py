"""The file that `predict` writes."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from autoctr.data.read.column import LIST_SEPARATOR, Column
from autoctr.data.read.source import Source, files
from autoctr.errors import UserError
from autoctr.files import replacing
from autoctr.text import as_cells


def write(output: Path, parts: Iterable[tuple[np.ndarray, dict[str, pa.Array]]], source: Source) -> int:
    inputs = files(source) if isinstance(source, str | Path) else []
    if output.is_dir() or (output.exists() and any(map(output.samefile, inputs))):
        raise UserError(f"{output} is a folder or the data itself. Choose another file with -o.")
    is_parquet, n_rows, writer = output.suffix == ".parquet", 0, None
    with replacing(output) as draft, ExitStack() as open_files:
        for scores, carried in parts:
            if "score" in carried:
                raise UserError("A carried column can't be called 'score'. Rename it.")
            columns = {name: _texts(Column.of(name, cells), is_parquet) for name, cells in carried.items()}
            header = [*(columns if is_parquet else as_cells(pa.array(list(columns), pa.string())).to_pylist()), "score"]
            table = pa.table([*columns.values(), scores], names=header)
            if writer is None and is_parquet:
                writer = open_files.enter_context(pyarrow.parquet.ParquetWriter(draft, table.schema))
            elif writer is None:
                stream = open_files.enter_context(pa.output_stream(draft))
                options = pyarrow.csv.WriteOptions(quoting_header="needed" if carried else "none")
                writer = open_files.enter_context(pyarrow.csv.CSVWriter(stream, table.schema, write_options=options))
            writer.write_table(table)
            n_rows += len(scores)
        if writer is None:
            raise UserError("There are no rows to score.")
    return n_rows


def _texts(column: Column, verbatim: bool) -> pa.Array:
    texts = pc.replace_substring(column.texts, LIST_SEPARATOR, "|")
    return (texts if verbatim else as_cells(texts)).take(column.codes)
