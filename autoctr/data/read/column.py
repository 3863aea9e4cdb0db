"""A column as its distinct texts plus a code per row, so that parsing costs once per distinct value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.errors import UserError

LIST_SEPARATOR = "\x1f"  # joins the items of typed lists


@dataclass(frozen=True)
class Column:
    name: str
    texts: pa.Array  # a missing cell is ""
    codes: np.ndarray  # row i holds texts[codes[i]]

    @classmethod
    def of(cls, name: str, cells: pa.Array) -> Self:
        """Every source goes through text, so that 17, 17.0 and "17" can meet."""
        try:
            if pa.types.is_dictionary(cells.type):
                cells = cells.dictionary_decode()
            if isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
                cells = pc.binary_join(cells.cast(pa.list_(pa.string())), LIST_SEPARATOR)
            encoded = cells.dictionary_encode(null_encoding="encode")
            texts = encoded.dictionary
            if pa.types.is_floating(texts.type):
                texts = pc.if_else(pc.is_nan(texts), None, texts)
            texts = texts.cast(pa.large_string()).fill_null("")
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise UserError(
                f"Column {name!r} holds {cells.type}, but only text, numbers, times and lists of them can be read. "
                "Flatten it, or pass --ignore."
            ) from None
        return cls(name, texts, encoded.indices.to_numpy())

    @classmethod
    def empty(cls, name: str, n_rows: int) -> Self:
        return cls(name, pa.array([""], pa.large_string()), np.zeros(n_rows, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        merged = pa.concat_arrays([part.texts for part in parts]).dictionary_encode()
        maps = np.split(merged.indices.to_numpy(), np.cumsum([len(part.texts) for part in parts[:-1]]))
        return cls(parts[0].name, merged.dictionary, np.concatenate([m.take(p.codes) for m, p in zip(maps, parts)]))

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    def select(self, rows: np.ndarray | slice) -> "Column":
        """These rows alone, with no trace of the texts that only other rows hold."""
        codes = self.codes[rows]
        used = np.zeros(len(self.texts), bool)
        used[codes] = True
        return Column(self.name, self.texts.filter(used), (np.cumsum(used, dtype=np.int32) - 1).take(codes))

    def merged_by(self, texts: pa.Array) -> "Column":
        """The column with its texts rewritten, and those that became equal merged."""
        if texts.equals(self.texts):
            return self
        merged = texts.dictionary_encode()
        return Column(self.name, merged.dictionary, merged.indices.to_numpy().take(self.codes))

    def example(self, flagged: np.ndarray) -> str:
        """Describe the first row that holds one of the flagged texts."""
        row = int(flagged[self.codes].argmax())
        return f"{self.texts[self.codes[row]].as_py()[:60]!r} in data row {row + 1:,}"
