"""The encoders' look-up tables: one Parquet file each."""

from collections.abc import Iterable, Sequence
from itertools import count, pairwise, repeat
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from pydantic import Field

from autoctr.errors import Damaged

Key = Annotated[str, Field(pattern=r"^[a-z]\d+$")]  # names an encoder's channels and its table's file
# Arrow hashes a whole table on every call. With fewer look-ups than these, an index that is kept is quicker.
FEW_LOOK_UPS = 200  # for each table
ROWS_HASHED_PER_LOOK_UP = 4


class LookupTables:
    def __init__(self) -> None:
        self._tables: dict[str, pa.Table] = {}
        self._indexes: dict[str, dict[str, int]] = {}

    def __getitem__(self, key: str) -> pa.Table:
        return self._tables[key]

    def __setitem__(self, key: str, table: pa.Table) -> None:
        self._tables[key] = table.combine_chunks()
        self._indexes.pop(key, None)

    def keys(self) -> list[str]:
        return list(self._tables)

    def copy(self) -> "LookupTables":
        """Replacing a table in the copy leaves this one alone."""
        other = LookupTables()
        other._tables = dict(self._tables)
        other._indexes = dict(self._indexes)
        return other

    def find(self, keys: Sequence[str], owners: np.ndarray, texts: pa.Array) -> np.ndarray:
        """The row of each text in the table `keys[owner]`, or -1. The owners are in order."""
        if len(texts) <= FEW_LOOK_UPS * len(keys):
            indexes = {owner: self._index(keys[owner]) for owner in set(owners.tolist())}
            rows = [indexes[owner].get(text, -1) for owner, text in zip(owners.tolist(), texts.to_pylist())]
            return np.array(rows, np.int32)
        bounds = pairwise(owners.searchsorted(np.arange(len(keys) + 1, dtype=owners.dtype)))
        return np.concatenate([self._find_many(key, texts[start:stop]) for key, (start, stop) in zip(keys, bounds)])

    def _find_many(self, key: str, texts: pa.Array) -> np.ndarray:
        if not len(texts):
            return np.empty(0, np.int32)
        known = self[key].column(0)
        if len(known) <= ROWS_HASHED_PER_LOOK_UP * len(texts):
            return pc.index_in(texts, known).fill_null(-1).to_numpy()
        return np.fromiter(map(self._index(key).get, texts.to_pylist(), repeat(-1)), np.int32, len(texts))

    def _index(self, key: str) -> dict[str, int]:
        if key not in self._indexes:
            self._indexes[key] = dict(zip(self[key].column(0).to_pylist(), count()))
        return self._indexes[key]

    def write(self, folder: Path, keys: Iterable[str]) -> None:
        for key in keys:
            pyarrow.parquet.write_table(self[key], table_file(folder, key), use_dictionary=False)

    def read(self, folder: Path, keys: Iterable[str]) -> None:
        for key in keys:
            try:
                self[key] = pyarrow.parquet.ParquetFile(table_file(folder, key)).read()
            except (OSError, pa.ArrowException) as error:
                raise Damaged(table_file(folder, key), error) from None


def table_file(folder: Path, key: str) -> Path:
    return folder / f"{key}.parquet"
