"""In a timed log, the statistics of a value or a combination come from its past, and can be brought up to date."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa

from autoctr.data.encode import ledger
from autoctr.data.encode.channels import UNSEEN, Channels
from autoctr.data.encode.clock import Timeline
from autoctr.data.encode.ledger import FIRST, LAST, NO_KEY, Ledger
from autoctr.data.encode.statistics import KEY_BITS, MAX_COUNT_CODE, Keyed, count_and_rate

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

    def entries(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The keys and their summaries. The empty entry of NO_KEY comes first."""
        return table["key"].to_numpy(), ledger.summaries_in(table)

    def replay(self, channels: Channels, timeline: Timeline, past: Ledger) -> Channels:
        """The channels of labelled rows, which are added to `past` period by period."""
        events = timeline.events

        def keys_of(block: slice) -> np.ndarray:
            return self.keys({part.channel: channels[part.channel][timeline.rows[block]] for part in self.parts})

        replayed: Channels = {}
        for block, summaries in past.replay(keys_of, events):
            for name, codes in self.codes(summaries, events.times[block], events.cutoffs[block]).items():
                if name not in replayed:
                    replayed[name] = np.empty(len(events), codes.dtype)
                replayed[name][timeline.rows[block]] = codes
        return {f"{self.key}.{name}": codes for name, codes in replayed.items()}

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
        keys = np.zeros_like(old_keys)
        is_kept = np.ones(len(old_keys), bool)
        for place, part in enumerate(reversed(self.parts)):
            codes = (old_keys >> (place * KEY_BITS)) % (1 << KEY_BITS)
            if part.channel in new_ids:
                codes = new_ids[part.channel][codes]
                is_kept &= codes != UNSEEN
            keys |= codes << (place * KEY_BITS)
        return table.set_column(0, "key", pa.array(np.r_[NO_KEY, keys])).filter(np.r_[True, is_kept])

    def codes(self, entries: np.ndarray, times: np.ndarray | None, cutoffs: np.ndarray | None) -> Channels:
        """From summaries [..., rows, summary]. All is in float64, so that ONNX Runtime rounds to the same codes."""
        count, rate = count_and_rate(entries[..., ledger.NEGATIVES], entries[..., ledger.POSITIVES], self.prior)
        codes = {"count": count, "rate": rate}
        if not self.scales:
            return codes
        assert times is not None and cutoffs is not None
        is_new = entries[..., LAST] == -np.inf
        first, last = (np.where(is_new, cutoffs, entries[..., place]) for place in (FIRST, LAST))
        sums = ledger.faded(entries, np.where(is_new, 0, cutoffs) - entries[..., LAST], self.scales)
        counts, rates = count_and_rate(*sums, self.prior)
        for index in range(len(self.scales)):
            codes |= {f"count{index}": counts[..., index], f"rate{index}": rates[..., index]}
        return codes | {"first": self._age_codes(times - first), "last": self._age_codes(times - last)}

    def _age_codes(self, ages: np.ndarray) -> np.ndarray:
        steps = np.clip(ages, 0, MAX_AGE * self.scales[-1]) * (AGE_STEPS / self.scales[0])
        return np.minimum(np.rint(AGE_UNIT * np.log2(1 + steps)), MAX_COUNT_CODE).astype(np.uint8)
