"""Choosing, from training rows alone, the ids and pairs whose recent past says most about the label.

As for combinations, it is forward selection for a logistic regression. Here the features are the histories themselves.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from autoctr.config import rounded
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.clock import STRAY_SHARE, Timeline
from autoctr.data.encode.history import N_SCALES, History
from autoctr.data.encode.ledger import Ledger
from autoctr.data.encode.regression import Regression, click_rate
from autoctr.data.encode.statistics import COUNT_UNIT, RATE_UNIT, KeyPart

SAMPLE_ROWS = 200_000  # the latest, as a random sample would thin out every key's past
MAX_IDS, MAX_PAIRS = 4, 4
MAX_CANDIDATE_IDS, MAX_PARTNERS = 12, 12
N_PAIRED_IDS = 2
MIN_GAIN = 26  # chi-squared with 12 degrees of freedom: chance gives this once in 100 tries
SHORTEST_SCALE = 1 / 200  # of the training rows' span: an hour in a log of eight days
SHORTEST_REFRESH_SHARE = 1 / 4  # the last minutes before a refresh tell which items are on the rise
LONGEST_SCALE = 1 / 2
SCALE_DIGITS = 3


def time_scales(times: np.ndarray, refresh: int | None) -> tuple[float, ...]:
    """Evenly spaced in their logarithms. There are none if all rows have one time."""
    first, last = np.quantile(times, [STRAY_SHARE, 1])  # a stray date in 1970 must not stretch them
    if first == last:
        return ()
    shortest = min(SHORTEST_SCALE * (last - first), SHORTEST_REFRESH_SHARE * (refresh or np.inf))
    scales = np.geomspace(shortest, LONGEST_SCALE * (last - first), N_SCALES)
    return tuple(rounded(scale, SCALE_DIGITS) for scale in scales)


def choose(
    ids: Sequence[KeyPart], others: Sequence[KeyPart], channels: Channels, timeline: Timeline, scales: tuple[float, ...]
) -> list[tuple[KeyPart, ...]]:
    """Some of the `ids`, and some pairs of one of those with another id or one of the `others`."""
    events = timeline.events[-SAMPLE_ROWS:]
    rows = timeline.rows[-SAMPLE_ROWS:]
    sample = {part.channel: channels[part.channel][rows] for part in (*ids, *others)}
    in_order = Timeline(events, np.arange(len(rows)))
    fit = Regression(events.labels, events.impressions)
    prior = float(click_rate(events.labels, events.impressions))

    # What a network learns from the plain columns must not be credited to a history.
    partners = sorted(others, key=lambda part: fit.gain(fit.leave_one_out(part.codes(sample))), reverse=True)
    partners = partners[:MAX_PARTNERS]
    for part in partners:
        fit.add(fit.leave_one_out(part.codes(sample)))

    def features(parts: tuple[KeyPart, ...]) -> np.ndarray:
        history = History(key="h0", parts=parts, prior=prior, scales=scales)
        own = as_features(history.replay(sample, in_order, Ledger(scales)))
        return own - own.mean(1, keepdims=True)

    def best(candidates: Sequence[tuple[KeyPart, ...]], limit: int) -> list[tuple[KeyPart, ...]]:
        known = [features(parts) for parts in candidates]
        return [candidates[index] for index in _forward_selection(known, fit, limit)]

    by_variety = sorted(ids, key=lambda part: len(np.unique(part.codes(sample))), reverse=True)
    singles = best([(part,) for part in by_variety[:MAX_CANDIDATE_IDS]], MAX_IDS)
    # A user's own past may say nothing, though that of the user with a topic says much.
    paired = list(dict.fromkeys([*(part for (part,) in singles[:1]), *by_variety]))[:N_PAIRED_IDS]
    seconds = list(dict.fromkeys([*paired, *(part for (part,) in singles), *partners]))
    pairs = [(one, other) for index, one in enumerate(paired) for other in seconds[index + 1 :]]
    return [*singles, *best([pair for pair in pairs if pair[0].column != pair[1].column], MAX_PAIRS)]


def as_features(channels: Channels) -> np.ndarray:
    """Histories' channels as [features, rows], in logits and doublings."""
    units = [RATE_UNIT if "rate" in name else COUNT_UNIT for name in channels]
    return np.stack([codes / np.float32(unit) for codes, unit in zip(channels.values(), units)])


def _forward_selection(candidates: Sequence[np.ndarray], fit: Regression, limit: int) -> list[int]:
    queue = sorted((-fit.gain(features), index) for index, features in enumerate(candidates))
    chosen: list[int] = []
    while queue and len(chosen) < limit and -queue[0][0] > MIN_GAIN:
        _, index = heapq.heappop(queue)
        gain = fit.gain(candidates[index])
        if gain <= MIN_GAIN or (queue and gain < -queue[0][0]):
            heapq.heappush(queue, (-gain, index))
        else:
            chosen.append(index)
            fit.add(candidates[index])
    return chosen
