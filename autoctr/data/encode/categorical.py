"""Encoders that give each value a row of the embedding table."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, lists, rounding
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.encode import vocabularies
from autoctr.data.encode.bundle import Bundle
from autoctr.data.encode.channels import FIRST_ID, MISSING, PADDING, UNSEEN, Channels, Columns, Encoder
from autoctr.data.encode.tables import Key, LookupTables
from autoctr.data.read.column import Column

MAX_VALUES = 2_000_000  # the rarer ones count as unseen
MAX_IDS = 1 << 21  # with the values of later rows. That many fit in a part of a statistic's key.
MAX_FOLDED_VALUES = 10_000  # beyond this they are hashes, in which case may matter
# A list keeps as many items as nearly all training rows have, within these bounds.
WHOLE_LISTS_SHARE = 0.99
MIN_ITEMS, MAX_ITEMS = 32, 256

CountRuns = tuple[tuple[int, int], ...]  # (count, how many values have it), by falling count


class Categorical(Encoder):
    """`id`: 0 if missing, 1 if unseen, and from 2 on the training values by falling count."""

    kind: Literal["categorical"] = "categorical"
    folds_case: bool
    count_runs: CountRuns
    is_likelier_quantity: bool = False
    min_count: int = 1  # rarer values share the unseen row, whatever a trial asks for
    turnover: float = 0  # in a timed log, the share of later rows that will have a new value

    @classmethod
    def fit(
        cls,
        key: str,
        column: Column,
        spec: ColumnSpec,
        tables: LookupTables,
        listed: Sequence[tuple[Column, ColumnSpec]] = (),
    ) -> Self:
        """The items of the `listed` columns count as its values too."""
        if spec.kind == "categorical":
            rounding.mention_rounded(column)
        column = ids.merged(column)
        texts = column.texts
        counts = column.counts()
        for own in listed:
            items, item_counts, _ = _items(*own)
            merged = pa.concat_arrays([texts, items]).dictionary_encode()
            texts = merged.dictionary
            counts = np.bincount(merged.indices.to_numpy(), np.r_[counts, item_counts]).astype(np.int64)
        vocabulary = _fit_vocabulary(key, texts, counts, spec, tables)
        return cls(key=key, column=column.name, is_likelier_quantity=spec.kind == "numeric", **vocabulary)

    @property
    def vocabulary(self) -> str:
        """The key of its table."""
        return self.key

    def n_ids(self, min_count: int = 1) -> int:
        return FIRST_ID + sum(n_values for count, n_values in self.count_runs if count >= min_count)

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        read = [columns[encoder.column] for encoder in encoders]
        found = _checked_ids(encoders, read, tables)
        return {
            f"{encoder.key}.id": own.astype(encoder._id_type(tables)).take(column.codes)
            for encoder, column, own in zip(encoders, read, found)
        }

    def append_new_values(self, column: Column, tables: LookupTables) -> None:
        """They get ids of their own, for their histories. A network reads ids past `n_ids` as unseen."""
        new = self._unseen_values(column, tables)
        if len(new):
            known = tables[self.vocabulary]
            new = (pc.utf8_lower(new) if self.folds_case else new).unique()[: MAX_IDS - FIRST_ID - len(known)]
            tables[self.vocabulary] = pa.concat_tables([known, pa.table({"value": new}, schema=known.schema)])

    def look_up(self, texts: pa.Array, tables: LookupTables) -> np.ndarray:
        return vocabularies.look_up([self], Bundle([texts]), tables)

    def recount(self, found: np.ndarray, tables: LookupTables) -> tuple[CountRuns, np.ndarray]:
        """Count the `found` ids too, and sort the table again. Returns the new runs, and each id's new id."""
        counts = np.bincount(found - FIRST_ID, minlength=len(tables[self.key]))
        old_counts = counts_in(self.count_runs)
        counts[: len(old_counts)] += old_counts
        kept = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_VALUES)]
        tables[self.key] = tables[self.key].take(kept)
        new_ids = np.full(FIRST_ID + len(counts), UNSEEN)
        new_ids[MISSING] = MISSING
        new_ids[FIRST_ID + kept] = FIRST_ID + np.arange(len(kept))
        return _runs(counts[kept]), new_ids

    def _unseen_values(self, column: Column, tables: LookupTables) -> pa.Array:
        (found,) = _checked_ids([self], [column], tables)
        return ids.as_ids(column.texts.filter(found == UNSEEN))

    def _id_type(self, tables: LookupTables) -> type[np.signedinteger]:
        n_ids = FIRST_ID + len(tables[self.vocabulary])
        return np.int8 if n_ids < 2**7 else np.int16 if n_ids < 2**15 else np.int32


