"""How often a value, or a combination of values, occurs in training and how often it is clicked.

A training row's statistics never include its own label: they come from the other folds. Timed logs have `history`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config import Config
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.ledger import NO_KEY
from autoctr.data.encode.tables import Key, LookupTables

N_FOLDS = 10
KEY_BITS = 21  # for each part of a key
KEY_ROWS = 2_000_000  # a combination that these training rows lack counts as unseen, which bounds the tables
COUNT_UNIT = 8  # a doubling in a `count` channel
RATE_UNIT = 24  # one logit in a `rate` channel
MAX_COUNT_CODE, MAX_RATE_CODE = 255, 127  # each fits a byte


class KeyPart(Config):
    name: str
    column: str
    channel: str
    step: int = 1  # merges neighbouring bins

    @property
    def is_id(self) -> bool:
        return self.channel.endswith(".id")

    def channel_of(self, channels: Channels) -> np.ndarray:
        """A list stands in by its first item."""
        channel = channels[self.channel]
        return channel if channel.ndim == 1 else channel[:, 0]

    def codes(self, channels: Channels, rows: slice = slice(None)) -> np.ndarray:
        codes = self.channel_of(channels)[rows].astype(np.int64)
        return codes if self.step == 1 else coarsened(codes, self.step)


@dataclass(frozen=True)
class Folds:
    """The training rows, which come first in every channel and are shuffled."""

    labels: np.ndarray
    rows: list[slice] | list[np.ndarray]
    impressions: np.ndarray | None = None  # then the labels are click rates

    @classmethod
    def of(cls, labels: np.ndarray, clusters: np.ndarray | None = None, impressions: np.ndarray | None = None) -> Self:
        """A cluster lies in one fold."""
        if clusters is None:
            ends = np.linspace(0, len(labels), N_FOLDS + 1).astype(int)
            return cls(labels, [slice(*pair) for pair in pairwise(ends)], impressions)
        folds = np.random.default_rng(0).integers(N_FOLDS, size=clusters.max() + 1, dtype=np.int8)[clusters]
        return cls(labels, [np.flatnonzero(folds == fold) for fold in np.unique(folds)], impressions)

    def tally(self, slots: np.ndarray, rows: slice | np.ndarray, n_slots: int) -> np.ndarray:
        """[slots, 2]: the negatives and the positives among these rows."""
        slots = slots[: len(self.labels)][rows]
        labels = self.labels[rows]
        if self.impressions is None:
            return np.bincount(slots * 2 + labels, minlength=2 * n_slots).astype(np.int32).reshape(-1, 2)
        n_shown = self.impressions[rows].astype(float)
        return np.stack([np.bincount(slots, n_shown * share, n_slots) for share in (1 - labels, labels)], axis=1)


class Keyed(Config):
    """What is counted for each value of a column, or of a combination of columns."""

    key: Key
    parts: tuple[KeyPart, ...]
    is_weak: bool = False  # see `Combination`

    def keys(self, channels: Channels) -> np.ndarray:
        return packed(part.codes(channels) for part in self.parts)


class Statistic(Keyed):
    """`count`: 8·log2(1 + n). `rate`: 24·(the smoothed rate's logit, less the overall one). Both 0 if unseen."""

    kind: Literal["statistic"] = "statistic"

    def fit(self, channels: Channels, folds: Folds, tables: LookupTables) -> Channels:
        """Fill the table, and return the channels for all rows."""
        keys = self.keys(channels)
        n_train = len(folds.labels)
        if len(self.parts) == 1:  # ids are their own rows
            known = pa.array(np.arange(keys[:n_train].max() + 1))
            slots = keys
            slots[slots >= len(known)] = len(known)
        else:
            known = pa.array(keys[: min(n_train, KEY_ROWS)]).unique()
            slots = pc.index_in(keys, known).fill_null(len(known)).to_numpy()
        del keys

        def tally(rows: slice | np.ndarray) -> np.ndarray:
            """Negatives and positives by key. The last key stands for all unknown ones, and stays empty."""
            sums = folds.tally(slots, rows, len(known) + 1)
            sums[-1] = 0
            return sums

        prior = float(np.average(folds.labels, weights=folds.impressions))
        total = tally(slice(None))
        counts = np.empty(len(slots), np.uint8)
        rates = np.empty(len(slots), np.int8)
        for rows in folds.rows:
            counts[rows], rates[rows] = _codes(total - tally(rows), slots[rows], prior)
        counts[n_train:], rates[n_train:] = _codes(total, slots[n_train:], prior)
        count, rate = _tallied(total[:-1], prior)
        tables[self.key] = pa.table({"key": known, "count": count, "rate": rate})
        return {f"{self.key}.count": counts, f"{self.key}.rate": rates}

    def entries(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The keys, and [keys, 2]: their codes. The empty entry of NO_KEY comes first."""
        codes = np.stack([table["count"].to_numpy(), table["rate"].to_numpy()], axis=1, dtype=np.int16)
        return np.r_[NO_KEY, table["key"].to_numpy()], np.pad(codes, [(1, 0), (0, 0)])

    def codes(self, entries: np.ndarray, times: np.ndarray | None, cutoffs: np.ndarray | None) -> Channels:
        return {"count": entries[..., 0], "rate": entries[..., 1]}


def coarsened(codes: np.ndarray, step: int | np.ndarray) -> np.ndarray:
    """ceil(codes / step)"""
    return (codes + (step - 1)) // step


def packed(codes_of_parts: Iterable[np.ndarray]) -> np.ndarray:
    """One key for each row. The first part's array is overwritten."""
    parts = iter(codes_of_parts)
    keys = next(parts)
    for codes in parts:
        keys *= 1 << KEY_BITS
        keys += codes
    return keys


def count_and_rate(negatives: np.ndarray, positives: np.ndarray, prior: float) -> tuple[np.ndarray, np.ndarray]:
    strength = 0.5 / min(prior, 1 - prior)  # the prior weighs as much as half a row of the rarer class
    logit = np.log((1 + positives / (strength * prior)) / (1 + negatives / (strength * (1 - prior))))
    count = np.minimum(np.rint(COUNT_UNIT * np.log2(1 + negatives + positives)), MAX_COUNT_CODE).astype(np.uint8)
    return count, np.clip(np.rint(RATE_UNIT * logit), -MAX_RATE_CODE, MAX_RATE_CODE).astype(np.int8)


def _tallied(tallies: np.ndarray, prior: float) -> tuple[np.ndarray, np.ndarray]:
    negatives, positives = tallies.astype(np.float32).T
    return count_and_rate(negatives, positives, prior)


def _codes(tallies: np.ndarray, slots: np.ndarray, prior: float) -> tuple[np.ndarray, np.ndarray]:
    if len(slots) <= len(tallies):
        return _tallied(tallies.take(slots, axis=0), prior)
    count, rate = _tallied(tallies, prior)  # each key once
    return count.take(slots), rate.take(slots)
