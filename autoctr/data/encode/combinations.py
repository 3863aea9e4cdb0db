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
from autoctr.data.encode.statistics import Folds, Part

SAMPLE_ROWS = 200_000
MAX_PARTS = 14
MAX_ORDER = 3
MIN_GAIN = 12  # chi-squared with 2 degrees of freedom: chance gives this once in 400 tries


@dataclass(frozen=True)
class Combination:
    parts: tuple[Part, ...]
    is_weak: bool  # it adds no more than chance to the regression, though a network may gain from many such


def choose(
    parts: list[Part], second_readings: list[Part], channels: Channels, folds: Folds, limit: int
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
        parts, codes = parts + second_readings, codes + more_codes
    for index in shortlist:
        fit.add(fit.leave_one_out(codes[index]))

    sizes = [int(column.max()) + 1 for column in codes]

    def keys(members: tuple[int, ...]) -> np.ndarray:
        packed = codes[members[0]]
        for index in members[1:]:
            packed = packed * sizes[index] + codes[index]
        if math.prod(sizes[index] for index in members) <= len(packed):  # few enough to count without renumbering
            return packed
        return pa.array(packed).dictionary_encode().indices.to_numpy().astype(np.intp)

    def gain_of(members: tuple[int, ...]) -> float:
        return fit.gain(fit.leave_one_out(keys(members)))

    def reads_each_once(members: tuple[int, ...]) -> bool:
        return len({parts[index].name for index in members}) == len(members)

    tried: set[tuple[int, ...]] = set(filter(reads_each_once, combinations(shortlist, 2)))
    queue = sorted((-gain_of(members), members) for members in tried)
    chosen: list[Combination] = []
    min_gain: float = MIN_GAIN
    while queue and len(chosen) < limit:
        if -queue[0][0] <= min_gain:
            if len(folds.labels) > SAMPLE_ROWS:  # on large data, weak ones would cost more time than they are worth
                break
            min_gain = -math.inf
        # Gains mostly fall as the fit improves, so only the front of the queue needs a fresh one.
        members = heapq.heappop(queue)[1]
        gain = fit.gain(features := fit.leave_one_out(keys(members)))
        if gain <= min_gain or (queue and gain < -queue[0][0]):
            heapq.heappush(queue, (-gain, members))
            continue
        chosen.append(Combination(tuple(parts[index] for index in members), is_weak=min_gain < MIN_GAIN))
        fit.add(features)
        for index in third_members if len(members) < MAX_ORDER else ():
            if (larger := tuple(sorted({*members, index}))) not in tried and reads_each_once(larger):
                tried.add(larger)
                heapq.heappush(queue, (-gain_of(larger), larger))
    return chosen


def _shortlist(codes: list[np.ndarray], fit: "Regression", length: int) -> list[int]:
    """The most telling columns, and those with the most repeated values: a user id may say nothing by itself."""
    by_gain = np.argsort([-fit.gain(fit.leave_one_out(column)) for column in codes], kind="stable")
    by_variety = np.argsort([-(np.bincount(column) >= 10).sum() for column in codes], kind="stable")
    in_turns = dict.fromkeys(np.stack([by_gain, by_variety], axis=1).ravel().tolist())
    return sorted(list(in_turns)[:length])


class Regression:
    """A logistic regression that grows by one group of features at a time."""

    def __init__(self, labels: np.ndarray, impressions: np.ndarray | None) -> None:
        self.labels = labels.astype(np.float32)
        self.weights = np.float32(1) if impressions is None else impressions
        prior = np.clip(np.average(self.labels, weights=impressions), 1e-6, 1 - 1e-6)
        self.start_at(np.full(len(labels), np.log(prior / (1 - prior)), np.float32))

    def gain(self, features: np.ndarray) -> float:
        """The score test's chi-squared for adding these [features, rows]."""
        return float(self._newton_step(features) @ (features @ self.residuals))

    def add(self, features: np.ndarray) -> None:
        for _ in range(2):
            self.start_at(self.logits + (self._newton_step(features) @ features).clip(-2, 2))

    def start_at(self, logits: np.ndarray) -> None:
        self.logits = logits.clip(-12, 12)
        predicted = 1 / (1 + np.exp(-self.logits))
        self.residuals = self.weights * (self.labels - predicted)
        self.curvatures = self.weights * predicted * (1 - predicted)

    def leave_one_out(self, keys: np.ndarray) -> np.ndarray:
        """For each row: what the other rows with its key suggest, how many they are, and a constant."""
        pull, mass = (np.bincount(keys, w).astype(np.float32).take(keys) - w for w in (self.residuals, self.curvatures))
        suggestion = pull / (mass + 1)
        # In a common key, leaving a row out mirrors its own label: a negative slope is that leak, not signal.
        suggestion *= suggestion @ self.residuals > 0
        counts = np.log(np.bincount(keys).clip(1).astype(np.float32)).take(keys)
        return np.stack([suggestion, counts, np.ones_like(counts)])

    def _newton_step(self, features: np.ndarray) -> np.ndarray:
        hessian = (features * self.curvatures) @ features.T + np.eye(len(features))
        return np.linalg.solve(hessian, features @ self.residuals).astype(np.float32)
