"""What a path or data frame stands for, and its rows in batches."""

import glob
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from autoctr.data.read import delimited, json_lines, names, sparse
from autoctr.errors import UserError

Source: TypeAlias = str | Path | pd.DataFrame

ACCEPTED = (
    "autoctr reads UTF-8 CSV or TSV, JSON Lines, libffm and libsvm (plain, .gz, .bz2, .zst or .lz4) and Parquet; "
    "one file, a folder or a glob."
)
PART_NAME = re.compile(r"\.(csv|tsv|txt|parquet|pq|jsonl|ndjson|ffm|libffm|libsvm|libfm|svm|gz|bz2|zst|lz4)$|^[^.]+$")
ROLES = {"train": {"train", "training"}, "valid": {"valid", "validation", "val", "dev"}, "test": {"test", "testing"}}
BATCH_ROWS = 1 << 17
HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Batch:
    cells: pa.RecordBatch
    origin: str
    omits_empty_columns: bool = False


def files(path: str | Path) -> list[Path]:
    path = Path(path).expanduser()
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if file.is_file()
            and PART_NAME.search(file.name.lower())
            and not any(part.lower().startswith((".", "_", "readme", "licen")) for part in file.relative_to(path).parts)
        ]
    elif path.exists():
        if not path.is_file():
            raise UserError(f"{path} is a pipe or a device, which can't be read twice. Save it as a file.")
        return [path]
    else:
        found = [file for file in map(Path, glob.glob(str(path), recursive=True)) if file.is_file()]  # noqa: PTH207
    if not found:
        raise UserError(f"Found no data at {path}. {ACCEPTED}")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def parts_by_role(source: Source) -> dict[str, Path]:
    """The train, valid and test entries of a folder that holds a ready-made split."""
    if isinstance(source, pd.DataFrame) or not (folder := Path(source).expanduser()).is_dir():
        return {}
    entries = sorted({folder / file.relative_to(folder).parts[0] for file in files(folder)})
    found = {role: [e for e in entries if spellings & set(names.words(e.name))] for role, spellings in ROLES.items()}
    if not found["train"] or not (found["valid"] or found["test"]):
        return {}
    if any(len(matches) > 1 for matches in found.values()):
        raise UserError(f"{folder} has several files for one part. Pass globs to --dataset, --valid and --test.")
    return {role: matches[0] for role, matches in found.items() if matches}


def fingerprint(source: Source) -> str:
    """A hash of the content, whatever the files are called."""
    digest = hashlib.sha256()
    if isinstance(source, pd.DataFrame):
        for batch in batches(source):
            digest.update(str(batch.cells.column_names).encode() + batch.cells.serialize().to_pybytes())
    else:
        for file in files(source):
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]


def describe(source: Source) -> str:
    return "the data frame" if isinstance(source, pd.DataFrame) else str(source)


def batches(source: Source) -> Iterator[Batch]:
    if isinstance(source, pd.DataFrame):
        header = names.tidy([str(name) for name in source.columns])
        table = pa.table([_to_arrow(series) for _, series in source.items()], names=header)
        yield from (Batch(cells, describe(source)) for cells in table.combine_chunks().to_batches(BATCH_ROWS))
        return
    for file in files(source):
        try:
            yield from (batch for batch in _file_batches(file) if len(batch.cells))
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            mend = f"Save it as UTF-8. {ACCEPTED}" if "utf" in str(error).lower() else "Mend the file or copy it again."
            raise UserError(f"Cannot read {file}: {str(error)[:300]}. {mend}") from None


def _file_batches(file: Path) -> Iterator[Batch]:
    with pa.input_stream(file) as stream:
        start = stream.read(HEAD_BYTES)
    if start.startswith(b"PAR1"):
        for cells in pyarrow.parquet.ParquetFile(file).iter_batches(BATCH_ROWS):
            while any(map(pa.types.is_struct, cells.schema.types)):
                (cells,) = pa.table(cells).flatten().to_batches()
            yield Batch(cells.rename_columns(names.tidy(cells.column_names)), str(file))
        return
    if b"\0" in start:
        raise UserError(f"It is not UTF-8 text. {ACCEPTED}")
    lines = start.splitlines(keepends=True)
    if len(start) == HEAD_BYTES:
        lines.pop()  # cut short
        if not lines:
            raise UserError(f"Its first line is longer than the limit of {HEAD_BYTES:,} bytes. {ACCEPTED}")
    head = [line.decode() for line in lines[:500]]
    first = next((text for line in head if (text := line.removeprefix("\ufeff").strip())), None)
    if first is None:
        raise UserError("It is empty.")
    if first.startswith("{"):
        yield from (Batch(cells, str(file), omits_empty_columns=True) for cells in json_lines.read(file))
    elif first.startswith(("[{", "<?xml", "<!DOCTYPE", "<html")) or first == "[":
        raise UserError(f"It is not a table. {ACCEPTED}")
    elif sparse.recognises(first):
        has_fields = first.split()[-1].count(":") == 2
        yield from (Batch(cells, str(file), omits_empty_columns=has_fields) for cells in sparse.read(file))
    else:
        yield from (Batch(cells, str(file)) for cells in delimited.read(file, head))


def _to_arrow(series: pd.Series) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column, or integers past 64 bits
        return pa.array(series.map(str, na_action="ignore"), pa.string(), from_pandas=True)
