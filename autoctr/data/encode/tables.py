"""The encoders' look-up tables: one Parquet file each, searched by its first column."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from pydantic import Field

from autoctr.errors import Damaged

Key = Annotated[str, Field(pattern=r"^[a-z]\d+$")]  # names an encoder's channels and its table's file


class Tables:
    def __init__(self) -> None:
        self._tables: dict[str, pa.Table] = {}
        self._indexes: dict[str, pd.Index] = {}

    def __getitem__(self, key: str) -> pa.Table:
        return self._tables[key]

    def __setitem__(self, key: str, table: pa.Table) -> None:
        self._tables[key] = table.combine_chunks()
        self._indexes.pop(key, None)

    def keys(self) -> list[str]:
        return list(self._tables)

    def copy(self) -> "Tables":
        """Replacing a table in the copy leaves this one alone."""
        other = Tables()
        other._tables, other._indexes = dict(self._tables), dict(self._indexes)
        return other

    def find(self, key: str, wanted: pa.Array) -> np.ndarray:
        """The row of each wanted value, or -1."""
        known = self[key].column(0)
        if len(known) <= max(4 * len(wanted), 500):
            return pc.index_in(wanted, known).fill_null(-1).to_numpy()
        # Arrow hashes the whole table on every call, which a small batch can't repay.
        if key not in self._indexes:
            index = _index(known)
            index.get_indexer(index[:1])  # builds its hash table, which two threads must not do at once
            self._indexes[key] = index
        return self._indexes[key].get_indexer(_index(wanted))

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


def _index(cells: pa.Array | pa.ChunkedArray) -> pd.Index:
    array = cells.to_numpy(zero_copy_only=False)
    return pd.Index(array, dtype=array.dtype)
