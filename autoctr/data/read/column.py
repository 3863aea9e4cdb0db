"""A column as its distinct texts plus a code per row, so that parsing costs once per distinct value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.errors import UserError

TEXT = pa.large_string()
LIST_SEPARATOR = "\x1f"  # joins the items of typed lists
QUOTED_CHARACTERS = 60  # of a cell, in a message
NO_VALUE = frozenset(
    {"", "?", "-", "na", "n/a", "<na>", "nan", "nat", "null", "(null)", "none", "\\n"}
    | {"#n/a", "#value!", "#div/0!", "#num!", "#ref!", "0000-00-00", "0000-00-00 00:00:00"}
)
# As text, 1.250 may be a German 1250. A float that looks so gets an exponent, which leaves no doubt.
LOOKS_GROUPED = re.compile(r"^(-?[1-9]\d{0,2}\.\d{3})$")
WITH_EXPONENT = r"^(-?[1-9]\d{0,2}\.\d{3})e0$"


def float_text(text: str) -> str:
    return f"{text}e0" if text[-4:-3] == "." and LOOKS_GROUPED.match(text) else text


def plain_floats(texts: pa.Array) -> pa.Array:
    """Undo `float_text`."""
    return pc.replace_substring_regex(texts, WITH_EXPONENT, r"\1")


@dataclass(frozen=True)
class Column:
    name: str
    texts: pa.Array  # a missing cell is ""
    codes: np.ndarray  # row i holds texts[codes[i]]
    # By time format, as a date is read by several encoders and by the clock.
    seconds: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, name: str, cells: pa.Array) -> Self:
        """Every source goes through text, so that 17, 17.0 and "17" can meet."""
        try:
            encoded = _as_scalars(cells).dictionary_encode(null_encoding="encode")
            texts = _as_texts(encoded.dictionary)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError):
            raise UserError(
                f"Column {name!r} holds {cells.type}, but only text, numbers, times and lists of them can be read. "
                "Flatten it, or pass --ignore."
            ) from None
        return cls(name, texts, encoded.indices.to_numpy())

    @classmethod
    def empty(cls, name: str, n_rows: int) -> Self:
        return cls(name, pa.array([""], pa.large_string()), np.zeros(n_rows, np.int32))

    @classmethod
    def concatenate(cls, chunks: Sequence[Self]) -> Self:
        if len(chunks) == 1:
            return chunks[0]
        merged = pa.concat_arrays([chunk.texts for chunk in chunks]).dictionary_encode()
        maps = np.split(merged.indices.to_numpy(), np.cumsum([len(chunk.texts) for chunk in chunks[:-1]]))
        codes = [new_codes.take(chunk.codes) for new_codes, chunk in zip(maps, chunks)]
        return cls(chunks[0].name, merged.dictionary, np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> np.ndarray:
        """How many rows hold each text. The array is shared, so it is read-only."""
        return self._counts

    @cached_property
    def _counts(self) -> np.ndarray:
        counts = np.bincount(self.codes, minlength=len(self.texts))
        counts.flags.writeable = False
        return counts

    def spread(self, limit: int) -> "Column":
        """Up to `limit` of the texts, from all over the column, in one row each."""
        texts = self.texts
        if len(texts) > limit:
            texts = texts.take(np.linspace(0, len(texts) - 1, limit).astype(int))
        return Column(self.name, texts, np.arange(len(texts)))

    def select(self, rows: np.ndarray | slice) -> "Column":
        """These rows alone, with no trace of the texts that only other rows hold."""
        chosen = Column(self.name, self.texts, self.codes[rows] if isinstance(rows, slice) else self.codes.take(rows))
        used = chosen.counts() > 0
        if used.all():
            return chosen
        return Column(self.name, self.texts.filter(used), (np.cumsum(used, dtype=np.int32) - 1).take(chosen.codes))

    def merged_by(self, texts: pa.Array) -> "Column":
        """The column with its texts rewritten, and those that became equal merged."""
        if texts.equals(self.texts):
            return self
        merged = texts.dictionary_encode()
        return Column(self.name, merged.dictionary, merged.indices.to_numpy().take(self.codes))

    def example(self, flagged: np.ndarray) -> str:
        """Describe the first row that holds one of the flagged texts."""
        row = int(flagged[self.codes].argmax())
        return f"{self.texts[self.codes[row]].as_py()[:QUOTED_CHARACTERS]!r} in data row {row + 1:,}"


def _as_scalars(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return _as_scalars(cells.dictionary).take(cells.indices)
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.large_string())
    if isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lists = cells.cast(pa.large_list(pa.large_string()))
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        items = lists.flatten().fill_null("")  # or one null item would void its whole list
        filled = pa.LargeListArray.from_arrays(np.r_[0, lengths.cumsum()], items)
        return pc.binary_join(filled, pa.scalar(LIST_SEPARATOR, pa.large_string()))
    return cells


def _as_texts(distinct: pa.Array) -> pa.Array:
    if not pa.types.is_floating(distinct.type):
        return distinct.cast(pa.large_string()).fill_null("")
    texts = pc.if_else(pc.is_nan(distinct), None, distinct).cast(pa.large_string()).fill_null("")
    return pc.replace_substring_regex(texts, LOOKS_GROUPED.pattern, r"\1e0")
