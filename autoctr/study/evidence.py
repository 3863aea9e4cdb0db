"""What paired trials show about each part of the network.

A pair is a baseline with no optional part, and the same design with one. Both have the same seed, and so the same
batches, and are scored on the same validation rows.
"""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict

from optuna.trial import FrozenTrial, TrialState

from autoctr.metrics import PairableAuc, paired_error
from autoctr.study import trials

Verdict = Literal["helps", "hurts", "no difference", "untested"]

ERROR_RATE = 0.05  # of a part's interval, shared among all the ways in which the part was tried


class Effect(TypedDict):
    """The change in validation AUC. An untested part has no figures."""

    effect: float | None
    interval: list[float] | None
    verdict: Verdict


class ComparisonSummary(Effect):
    baseline: str
    settings: dict[str, Any]
    auc: float
    cut_short: bool
    pairs: list[list[int]]  # the trial with the part, and its baseline


class PartSummary(Effect):
    """A part's entry under `evidence` in `search --json`."""

    comparisons: list[ComparisonSummary]  # the deciding one first


@dataclass(frozen=True)
class Pair:
    with_part: FrozenTrial
    baseline: FrozenTrial

    @property
    def gain(self) -> float:
        return trials.auc(self.with_part) - trials.auc(self.baseline)

    @property
    def aucs(self) -> tuple[PairableAuc, PairableAuc]:
        return trials.pairable_auc(self.with_part), trials.pairable_auc(self.baseline)


@dataclass(frozen=True)
class Comparison:
    """One part with one choice of settings on one baseline. Its pairs differ in their seeds."""

    baseline: str  # its name
    pairs: Sequence[Pair]

    @property
    def trial(self) -> FrozenTrial:
        return self.pairs[0].with_part

    @property
    def auc(self) -> float:
        return statistics.fmean(trials.auc(pair.with_part) for pair in self.pairs)

    @property
    def effect(self) -> float:
        return statistics.fmean(pair.gain for pair in self.pairs)

    @cached_property
    def error(self) -> float:
        """The effect's standard error, from the choice of validation rows and, given several, of seeds."""
        from_rows = paired_error([pair.aucs for pair in self.pairs])
        if len(self.pairs) == 1:
            return from_rows
        from_seeds = statistics.stdev(pair.gain for pair in self.pairs) / math.sqrt(len(self.pairs))
        return math.hypot(from_rows, from_seeds)


@dataclass(frozen=True)
class Evidence:
    part: str
    comparisons: Sequence[Comparison] = ()

    @cached_property
    def fairest(self) -> Comparison:
        """The comparison whose baseline and settings suit the part best. It decides the verdict."""
        return max(self.comparisons, key=lambda comparison: comparison.auc)

    @property
    def verdict(self) -> Verdict:
        return self.verdict_of(self.fairest) if self.comparisons else "untested"

    @property
    def helps_somewhere(self) -> bool:
        return any(self.verdict_of(comparison) == "helps" for comparison in self.comparisons)

    def interval_of(self, comparison: Comparison) -> tuple[float, float]:
        """Bonferroni's: the best of many tries is partly luck."""
        n_errors = statistics.NormalDist().inv_cdf(1 - ERROR_RATE / 2 / len(self.comparisons))
        margin = n_errors * comparison.error
        return max(comparison.effect - margin, -1), min(comparison.effect + margin, 1)

    def verdict_of(self, comparison: Comparison) -> Verdict:
        low, high = self.interval_of(comparison)
        if low > 0:
            return "helps"
        return "hurts" if high < 0 else "no difference"

    def summary(self) -> PartSummary:
        if not self.comparisons:
            return {"effect": None, "interval": None, "verdict": self.verdict, "comparisons": []}
        by_auc = sorted(self.comparisons, key=lambda comparison: comparison.auc, reverse=True)
        described = [self._describe(comparison) for comparison in by_auc]
        deciding = described[0]
        return PartSummary(
            effect=deciding["effect"], interval=deciding["interval"], verdict=deciding["verdict"], comparisons=described
        )

    def _describe(self, comparison: Comparison) -> ComparisonSummary:
        return {
            "baseline": comparison.baseline,
            "settings": trials.parts(comparison.trial)[self.part],
            "auc": comparison.auc,
            "effect": comparison.effect,
            "interval": list(self.interval_of(comparison)),
            "verdict": self.verdict_of(comparison),
            "cut_short": any(trials.record(pair.with_part).cut_by for pair in comparison.pairs),
            "pairs": [[pair.with_part.number, pair.baseline.number] for pair in comparison.pairs],
        }


def weigh(known: Iterable[FrozenTrial], parts: Iterable[str] = ()) -> dict[str, Evidence]:
    """The evidence on `parts`, and on any other part that has a pair."""
    comparisons: dict[str, list[Comparison]] = {part: [] for part in parts}
    for setup, pairs in _pairs_by_setup(known).items():
        comparisons.setdefault(setup.part, []).append(Comparison(setup.baseline, pairs))
    return {part: Evidence(part, own) for part, own in comparisons.items()}


def leads(trial: FrozenTrial, other: FrozenTrial, n_errors: float) -> bool:
    """Whether `trial` is ahead of `other` by more than this many paired standard errors."""
    pair = Pair(trial, other)
    return pair.gain > 0 and pair.gain > n_errors * paired_error([pair.aucs])


class _Setup(NamedTuple):
    """What the pairs of one comparison have in common."""

    part: str
    settings: str  # as JSON
    baseline: str


def _pairs_by_setup(known: Iterable[FrozenTrial]) -> dict[_Setup, list[Pair]]:
    comparable = [(trial, trials.record(trial)) for trial in known if _is_comparable(trial)]
    baselines = {(record.baseline, record.repeat): trial for trial, record in comparable if not record.part}
    pairs = defaultdict(list)
    for trial, record in comparable:
        twin = baselines.get((record.baseline, record.repeat))
        if record.part and record.baseline and twin:
            settings = json.dumps(record.parts[record.part], sort_keys=True)
            pairs[_Setup(record.part, settings, record.baseline)].append(Pair(trial, twin))
    return pairs


def _is_comparable(trial: FrozenTrial) -> bool:
    """A trial that the deadline cut short has not had the steps of its twin."""
    record = trials.record(trial)
    return record.baseline is not None and trial.state == TrialState.COMPLETE and record.cut_by != "deadline"
