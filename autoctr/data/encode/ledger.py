"""What is known of each key's past: when it was first and last seen, and its negatives and positives so far.

These are kept for all time, and with each row's weight fading as exp(−age / scale). Such sums need no old rows to go
on, so a key's summary has a fixed size: [first, last, negatives, positives, then those two for each scale].
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FIRST, LAST, NEGATIVES, POSITIVES = range(4)
FADING_NEGATIVES, FADING_POSITIVES = slice(4, None, 2), slice(5, None, 2)
NO_KEY = -1  # of rows that have no past, and leave none
MAX_KEYS = 2_000_000  # past this, those that were seen longest ago are forgotten
BLOCK_ROWS = 1_000_000  # bounds the memory


@dataclass(frozen=True)
class Events:
    """Rows in time order. Each sees the rows from before its cutoff, and rows with one cutoff are a period."""

    times: np.ndarray
    cutoffs: np.ndarray
    labels: np.ndarray
    impressions: np.ndarray | None = None  # then the labels are click rates

    def __getitem__(self, rows: slice) -> "Events":
        impressions = None if self.impressions is None else self.impressions[rows]
        return Events(self.times[rows], self.cutoffs[rows], self.labels[rows], impressions)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def period_bounds(self) -> np.ndarray:
        return np.r_[0, np.flatnonzero(self.cutoffs[1:] != self.cutoffs[:-1]) + 1, len(self)]


class Ledger:
    """Its first row is that of NO_KEY, and stays empty."""

    def __init__(self, scales: Sequence[float], table: pa.Table | None = None) -> None:
        self._scales = scales
        self._keys = np.array([NO_KEY])
        self._summaries = self._empty(1)
        if table is not None:
            self._keys = table["key"].to_numpy()
            self._summaries = summaries_in(table).copy()

    def table(self) -> pa.Table:
        """It shares the ledger's memory, so it changes if more rows are counted."""
        summaries = pa.FixedSizeListArray.from_arrays(self._summaries.ravel(), self._summaries.shape[1])
        return pa.table({"key": self._keys, "summary": summaries})

    def replay(self, keys_of: Callable[[slice], np.ndarray], events: Events) -> Iterator[tuple[slice, np.ndarray]]:
        """Yields blocks of rows, each with the summaries that they see. By the end, all rows are counted."""
        for span in _spans(events.period_bounds):
            if span.stop - span.start <= BLOCK_ROWS:
                yield span, self._count(keys_of(span), events[span])
                continue
            # One period is too large for a block. All its rows see the past before any of them is counted.
            starts = range(span.start, span.stop, BLOCK_ROWS)
            blocks = [slice(start, min(start + BLOCK_ROWS, span.stop)) for start in starts]
            for block in blocks:
                yield block, self._summaries[self._find(keys_of(block)).clip(0)]
            for block in blocks:
                self._count(keys_of(block), events[block])

    def _count(self, keys: np.ndarray, events: Events) -> np.ndarray:
        """Period by period. Returns what each row's key had before the row's period."""
        slots = self._slots(keys)
        bounds = events.period_bounds
        periods = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        # A group is a key's rows in one period. They are numbered as they appear, and so period by period.
        grouped = pa.array(periods * len(self._keys) + slots).dictionary_encode()
        groups = grouped.indices.to_numpy()
        group_periods, group_slots = np.divmod(grouped.dictionary.to_numpy(), len(self._keys))
        additions = self._summarise(groups, len(group_slots), events)

        before = np.empty_like(additions)
        for start, stop in pairwise(np.searchsorted(group_periods, np.arange(len(bounds)))):
            own_slots = group_slots[start:stop]
            before[start:stop] = self._summaries[own_slots]
            self._summaries[own_slots] = self._merged(before[start:stop], additions[start:stop])
        self._summaries[0] = before[group_slots == 0] = self._empty(1)
        self._forget_oldest()
        return before[groups]

    def _summarise(self, groups: np.ndarray, n_groups: int, events: Events) -> np.ndarray:
        first = np.full(n_groups, np.inf)
        last = np.full(n_groups, -np.inf)
        np.minimum.at(first, groups, events.times)
        np.maximum.at(last, groups, events.times)
        n_shown = np.ones(len(events)) if events.impressions is None else events.impressions.astype(float)
        positives = n_shown * events.labels
        ages = last[groups] - events.times
        fadings = [1, *(np.exp(-ages / scale) for scale in self._scales)]
        sums = [np.bincount(groups, fading * own) for fading in fadings for own in (n_shown - positives, positives)]
        return np.stack([first, last, *sums], axis=1)

    def _merged(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        merged = old + new
        np.minimum(old[:, FIRST], new[:, FIRST], out=merged[:, FIRST])
        np.maximum(old[:, LAST], new[:, LAST], out=merged[:, LAST])
        if self._scales:
            old_sums, new_sums = (faded(own, merged[:, LAST] - own[:, LAST], self._scales) for own in (old, new))
            merged[:, FADING_NEGATIVES], merged[:, FADING_POSITIVES] = map(np.add, old_sums, new_sums)
        return merged

    def _find(self, keys: np.ndarray) -> np.ndarray:
        return pc.index_in(keys, pa.array(self._keys)).fill_null(-1).to_numpy().astype(np.int64)

    def _slots(self, keys: np.ndarray) -> np.ndarray:
        """Each key's row, which is made if the key is new."""
        n_known = len(self._keys)
        encoded = pa.array(np.concatenate([self._keys, keys])).dictionary_encode()
        self._keys = encoded.dictionary.to_numpy()
        if len(self._keys) > n_known:
            self._summaries = np.concatenate([self._summaries, self._empty(len(self._keys) - n_known)])
        return encoded.indices.to_numpy()[n_known:]

    def _forget_oldest(self) -> None:
        if (n_too_many := len(self._keys) - 1 - MAX_KEYS) > 0:
            is_kept = np.ones(len(self._keys), bool)
            is_kept[1 + np.argpartition(self._summaries[1:, LAST], n_too_many)[:n_too_many]] = False
            self._keys = self._keys[is_kept]
            self._summaries = self._summaries[is_kept]

    def _empty(self, n_keys: int) -> np.ndarray:
        summaries = np.zeros((n_keys, 4 + 2 * len(self._scales)))
        summaries[:, FIRST] = np.inf
        summaries[:, LAST] = -np.inf
        return summaries


def summaries_in(table: pa.Table) -> np.ndarray:
    """A ledger's table as a matrix, without a copy."""
    return table["summary"].chunk(0).flatten().to_numpy().reshape(len(table), -1)


def faded(summaries: np.ndarray, ages: np.ndarray, scales: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The negatives and positives at each scale. They are kept as of their key's last row, which is `ages` ago."""
    fading = np.exp(ages[..., None] / np.negative(scales))
    return summaries[..., FADING_NEGATIVES] * fading, summaries[..., FADING_POSITIVES] * fading


def _spans(period_bounds: np.ndarray) -> Iterator[slice]:
    """As many whole periods as fit in a block, or a larger one alone."""
    index = 0
    while index < len(period_bounds) - 1:
        start = period_bounds[index]
        index = max(int(np.searchsorted(period_bounds, start + BLOCK_ROWS, side="right")) - 1, index + 1)
        yield slice(start, period_bounds[index])
