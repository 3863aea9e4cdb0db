"""Finding the column whose ids a list holds, such as the shown item's for a list of items that the user has seen."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, lists, numbers
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.table import sampled

SAMPLE_ROWS = 10_000
MIN_VALUES = 16  # fewer, such as the numbers 1 to 5, overlap by chance
MIN_COVERED = 0.5  # of the items must be values of the column, and of the column's cells must be items
MIN_CONSECUTIVE = 0.5  # of the common ids are followed by the next number, where things were simply numbered
MIN_STANDARD_ERRORS = 4  # chance does not reach this among hundreds of columns
FILLER_WORDS = {"id", "ids"}


def find(column: Column, spec: ColumnSpec, others: Mapping[str, Column]) -> str | None:
    """Among the columns that fit, a word in common decides, and then the likeness of the frequencies.

    All columns hold the same rows. Unrelated things are often numbered from 0, so an overlap of such numbers is not
    enough: the names, the frequencies or the rows must show that the numbers mean the same.
    """
    listed = _SampledLists(column, spec)
    if len(listed.items.texts) < MIN_VALUES:
        return None
    scores = {}
    for name, other in others.items():
        common = _CommonIds(listed, ids.merged(other))
        if not common.covers_both():
            continue
        shares_a_word = bool(_words(name) & _words(column.name))
        if shares_a_word or not common.are_numbered() or common.are_popular_alike() or common.meet_in_rows():
            scores[name] = shares_a_word, common.overlap()
    return max(scores, key=scores.__getitem__, default=None)


class _SampledLists:
    def __init__(self, column: Column, spec: ColumnSpec) -> None:
        self.rows = sampled(np.arange(len(column)), SAMPLE_ROWS)
        self.cells = column.select(self.rows)
        items, self.owners = lists.split(self.cells, [spec.separator or lists.USUAL_SEPARATOR])
        encoded = items.dictionary_encode()
        self.items = Column(column.name, encoded.dictionary, encoded.indices.to_numpy())


class _CommonIds:
    """The ids that are both items of the lists and values of a column."""

    def __init__(self, listed: _SampledLists, column: Column) -> None:
        self._listed = listed
        self._column = column
        self._column_codes = pc.index_in(listed.items.texts, column.texts).fill_null(-1).to_numpy()  # of each item
        is_common = self._column_codes >= 0
        self._texts: pa.Array = listed.items.texts.filter(is_common)
        self._item_shares = listed.items.counts()[is_common] / len(listed.items)
        self._cell_shares = column.counts()[self._column_codes[is_common]] / len(column)

    def covers_both(self) -> bool:
        return len(self._texts) >= MIN_VALUES and min(self._item_shares.sum(), self._cell_shares.sum()) >= MIN_COVERED

    def overlap(self) -> float:
        """The mass that the two distributions have in common."""
        return float(np.minimum(self._item_shares, self._cell_shares).sum())

    def are_numbered(self) -> bool:
        lower, _ = self._neighbours
        return len(lower) >= MIN_CONSECUTIVE * len(self._texts)

    def are_popular_alike(self) -> bool:
        """Whether the commoner of two neighbours is the same on both sides, beyond what a trend explains."""
        lower, upper = self._neighbours
        item_steps = np.sign(self._item_shares[upper] - self._item_shares[lower])
        cell_steps = np.sign(self._cell_shares[upper] - self._cell_shares[lower])
        agreement = (item_steps - item_steps.mean()) @ (cell_steps - cell_steps.mean())
        return agreement > MIN_STANDARD_ERRORS * math.sqrt(len(lower))

    def meet_in_rows(self) -> bool:
        """Whether a row's list holds the row's own value more often than it holds another row's."""
        own = self._column.codes[self._listed.rows]
        n_own = self._n_held(own)
        n_by_chance = self._n_held(np.random.default_rng(0).permutation(own))
        return n_own - n_by_chance > MIN_STANDARD_ERRORS * math.sqrt(n_own + n_by_chance)

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of n and of n + 1, for each n where both are common ids."""
        values = numbers.parse(self._texts)
        order = np.argsort(values)
        is_next = np.diff(values[order]) == 1
        return order[:-1][is_next], order[1:][is_next]

    def _n_held(self, codes: np.ndarray) -> int:
        """The distinct pairs of a row's list and the row's code, in which the list holds that value."""
        listed = self._listed
        n_keys = len(self._column.texts) + 1  # and -1, for an item that is no value
        held = listed.owners * n_keys + self._column_codes[listed.items.codes]
        asked = listed.cells.codes.astype(np.int64) * n_keys + codes
        return len(np.intersect1d(held, asked))


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in names.words(name) if word not in FILLER_WORDS}
