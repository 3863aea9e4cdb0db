"""Telling a file's format by its content, and reading it or refusing it by name."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from autoctr.data.read import delimited, frames, json_lines, sparse
from autoctr.data.read.batch import BATCH_ROWS, Hints, NoRows, RawBatch
from autoctr.data.read.folders import File
from autoctr.errors import UserError

ACCEPTED = (
    "autoctr reads UTF-8 CSV or TSV, JSON Lines, libffm and libsvm (plain, .gz, .bz2, .zst, .lz4 or .zip) and Parquet; "
    "one file, a folder or a glob."
)
HEAD_BYTES = 1 << 20
HEAD_LINES = 500

UNREAD_BY_START = {
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff": "an Arrow or Feather file",
    rb"SQLite format 3\0": "an SQLite database",
    rb".{8}DUCK\W": "a DuckDB database",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"\xfd7zXZ": "an xz archive",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb".{257}ustar[\0 ]": "a tar archive",
    rb"%PDF-": "a PDF document",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"\s*(%[^\n]*\n\s*)*+@(?i:relation)\s": "an ARFF file",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|(?i:!doctype|html))": "an XML or HTML document",
    rb"(\xef\xbb\xbf)?\s*\[\s*[{\[]": "a JSON array",
}
UNREAD_BY_SUFFIX = {
    ".xlsx": "an Excel workbook",
    ".xlsm": "an Excel workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".npz": "a NumPy archive",
    ".tfrecord": "a TFRecord file",
    ".tfrecords": "a TFRecord file",
    ".vw": "in Vowpal Wabbit's format",
}
# A label, maybe a weight and a tag, then a bar with a namespace or with name:value features.
VOWPAL_WABBIT = re.compile(r"[-+]?[\d.]+ ([\d.]+ ){0,2}('?[^\s|]+ ?)?\|([^\s|]+ [^\s|]| [^|]*:[-\d.]| [^\s|]+ [^|]+$)")


def read(file: File, hints: Hints) -> Iterator[RawBatch]:
    n_rows = 0
    partition = file.partition()
    with errors_explained(file), file.on_disk() as path:
        batches, omits_empty_columns = _open(path, hints)
        for cells in filter(len, batches):
            n_rows += len(cells)
            yield RawBatch(cells, str(file), omits_empty_columns, partition)
        if not n_rows:
            raise NoRows("It has no rows.")


@contextmanager
def errors_explained(file: File) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise type(error)(f"{file}: {error}") from None
    # zipfile raises RuntimeError for a password, or a compression that it lacks.
    except (pa.ArrowException, OSError, UnicodeDecodeError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        mend = f"Save it as UTF-8. {ACCEPTED}" if "utf" in str(error).lower() else "Mend the file or copy it again."
        raise UserError(f"Cannot read {file}: {str(error)[:300]}. {mend}") from None


def _open(path: Path, hints: Hints) -> tuple[Iterator[pa.RecordBatch], bool]:
    """The file's rows, and whether its format leaves out the columns that are empty."""
    with pa.input_stream(path) as stream:
        start = stream.read(HEAD_BYTES)
    if start.startswith(b"PAR1"):
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(BATCH_ROWS)
        return (frames.flattened(cells, hints) for cells in batches if len(cells)), False
    _refuse_unread_format(path, start)
    head = _first_lines(start)
    first = next((text for line in head if (text := line.removeprefix("\ufeff").strip())), None)
    if first is None:
        raise NoRows("It is empty.")
    if first.startswith("{"):
        return json_lines.read(path, hints), True
    if VOWPAL_WABBIT.match(first):
        raise UserError(f"It is {UNREAD_BY_SUFFIX['.vw']}. {ACCEPTED}")
    if entry := sparse.first_entry(head):
        return sparse.read(path), sparse.names_its_field(entry)
    return delimited.read(path, head, hints), False


def _refuse_unread_format(path: Path, start: bytes) -> None:
    found = [name for pattern, name in UNREAD_BY_START.items() if re.match(pattern, start, re.DOTALL)]
    found += [name for suffix, name in UNREAD_BY_SUFFIX.items() if path.suffix.lower() == suffix]
    if found:
        raise UserError(f"It is {found[0]}. {ACCEPTED}")
    if b"\0" in start:
        raise UserError(f"It is not UTF-8 text. {ACCEPTED}")


def _first_lines(start: bytes) -> list[str]:
    lines = start.splitlines(keepends=True)
    if len(start) == HEAD_BYTES:
        lines.pop()  # cut short
        if not lines:
            raise UserError(f"Its first line is longer than the limit of {HEAD_BYTES:,} bytes. {ACCEPTED}")
    return [line.decode() for line in lines[:HEAD_LINES]]
