"""Sources read once into an unnamed scratch file, from which whole columns come back one at a time."""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from autoctr.data.read import names
from autoctr.data.read.batch import Hints, RawBatch
from autoctr.data.read.column import Column
from autoctr.data.read.source import Source
from autoctr.errors import UserError

MAX_ROWS = 2**31 - 1
IN_MEMORY_BYTES = 1 << 30
SMALL_CELLS = 100_000_000  # up to here, a column that was put together is kept for its next use
ROWS_IN_FLIGHT = 1 << 25  # bounds memory: fewer columns are worked on at once as they get longer

OnProgress = Callable[[str], None]


class Stored(NamedTuple):
    """Where one chunk of a column lies in the scratch file."""

    offset: int
    n_text_bytes: int
    n_code_bytes: int


class RawTable:
    def __init__(self, on_progress: OnProgress = lambda _: None, ignored: Collection[str] = ()) -> None:
        self.n_rows = 0
        self.headerless: list[str] | None = None  # the columns of a file with no header
        self.partitions: set[str] = set()  # the columns that come from folder names
        self.absences: dict[str, str] = {}  # for a column that only some parts have, a file without it
        self._hints = Hints(ignored=ignored)
        self._on_progress = on_progress
        self._scratch = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._chunk_rows: list[int] = []
        self._chunks: dict[str, dict[int, Stored]] = {}  # by column, and then by chunk
        self._n_bytes = 0
        self._whole_columns: dict[str, Column] = {}

    @property
    def names(self) -> list[str]:
        return list(self._chunks)

    def append(self, source: Source, needed: Collection[str] | None = None) -> np.ndarray:
        """Add the source's rows and return their numbers. By default all its columns are kept."""
        self._whole_columns.clear()
        start = self.n_rows
        aligner = source.aligner()
        first_origin: str | None = None
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for batch in read_ahead(source.batches(replace(self._hints, expected=needed or ()))):
                self._check_positions(batch)
                cells = aligner.align(batch, self.names if needed is None else needed)
                if needed is None:
                    new = self._new_columns(batch)
                    aligner.note_new(new, None if batch.omits_empty_columns else first_origin)
                    cells |= new
                first_origin = first_origin or batch.origin
                for name in cells:  # here, as the threads would change the columns' order
                    self._chunks.setdefault(name, {})
                list(pool.map(self._store, cells, cells.values()))
                self._chunk_rows.append(len(batch))
                self.n_rows += len(batch)
                if self.n_rows > MAX_ROWS:
                    raise UserError(f"{source.name} goes past the limit of {MAX_ROWS:,} rows. Take a sample.")
                self._on_progress(f"Reading {source.name}: {self.n_rows - start:,} rows")
        if self.n_rows == start:
            raise UserError(f"{source.name} has no rows.")
        aligner.finish()
        self.absences |= aligner.absences
        return np.arange(start, self.n_rows, dtype=np.int32)

    def column(self, name: str) -> Column:
        column = self._whole_columns.get(name)
        if column is None:
            column = Column.concatenate([self._load(name, chunk) for chunk in range(len(self._chunk_rows))])
            if self._is_small:
                self._whole_columns[name] = column
        return column

    def sample(self, name: str, rows: np.ndarray) -> Column:
        """Some rows of a column, in ascending order, without merging the texts of all the others."""
        if self._is_small:
            return self.column(name) if len(rows) == self.n_rows else self.column(name).select(rows)
        starts = np.cumsum([0, *self._chunk_rows])
        by_chunk = enumerate(np.split(rows, np.searchsorted(rows, starts[1:-1])))
        return Column.concatenate([self._load(name, i).select(part - starts[i]) for i, part in by_chunk if len(part)])

    def map[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Run column-sized work on as many cores as memory allows."""
        with ThreadPoolExecutor(max(1, min(pa.cpu_count(), ROWS_IN_FLIGHT // self.n_rows))) as pool:
            yield from pool.map(work, items)

    def close(self) -> None:
        self._scratch.close()
        self._whole_columns.clear()

    @property
    def _is_small(self) -> bool:
        return self.n_rows * len(self._chunks) <= SMALL_CELLS and self._n_bytes <= IN_MEMORY_BYTES

    def _new_columns(self, batch: RawBatch) -> dict[str, pa.Array]:
        new = {name: cells for name, cells in batch.columns().items() if not names.find(name, self._chunks)}
        names.tidy([*self._chunks, *new])  # which refuses too many
        self.partitions |= set(new) - set(batch.cells.column_names)
        return new

    def _check_positions(self, batch: RawBatch) -> None:
        """Without a header, a part with fewer columns would shift them all."""
        if not self.n_rows and batch.is_headerless:
            self.headerless = batch.cells.column_names
        if self.headerless and batch.is_headerless and batch.cells.column_names != self.headerless:
            raise UserError(
                f"{batch.origin} has no header and {batch.cells.num_columns} columns, but the rows before it have "
                f"{len(self.headerless)}. Give every part the same columns."
            )

    def _store(self, name: str, cells: pa.Array) -> None:
        try:
            column = Column.of(name, cells)
        except UserError:
            if self._hints.ignores(name):
                return
            raise
        texts = pa.record_batch([column.texts], schema=_TEXTS).serialize()
        codes = column.codes.astype(_code_type(len(column.texts))).data
        with self._lock:
            offset = self._scratch.seek(0, os.SEEK_END)
            self._scratch.write(texts)
            self._scratch.write(codes)
            self._chunks[name][len(self._chunk_rows)] = Stored(offset, len(texts), codes.nbytes)
            self._n_bytes = self._scratch.tell()

    def _load(self, name: str, chunk: int) -> Column:
        if chunk not in self._chunks[name]:
            return Column.empty(name, self._chunk_rows[chunk])
        stored = self._chunks[name][chunk]
        with self._lock:
            self._scratch.seek(stored.offset)
            packed_texts = self._scratch.read(stored.n_text_bytes)
            packed_codes = self._scratch.read(stored.n_code_bytes)
        texts = pa.ipc.read_record_batch(pa.py_buffer(packed_texts), _TEXTS)[0]
        return Column(name, texts, np.frombuffer(packed_codes, _code_type(len(texts))))


_TEXTS = pa.schema({"texts": pa.large_string()})


def _code_type(n_texts: int) -> np.dtype:
    return np.min_scalar_type(n_texts)


def sampled(rows: np.ndarray, limit: int) -> np.ndarray:
    """Up to `limit` of the rows, in order. At random, as every n-th row may fall in step with a sorted file."""
    if len(rows) <= limit:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), limit, replace=False, shuffle=False))]


def read_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Produce the next item on another core while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = pool.submit(next, items, None)
            yield item
