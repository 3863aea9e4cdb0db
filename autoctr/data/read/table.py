"""Sources read once into an unnamed scratch file, from which whole columns come back one at a time."""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.source import Batch, Source, batches, describe
from autoctr.errors import UserError

MAX_ROWS = 2**31 - 1
IN_MEMORY_BYTES = 1 << 30
ROWS_IN_FLIGHT = 1 << 25  # bounds memory: fewer columns are worked on at once as they get longer

Item = TypeVar("Item")
Result = TypeVar("Result")
OnProgress = Callable[[str], None]


class Table:
    def __init__(self, on_progress: OnProgress = lambda _: None, ignored: Collection[str] = ()) -> None:
        self.n_rows, self._ignored = 0, [*ignored, *(part for name in ignored for part in name.split(","))]
        self._on_progress = on_progress
        self._scratch = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        self._chunk_rows: list[int] = []
        self._chunks: dict[str, dict[int, tuple[int, int, int]]] = {}  # name → chunk → offset and two sizes

    @property
    def names(self) -> list[str]:
        return list(self._chunks)

    def append(self, source: Source, needed: Collection[str] | None = None) -> np.ndarray:
        """Add the source's rows and return their numbers. By default every column seen so far must be there."""
        start = self.n_rows
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for batch in read_ahead(batches(source)):
                grows = needed is None and (batch.omits_empty_columns or not self._chunks)
                known = self.names if needed is None else needed
                cells = align(batch, known)
                if grows:
                    cells |= {n: batch.cells[n] for n in batch.cells.column_names if not names.find(n, known)}
                    names.tidy(list({*cells, *known}))
                list(pool.map(self._store, self._register(cells), cells.values()))
                self._chunk_rows.append(len(batch.cells))
                self.n_rows += len(batch.cells)
                if self.n_rows > MAX_ROWS:
                    raise UserError(f"{describe(source)} goes past the limit of {MAX_ROWS:,} rows. Take a sample.")
                self._on_progress(f"Reading {describe(source)}: {self.n_rows - start:,} rows")
        if self.n_rows == start:
            raise UserError(f"{describe(source)} has no rows.")
        return np.arange(start, self.n_rows, dtype=np.int32)

    def column(self, name: str) -> Column:
        return Column.concatenate([self._load(name, chunk) for chunk in range(len(self._chunk_rows))])

    def sample(self, name: str, rows: np.ndarray) -> Column:
        """Some rows of a column, in ascending order, without merging the texts of all the others."""
        starts = np.cumsum([0, *self._chunk_rows])
        by_chunk = enumerate(np.split(rows, np.searchsorted(rows, starts[1:-1])))
        return Column.concatenate([self._load(name, i).select(part - starts[i]) for i, part in by_chunk if len(part)])

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Run column-sized work on as many cores as memory allows."""
        with ThreadPoolExecutor(max(1, min(os.cpu_count() or 1, ROWS_IN_FLIGHT // self.n_rows))) as pool:
            yield from pool.map(work, items)

    def close(self) -> None:
        self._scratch.close()

    def _register(self, new_names: Collection[str]) -> Collection[str]:
        for name in new_names:
            self._chunks.setdefault(name, {})
        return new_names

    def _store(self, name: str, cells: pa.Array) -> None:
        try:
            column = Column.of(name, cells)
        except UserError:
            if names.find(name, set(self._ignored)):
                return
            raise
        texts = pa.record_batch([column.texts], schema=_TEXTS).serialize()
        codes = column.codes.astype(_code_type(len(column.texts))).data
        with self._lock:
            offset = self._scratch.seek(0, os.SEEK_END)
            self._chunks[name][len(self._chunk_rows)] = offset, self._scratch.write(texts), self._scratch.write(codes)

    def _load(self, name: str, chunk: int) -> Column:
        if chunk not in self._chunks[name]:
            return Column.empty(name, self._chunk_rows[chunk])
        offset, *sizes = self._chunks[name][chunk]
        with self._lock:
            self._scratch.seek(offset)
            packed_texts, packed_codes = map(self._scratch.read, sizes)
        texts = pa.ipc.read_record_batch(pa.py_buffer(packed_texts), _TEXTS)[0]
        return Column(name, texts, np.frombuffer(packed_codes, _code_type(len(texts))))


_TEXTS = pa.schema({"texts": pa.large_string()})


def _code_type(n_texts: int) -> np.dtype:
    return np.min_scalar_type(n_texts)


def align(batch: Batch, wanted: Collection[str]) -> dict[str, pa.Array]:
    """The batch's columns under the wanted names."""
    present = dict.fromkeys(batch.cells.column_names)
    unclaimed = [name for name in present if name not in wanted]
    found = {name: name if name in present else names.find(name, unclaimed) for name in wanted}
    missing = [name for name, match in found.items() if match is None]
    if missing and (not batch.omits_empty_columns or len(missing) == len(wanted)):
        raise UserError(f"{batch.origin} lacks the column {names.listed(missing)}. It has {names.listed(present)}.")
    return {
        name: batch.cells[match] if match else pa.nulls(len(batch.cells), "string") for name, match in found.items()
    }


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Produce the next item on another core while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = pool.submit(next, items, None)
            yield item
