"""What a path or a Python object stands for, and its rows in batches."""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from autoctr.data.read import folders, formats, frames, json_lines, names
from autoctr.data.read.batch import BATCH_ROWS, Aligner, Hints, NoRows, RawBatch
from autoctr.errors import UserError

ROLES = {"train": {"train", "training"}, "valid": {"valid", "validation", "val", "dev"}, "test": {"test", "testing"}}
FINGERPRINT_DIGITS = 32

logger = logging.getLogger(__name__)


class Source(ABC):
    name: str

    @abstractmethod
    def batches(self, hints: Hints) -> Iterator[RawBatch]: ...

    def fingerprint(self) -> str:
        """A hash of the content, whatever the files are called."""
        digest = hashlib.sha256()
        for piece in self._content():
            digest.update(piece)
        return digest.hexdigest()[:FINGERPRINT_DIGITS]

    def parts_by_role(self) -> dict[str, "Source"]:
        """The train, valid and test entries of a folder that holds a ready-made split."""
        return {}

    def aligner(self) -> Aligner:
        return Aligner(self.name, has_parts=False)

    @abstractmethod
    def _content(self) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Files(Source):
    name: str
    files: Sequence[folders.File]
    skipped: Sequence[str] = ()
    may_hold_split: bool = False

    def batches(self, hints: Hints) -> Iterator[RawBatch]:
        if self.skipped:
            logger.warning("Did not read %s, which don't look like parts of the log.", names.listed(self.skipped, 10))
        empty = []
        for file in self.files:
            try:
                yield from formats.read(file, hints)
            except NoRows:
                if len(self.files) == 1:
                    raise
                empty.append(str(file))
        if empty:
            logger.warning("These parts have no rows: %s.", names.listed(empty, 10))

    def parts_by_role(self) -> dict[str, Source]:
        entries = dict.fromkeys(file.entry for file in self.files) if self.may_hold_split else {}
        found = {role: [e for e in entries if spellings & set(names.words(e))] for role, spellings in ROLES.items()}
        if not found["train"] or not (found["valid"] or found["test"]):
            return {}
        if any(len(matches) > 1 for matches in found.values()):
            raise UserError(f"{self.name} has several files for one part. Pass globs to --dataset, --valid and --test.")
        chosen = {role: matches[0] for role, matches in found.items() if matches}
        unused = [*self.skipped, *(str(file) for file in self.files if file.entry not in chosen.values())]
        parts: dict[str, Source] = {}
        for role, entry in chosen.items():
            files = [file for file in self.files if file.entry == entry]
            parts[role] = Files(str(Path(self.name, entry)), files, unused if role == "train" else ())
        return parts

    def aligner(self) -> Aligner:
        return Aligner(self.name, has_parts=len(self.files) > 1)

    def _content(self) -> Iterator[bytes]:
        for file in self.files:
            with formats.errors_explained(file), file.open() as stream:
                yield hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]


@dataclass(frozen=True)
class Frame(Source):
    table: pa.Table
    name: str = "the data frame"

    def batches(self, hints: Hints) -> Iterator[RawBatch]:
        for cells in self.table.combine_chunks().to_batches(BATCH_ROWS):
            if len(cells):
                yield RawBatch(frames.flattened(cells, hints), self.name)

    def _content(self) -> Iterator[bytes]:
        for cells in self.table.combine_chunks().to_batches(BATCH_ROWS):
            yield str(cells.column_names).encode() + cells.serialize().to_pybytes()


@dataclass(frozen=True)
class Records(Source):
    """One dict for each row, read as JSON Lines is."""

    records: Sequence[Mapping[str, Any]]
    name: str = "the list of rows"

    def batches(self, hints: Hints) -> Iterator[RawBatch]:
        for start in range(0, len(self.records), BATCH_ROWS):
            rows = [json_lines.flattened(record, hints) for record in self.records[start : start + BATCH_ROWS]]
            yield RawBatch(frames.of_records(rows, frames.to_arrow), self.name, omits_empty_columns=True)

    def _content(self) -> Iterator[bytes]:
        return (repr(record).encode() for record in self.records)


class ArrowStream(Protocol):
    """Arrow tables and polars frames, among others."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type Rows = (
    str | os.PathLike[str] | pd.DataFrame | ArrowStream | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Source
)


def open_source(rows: Rows) -> Source:
    if isinstance(rows, Source):
        return rows
    if isinstance(rows, str | os.PathLike):
        listing = folders.listing(Path(rows).expanduser())
        return Files(os.fspath(rows), listing.files, listing.skipped, listing.is_folder)
    if isinstance(rows, pd.DataFrame):
        return Frame(frames.of_pandas(rows))
    if isinstance(rows, Mapping):
        return Frame(frames.of_columns(rows), "the dict")
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return Records(rows)
    if hasattr(rows, "__arrow_c_stream__") and not isinstance(rows, pd.Series):
        return Frame(frames.of_arrow(rows))
    raise UserError(
        f"Cannot read rows from a {type(rows).__name__}. Pass a path, a pandas or polars DataFrame, an Arrow table, "
        "a dict of columns or a list of dicts."
    )


def named_by_position(batch: RawBatch, columns: Sequence[str], label: str) -> RawBatch:
    """Name the columns of a file with no header, which may or may not have the label among these `columns`."""
    if not batch.is_headerless or batch.cells.column_names == columns:
        return batch
    unlabelled = [name for name in columns if name != label]
    if batch.cells.num_columns != len(unlabelled):
        raise UserError(
            f"{batch.origin} has no header and {batch.cells.num_columns} columns, but the model needs "
            f"{len(columns)} with the label or {len(unlabelled)} without it."
        )
    return replace(batch, cells=batch.cells.rename_columns(unlabelled))
