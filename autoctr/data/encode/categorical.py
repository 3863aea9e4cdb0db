"""Encoders that give each value a row of the embedding table."""

from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, lists, rounding, values
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.encode.channels import MISSING, PADDING, UNSEEN, Channels, Columns, Encoder
from autoctr.data.encode.tables import Tables
from autoctr.data.read.column import Column

FIRST_ID = 2
MAX_VALUES = 2_000_000  # the rarer ones count as unseen
MAX_FOLDED_VALUES = 10_000  # beyond this they are hashes, in which case may matter
MIN_ITEMS, MAX_ITEMS = 32, 256


class Categorical(Encoder):
    """`id`: 0 if missing, 1 if unseen, and from 2 on the training values by falling count."""

    kind: Literal["categorical"] = "categorical"
    folds_case: bool
    count_runs: tuple[tuple[int, int], ...]  # (count, how many values have it), by falling count
    is_likelier_quantity: bool = False
    min_count: int = 1  # rarer values share the unseen row, whatever a trial asks for

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, tables: Tables) -> Self:
        if spec.kind == "categorical":
            rounding.mention_rounded(column)
        column = ids.merged(column)
        vocabulary = _fit_vocabulary(key, column.texts, column.counts(), spec, tables)
        return cls(key=key, column=column.name, is_likelier_quantity=spec.kind == "numeric", **vocabulary)

    def n_ids(self, min_count: int = 1) -> int:
        return FIRST_ID + sum(n_values for count, n_values in self.count_runs if count >= min_count)

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        column = columns[self.column]
        found = self._look_up(ids.as_ids(column.texts), tables)
        if not self.is_likelier_quantity:
            rounding.refuse_rounded(column, found == UNSEEN, tables[self.key].column(0))
        return {f"{self.key}.id": found.take(column.codes)}

    def _look_up(self, texts: pa.Array, tables: Tables) -> np.ndarray:
        """A text that training saw is that value. Any other may still be a null, or a known value spelled otherwise."""
        texts = pc.utf8_lower(texts) if self.folds_case else texts
        rows = tables.find(self.key, texts)
        found = np.where(rows < 0, UNSEEN, rows + FIRST_ID)
        if len(unknown := np.flatnonzero(rows < 0)):
            unknown_texts = texts.take(unknown)
            respelled = ids.respelled(unknown_texts, tables[self.key].column(0))
            if not respelled.equals(unknown_texts):
                rows = tables.find(self.key, respelled)
                found[unknown] = np.where(rows < 0, UNSEEN, rows + FIRST_ID)
            found[unknown[values.is_missing(unknown_texts)]] = MISSING
        n_ids = FIRST_ID + len(tables[self.key])
        return found.astype(np.int8 if n_ids < 2**7 else np.int16 if n_ids < 2**15 else np.int32)


class Multi(Categorical):
    """`id`: the ids of a list's last `width` items, padded with -1. An empty list holds one missing id."""

    kind: Literal["multi"] = "multi"  # type: ignore[assignment]
    separator: str
    other_separators: str = ""  # no training item has these marks, so another file may split at them
    verbatim: bool = False
    width: int

    @classmethod
    def fit(cls, key: str, column: Column, spec: ColumnSpec, tables: Tables) -> Self:
        separator, verbatim = spec.separator or lists.USUAL_SEPARATOR, bool(spec.verbatim)
        text_counts = column.counts()
        items, owners = lists.split(column, [separator], verbatim)
        distinct = items.dictionary_encode()
        counts = np.bincount(distinct.indices.to_numpy(), text_counts[owners], len(distinct.dictionary))
        lengths = np.bincount(owners, minlength=len(text_counts))[column.codes]
        width = max(1, min(lengths.max(), max(MIN_ITEMS, np.quantile(lengths, 0.99)), MAX_ITEMS))
        unused = [mark for mark in lists.SEPARATORS if not lists.holds(distinct.dictionary, mark)]
        return cls(
            key=key,
            column=column.name,
            separator=separator,
            other_separators="" if verbatim else "".join(mark for mark in unused if mark != separator),
            verbatim=verbatim,
            width=int(width),
            **_fit_vocabulary(key, distinct.dictionary, counts.astype(np.int64), spec, tables),
        )

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        column = columns[self.column]
        items, owners = lists.split(column, [self.separator, *self.other_separators], self.verbatim)
        distinct = items.dictionary_encode()
        found = self._look_up(distinct.dictionary, tables).take(distinct.indices.to_numpy())
        found, owners = found[found != MISSING], owners[found != MISSING]
        lengths = np.bincount(owners, minlength=len(column.texts))
        slots = np.arange(len(found)) - (lengths.cumsum() - np.minimum(lengths, self.width))[owners]
        padded = np.full((len(column.texts), self.width), PADDING, found.dtype)
        padded[:, 0] = MISSING
        padded[owners[slots >= 0], slots[slots >= 0]] = found[slots >= 0]
        return {f"{self.key}.id": padded.take(column.codes, axis=0)}


def _fit_vocabulary(key: str, texts: pa.Array, counts: np.ndarray, spec: ColumnSpec, tables: Tables) -> dict:
    if spec.verbatim:
        counts = np.where(pc.binary_length(texts).to_numpy() > 0, counts, 0)
    else:
        counts = ids.counts_without_synonyms(texts, counts)
    too_rare = np.partition(counts, -MAX_VALUES - 1)[-MAX_VALUES - 1] if len(counts) > MAX_VALUES else 0
    kept = np.flatnonzero(counts > too_rare)
    kept = kept[np.argsort(-counts[kept], kind="stable")]
    vocabulary = texts.take(kept)
    folds_case = len(kept) <= MAX_FOLDED_VALUES and len(pc.utf8_lower(vocabulary).unique()) == len(kept)
    tables[key] = pa.table({"value": pc.utf8_lower(vocabulary) if folds_case else vocabulary})
    runs = np.stack(np.unique(counts[kept], return_counts=True), axis=1)[::-1]
    return {"folds_case": folds_case, "count_runs": runs.tolist()}
