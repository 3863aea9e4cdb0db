"""Looking up the statistics and histories of rows that are to be scored."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.encode.channels import Channels
from autoctr.data.encode.clock import CUTOFF, TIME
from autoctr.data.encode.history import History
from autoctr.data.encode.statistics import KeyPart, Statistic, coarsened, packed
from autoctr.data.encode.tables import FEW_LOOK_UPS, ROWS_HASHED_PER_LOOK_UP, LookupTables

NO_PART = 0  # the place of the zeros that lead a key of fewer parts


class Counters:
    """Statistics, or histories, that differ only in their keys. So one calculation serves them all."""

    def __init__(self, statistics: Sequence[Statistic | History], tables: LookupTables) -> None:
        self.statistics = statistics
        self.parts: list[KeyPart] = list(dict.fromkeys(part for statistic in statistics for part in statistic.parts))
        self._steps = np.array([[1], *([part.step] for part in self.parts)])
        places = [[1 + self.parts.index(part) for part in statistic.parts] for statistic in statistics]
        n_parts = max(map(len, places))
        self._places = np.array([[NO_PART] * (n_parts - len(own)) + own for own in places]).T

        keys, self.entries = zip(*(statistic.entries(tables[statistic.key]) for statistic in statistics))
        self.known_keys = [pa.array(own) for own in keys]  # in the order of the entries

        # For a few rows, a binary search is quicker than hashing. The statistics' sorted keys lie end to end.
        orders = [own.argsort() for own in keys]
        self._entry_rows = np.concatenate(orders, dtype=np.int32)
        self._keys = np.concatenate([own[order] for own, order in zip(keys, orders)])
        stops = np.cumsum([[len(own)] for own in keys], axis=0)
        self._keys_of_each = np.split(self._keys, stops[:-1, 0])
        self._before_starts = np.r_[[[0]], stops[:-1]] - 1

    @classmethod
    def of(cls, statistics: Sequence[Statistic | History], tables: LookupTables) -> list["Counters"]:
        alike = groupby(statistics, lambda own: (own.prior, own.scales) if isinstance(own, History) else None)
        return [cls(list(group), tables) for _, group in alike]

    def keys(self, codes: np.ndarray) -> np.ndarray:
        """[1 + parts, rows], zeros and then each part's channel → [statistics, rows]"""
        codes = coarsened(codes, self._steps)
        return packed(codes[places] for places in self._places)

    def encode(self, channels: Channels) -> Channels:
        """Histories with time scales need the clock's channels too."""
        codes = [part.channel_of(channels) for part in self.parts]
        rows = self._find(self.keys(np.array([np.zeros_like(codes[0]), *codes], np.int64)))
        entries = np.array([table.take(own, axis=0) for table, own in zip(self.entries, rows)])
        return self.named(self.statistics[0].codes(entries, channels.get(TIME), channels.get(CUTOFF)))

    def named(self, codes: Channels) -> Channels:
        """From the kinds of channel, each [statistics, rows], to each statistic's own."""
        keys = [statistic.key for statistic in self.statistics]
        return {f"{key}.{name}": own for name, matrix in codes.items() for key, own in zip(keys, matrix)}

    def _find(self, keys: np.ndarray) -> Sequence[np.ndarray] | np.ndarray:
        """Each key's row among its statistic's entries, or the empty row 0. No key lies below that row's."""
        if len(self._keys) <= ROWS_HASHED_PER_LOOK_UP * keys.size and keys.shape[1] > FEW_LOOK_UPS:
            return [pc.index_in(own, known).fill_null(0).to_numpy() for known, own in zip(self.known_keys, keys)]
        n_at_or_below = np.array([known.searchsorted(own, "right") for known, own in zip(self._keys_of_each, keys)])
        places = self._before_starts + n_at_or_below
        return np.where(self._keys.take(places) == keys, self._entry_rows.take(places), 0)
