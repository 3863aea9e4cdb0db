"""In a timed log, the statistics of a value or a combination come from its past, and can be brought up to date."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa

from autoctr.data.encode import ledger
from autoctr.data.encode.channels import UNSEEN, Channels
from autoctr.data.encode.clock import CUTOFF, TIME, Timeline
from autoctr.data.encode.ledger import FIRST, LAST, NO_KEY, Ledger
from autoctr.data.encode.statistics import KEY_BITS, Keyed, count_and_rate
from autoctr.data.encode.tables import Tables

N_SCALES = 4
AGE_UNIT = 8  # a doubling in an age's channel
AGE_STEPS = 8  # the shortest scale is so many of an age's smallest steps
MAX_AGE = 2  # times the longest scale, which makes it the training rows' span. No training row had an older key.


class History(Keyed):
    """`count` and `rate` as in `Statistic`, over all rows before the cutoff.

    With `scales`, also `count0`, `rate0`, … of the fading sums at the cutoff, and `first` and `last`:
    8·log2(1 + age) of the key's first and last row, or of the cutoff if it has none.
    """

    kind: Literal["history"] = "history"
    prior: float  # the training rows' click rate
    scales: tuple[float, ...] = ()  # in the event time's unit

    def encode(self, channels: Channels, tables: Tables) -> Channels:
        rows = tables.find(self.key, pa.array(self.keys(channels))).clip(0)
        summaries = ledger.summaries_in(tables[self.key])[rows]
        return self._channels(summaries, channels.get(TIME), channels.get(CUTOFF))

    def replay(self, channels: Channels, timeline: Timeline, past: Ledger) -> Channels:
        """The channels of labelled rows, which are added to `past` period by period."""
        events = timeline.events

        def keys_of(block: slice) -> np.ndarray:
            return self.keys({part.channel: channels[part.channel][timeline.rows[block]] for part in self.parts})

        replayed: Channels = {}
        for block, summaries in past.replay(keys_of, events):
            for name, codes in self._channels(summaries, events.times[block], events.cutoffs[block]).items():
                if name not in replayed:
                    replayed[name] = np.empty(len(events), codes.dtype)
                replayed[name][timeline.rows[block]] = codes
        return replayed

    def keys(self, channels: Channels) -> np.ndarray:
        """Unseen ids have no past in common."""
        keys = super().keys(channels)
        for part in self.parts:
            if part.is_id:
                keys[part.codes(channels) == UNSEEN] = NO_KEY
        return keys

    def renumbered(self, table: pa.Table, new_ids: Mapping[str, np.ndarray]) -> pa.Table:
        """The table after some channels' ids have changed. A key is dropped if one of its ids is now unseen."""
        old_keys = table["key"].to_numpy()[1:]
        keys, is_kept = np.zeros_like(old_keys), np.ones(len(old_keys), bool)
        for place, part in enumerate(reversed(self.parts)):
            codes = (old_keys >> (place * KEY_BITS)) % (1 << KEY_BITS)
            if part.channel in new_ids:
                codes = new_ids[part.channel][codes]
                is_kept &= codes != UNSEEN
            keys |= codes << (place * KEY_BITS)
        return table.set_column(0, "key", pa.array(np.r_[NO_KEY, keys])).filter(np.r_[True, is_kept])

    def _channels(self, summaries: np.ndarray, times: np.ndarray | None, cutoffs: np.ndarray | None) -> Channels:
        codes = dict(zip(("count", "rate"), count_and_rate(summaries[:, ledger.SUMS][:, :2], self.prior)))
        if self.scales:
            assert times is not None and cutoffs is not None
            is_new = np.isinf(summaries[:, LAST])
            sums = ledger.faded(summaries, np.where(is_new, 0, cutoffs), self.scales)
            for index in range(len(self.scales)):
                codes[f"count{index}"], codes[f"rate{index}"] = count_and_rate(
                    sums[:, 2 * index : 2 * index + 2], self.prior
                )
            for name, column in (("first", FIRST), ("last", LAST)):
                codes[name] = self._age_codes(times - np.where(is_new, cutoffs, summaries[:, column]))
        return {f"{self.key}.{name}": own for name, own in codes.items()}

    def _age_codes(self, ages: np.ndarray) -> np.ndarray:
        steps = ages.clip(0, MAX_AGE * self.scales[-1]) * (AGE_STEPS / self.scales[0])
        return np.rint(AGE_UNIT * np.log2(1 + steps.astype(np.float32))).clip(max=255).astype(np.uint8)
