"""Choosing, from training rows alone, the column combinations whose statistics say most about the label.

It is forward selection for a logistic regression on leave-one-out statistics, judged by the score test.
"""

import heapq
import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa

from autoctr.data.encode.channels import Channels
from autoctr.data.encode.regression import Regression
from autoctr.data.encode.statistics import Folds, KeyPart

SAMPLE_ROWS = 200_000
MAX_PARTS = 14  # whose 91 pairs are all tried
MAX_ORDER = 3  # as many parts as fit in a key
REPEATED = 10  # rows with one value, from which its statistics say something
MIN_GAIN = 12  # chi-squared with 2 degrees of freedom: chance gives this once in 400 tries

Members = tuple[int, ...]


@dataclass(frozen=True)
class Combination:
    parts: tuple[KeyPart, ...]
    is_weak: bool  # it adds no more than chance to the regression, though a network may gain from many such


def choose(
    parts: list[KeyPart], second_readings: list[KeyPart], channels: Channels, folds: Folds, limit: int
) -> list[Combination]:
    """Up to `limit` combinations, best first. A larger limit only adds to the end.

    The `second_readings` of columns take part in pairs, as far as there is room. As third members they measured worse.
    """
    if len(parts) < 2 or not limit:
        return []
    sample = slice(min(len(folds.labels), SAMPLE_ROWS))
    fit = Regression(folds.labels[sample], None if folds.impressions is None else folds.impressions[sample])
    codes = [part.codes(channels, sample) for part in parts]
    shortlist = _shortlist(codes, fit, MAX_PARTS)
    third_members = list(shortlist)
    if second_readings and (room := MAX_PARTS - len(shortlist)):
        more_codes = [part.codes(channels, sample) for part in second_readings]
        shortlist += [len(parts) + index for index in _shortlist(more_codes, fit, room)]
        parts = parts + second_readings
        codes = codes + more_codes
    for index in shortlist:
        fit.add(fit.leave_one_out(codes[index]))

    candidates = _Candidates(parts, codes, fit)
    for pair in combinations(shortlist, 2):
        candidates.offer(pair)
    # On large data, weak ones would cost more time than they are worth.
    allows_weak = len(folds.labels) <= SAMPLE_ROWS
    chosen: list[Combination] = []
    for is_weak in (False, True) if allows_weak else (False,):
        min_gain = -math.inf if is_weak else MIN_GAIN
        while len(chosen) < limit and (members := candidates.take_best(min_gain)):
            chosen.append(Combination(tuple(parts[index] for index in members), is_weak))
            if len(members) < MAX_ORDER:
                for index in third_members:
                    candidates.offer(tuple(sorted({*members, index})))
    return chosen


class _Candidates:
    """Combinations, by the gain that each had when it was last looked at. A member is a place among the parts."""

    def __init__(self, parts: list[KeyPart], codes: list[np.ndarray], fit: Regression) -> None:
        self._parts = parts
        self._codes = codes
        self._n_values = [int(own.max()) + 1 for own in codes]
        self._fit = fit
        self._offered: set[Members] = set()
        self._queue: list[tuple[float, Members]] = []  # a heap, so the gains are negated

    def offer(self, members: Members) -> None:
        reads_each_once = len({self._parts[index].name for index in members}) == len(members)
        if reads_each_once and members not in self._offered:
            self._offered.add(members)
            heapq.heappush(self._queue, (-self._fit.gain(self._features(members)), members))

    def take_best(self, min_gain: float) -> Members | None:
        """It joins the fit. Gains mostly fall as the fit improves, so only the front of the queue needs a fresh one."""
        while self._best_gain > min_gain:
            _, members = heapq.heappop(self._queue)
            features = self._features(members)
            gain = self._fit.gain(features)
            if gain > min_gain and gain >= self._best_gain:
                self._fit.add(features)
                return members
            heapq.heappush(self._queue, (-gain, members))
        return None

    @property
    def _best_gain(self) -> float:
        return -self._queue[0][0] if self._queue else -math.inf

    def _features(self, members: Members) -> np.ndarray:
        first, *others = members
        keys = self._codes[first]
        for index in others:
            keys = keys * self._n_values[index] + self._codes[index]
        if math.prod(self._n_values[index] for index in members) > len(keys):  # too many to count as they are
            keys = pa.array(keys).dictionary_encode().indices.to_numpy().astype(np.intp)
        return self._fit.leave_one_out(keys)


def _shortlist(codes: list[np.ndarray], fit: Regression, length: int) -> list[int]:
    """The most telling columns, and those with the most repeated values: a user id may say nothing by itself."""
    by_gain = np.argsort([-fit.gain(fit.leave_one_out(column)) for column in codes], kind="stable")
    by_variety = np.argsort([-(np.bincount(column) >= REPEATED).sum() for column in codes], kind="stable")
    in_turns = dict.fromkeys(np.stack([by_gain, by_variety], axis=1).ravel().tolist())
    return sorted(list(in_turns)[:length])