class Multi(Categorical):
    """`id`: the ids of a list's last `width` items, padded with -1. An empty list holds one missing id."""

    kind: Literal["multi"] = "multi"  # type: ignore[assignment]
    separator: str
    other_separators: str = ""  # no training item has these marks, so another file may split at them
    verbatim: bool = False
    width: int
    shares: Key | None = None  # the vocabulary of the encoder with this key

    @classmethod
    def fit_list(
        cls, key: str, column: Column, spec: ColumnSpec, tables: LookupTables, owner: Categorical | None
    ) -> Self:
        separator = spec.separator or lists.USUAL_SEPARATOR
        verbatim = bool(spec.verbatim)
        items, counts, lengths = _items(column, spec)
        width = max(1, min(lengths.max(), max(MIN_ITEMS, np.quantile(lengths, WHOLE_LISTS_SHARE)), MAX_ITEMS))
        unused = [mark for mark in lists.SEPARATORS if not lists.holds(items, mark)]
        if owner:
            vocabulary = {"shares": owner.key, "folds_case": owner.folds_case, "count_runs": owner.count_runs}
        else:
            vocabulary = _fit_vocabulary(key, items, counts, spec, tables)
        return cls(
            key=key,
            column=column.name,
            separator=separator,
            other_separators="" if verbatim else "".join(mark for mark in unused if mark != separator),
            verbatim=verbatim,
            width=int(width),
            **vocabulary,
        )

    @property
    def vocabulary(self) -> str:
        return self.shares or self.key

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        read = [columns[encoder.column] for encoder in encoders]
        splits = [encoder._split(column) for encoder, column in zip(encoders, read)]
        distinct = [items.dictionary_encode() for items, _ in splits]
        bundle = Bundle([own.dictionary for own in distinct])
        found = vocabularies.look_up(encoders, bundle, tables)

        channels = {}
        for encoder, column, (_, owners), own, span in zip(encoders, read, splits, distinct, bundle.spans):
            distinct_ids = found[span].astype(encoder._id_type(tables))
            item_ids = distinct_ids.take(own.indices.to_numpy())
            distinct_lists = encoder._padded(item_ids, owners, len(column.texts))
            channels[f"{encoder.key}.id"] = distinct_lists.take(column.codes, axis=0)
        return channels

    def _padded(self, item_ids: np.ndarray, owners: np.ndarray, n_lists: int) -> np.ndarray:
        """[lists, width], from the items of all lists end to end, and the list that each is in."""
        is_item = item_ids != MISSING
        item_ids = item_ids[is_item]
        owners = owners[is_item]

        lengths = np.bincount(owners, minlength=n_lists)
        first_kept = lengths.cumsum() - np.minimum(lengths, self.width)
        slots = np.arange(len(item_ids)) - first_kept[owners]
        is_kept = slots >= 0

        padded = np.full((n_lists, self.width), PADDING, item_ids.dtype)
        padded[:, 0] = MISSING
        padded[owners[is_kept], slots[is_kept]] = item_ids[is_kept]
        return padded

    def _unseen_values(self, column: Column, tables: LookupTables) -> pa.Array:
        items = self._split(column)[0].unique()
        return ids.as_ids(items.filter(self.look_up(items, tables) == UNSEEN))

    def _split(self, column: Column) -> tuple[pa.Array, np.ndarray]:
        return lists.split_as_written(column, [self.separator, *self.other_separators], self.verbatim)


def counts_in(runs: CountRuns) -> np.ndarray:
    """Each value's count, in the order of the ids."""
    counts, repeats = np.array(runs, np.int64).reshape(-1, 2).T
    return counts.repeat(repeats)


def _checked_ids(encoders: Sequence[Categorical], columns: Sequence[Column], tables: LookupTables) -> list[np.ndarray]:
    """For each column, the ids of its texts. A known id that was rounded must not pass for an unseen one."""
    bundle = Bundle([column.texts for column in columns])
    found = vocabularies.look_up(encoders, bundle, tables)
    unseen = np.flatnonzero(found == UNSEEN)
    if len(unseen):
        for place in sorted(rounding.suspects(bundle.texts.take(unseen), bundle.owners[unseen], len(columns[0]))):
            if not encoders[place].is_likelier_quantity:
                is_unseen = found[bundle.spans[place]] == UNSEEN
                rounding.refuse_rounded(columns[place], is_unseen, tables[encoders[place].key].column(0))
    return [found[span] for span in bundle.spans]


def _items(column: Column, spec: ColumnSpec) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """A list column's distinct items, their counts, and each row's length."""
    items, owners = lists.split(column, [spec.separator or lists.USUAL_SEPARATOR], bool(spec.verbatim))
    distinct = items.dictionary_encode()
    counts = np.bincount(distinct.indices.to_numpy(), column.counts()[owners], len(distinct.dictionary))
    lengths = np.bincount(owners, minlength=len(column.texts))[column.codes]
    return distinct.dictionary, counts.astype(np.int64), lengths


def _runs(counts: np.ndarray) -> CountRuns:
    distinct, repeats = np.unique(counts, return_counts=True)
    return tuple(zip(distinct[::-1].tolist(), repeats[::-1].tolist()))


def _fit_vocabulary(key: str, texts: pa.Array, counts: np.ndarray, spec: ColumnSpec, tables: LookupTables) -> dict:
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
    return {"folds_case": folds_case, "count_runs": _runs(counts[kept])}
