"""The paired trials that give every part its chance. `study.evidence` draws the conclusions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from optuna.trial import FrozenTrial

from autoctr.config import rounded
from autoctr.searching import seeds
from autoctr.searching.keys import Values
from autoctr.searching.limits import Assessor, Candidate
from autoctr.study import evidence, trials
from autoctr.study.record import Purpose
from autoctr.study.standing import Standing

BEST_STARTER = "best starter"
MIN_REPEATS = 2  # for an effect of over one standard error, as a baseline's lucky seed would sway all its pairs
MAX_REPEATS = 4  # for a gain of over one standard error that is still unclear
CLEAR_LEAD = 2  # standard errors
MIN_GROWTH = 3  # of the epochs, for which a later run repeats the first round
EPOCH_DIGITS = 2  # an estimate of time is no better


@dataclass(frozen=True)
class Proposal:
    """A trial that is decided without the sampler."""

    candidate: Candidate
    purpose: Purpose
    seed: int | None = None
    max_epochs: float | None = None
    max_seconds: float = math.inf


class Screening:
    """`seconds` is the training time that the first round may take, summed over the workers."""

    def __init__(self, assessor: Assessor, seed: int, seconds: float) -> None:
        self._assessor = assessor
        self._space = assessor.space
        self._seed = seed
        self._seconds = seconds
        self._parts_on = {BEST_STARTER: self._space.parts}
        for number, baseline in enumerate(self._space.baselines, 1):
            self._parts_on[f"baseline {number}"] = self._space.parts_for(baseline)
        self._rounds: dict[str, str] = {}  # for each kind of baseline, its name in this run
        self._considered: set[tuple[str | None, str, str]] = set()  # a baseline's name, a part and its settings

    def first_round(self, standing: Standing, starters_are_done: bool) -> Proposal | None:
        """Each part on the best starter, and on the space's own baselines, which suit some parts better."""
        wanted_by_kind = {}
        if starters_are_done and standing.ranked:
            wanted_by_kind[BEST_STARTER] = self._space.values_of(standing.ranked[0])
        for number, wanted in enumerate(self._space.baselines, 1):
            wanted_by_kind[f"baseline {number}"] = wanted

        for kind, wanted in wanted_by_kind.items():
            parts = self._parts_on[kind]
            if not parts:
                continue
            name = self._current_round(standing, kind)
            baseline = _find_baseline(standing, name)
            if baseline is None:
                family = trials.family(standing.ranked[0]) if kind == BEST_STARTER else None
                return self._new_baseline(standing, name, wanted, family, parts)
            for part in parts:
                if proposal := self._new_pair(standing, baseline, part, self._space.default_settings(part)):
                    return proposal
        return None

    def another_seed(self, standing: Standing) -> Proposal | None:
        """For a comparison whose verdict it may change. The baseline goes first, unless another part has had it run."""
        for found in _best_first(standing):
            comparison = found.fairest
            first = comparison.pairs[0]
            on_baseline = _on_baseline(standing, comparison.baseline)
            n_started = sum(trial.params == first.with_part.params for trial in on_baseline)
            are_all_done = n_started == len(comparison.pairs)
            if are_all_done and n_started < _wanted_repeats(found):
                has_baseline = _find_baseline(standing, comparison.baseline, repeat=n_started) is not None
                return self._repeated(first.with_part if has_baseline else first.baseline, repeat=n_started)
        return None

    def another_comparison(self, standing: Standing) -> Proposal | None:
        return self._pair_on_leader(standing) or self._pair_with_other_settings(standing)

    def _current_round(self, standing: Standing, kind: str) -> str:
        """The name of this run's baseline. Pairs that a shorter run cut short are run again, on a new one."""
        if kind not in self._rounds:
            name = kind
            n_rounds = 1
            while self._is_outgrown(standing, name, self._parts_on[kind]):
                n_rounds += 1
                name = f"{kind}, round {n_rounds}"
            self._rounds[kind] = name
        return self._rounds[kind]

    def _is_outgrown(self, standing: Standing, name: str, parts: Sequence[str]) -> bool:
        baseline = _find_baseline(standing, name)
        was_cut = any(trials.record(trial).cut_by == "epochs" for trial in _on_baseline(standing, name))
        if baseline is None or not was_cut:
            return False
        candidate = self._assessor.nearest(self._space.values_of(baseline))
        n_epochs = self._affordable_epochs(standing, candidate, parts) or math.inf
        return n_epochs >= MIN_GROWTH * trials.record(baseline).max_epochs

    def _pair_on_leader(self, standing: Standing) -> Proposal | None:
        """For a clear leader with a part that has not helped so far: tuning may have found the recipe that it needs."""
        if not standing.eligible:
            return None
        leader = standing.ranked[0]
        if trials.record(leader).baseline or not evidence.leads(leader, standing.eligible[0], CLEAR_LEAD):
            return None
        name = f"trial {leader.number}"
        values = self._space.values_of(leader)
        baseline = _find_baseline(standing, name)
        if baseline is None:
            return self._new_baseline(standing, name, values, trials.family(leader), self._space.parts)
        searched_parts = [part for part in trials.parts(leader) if part in self._space.parts]
        for part in searched_parts:
            if proposal := self._new_pair(standing, baseline, part, self._space.settings_among(values, part)):
                return proposal
        return None

    def _pair_with_other_settings(self, standing: Standing) -> Proposal | None:
        for found in _best_first(standing):
            baseline = found.fairest.pairs[0].baseline
            for settings in self._space.other_settings(found.part):
                if proposal := self._new_pair(standing, baseline, found.part, settings):
                    return proposal
        return None

    def _new_baseline(
        self, standing: Standing, name: str, wanted: Values, family: int | None, parts: Sequence[str]
    ) -> Proposal:
        choose = self._space.without(self._space.parts, self._space.nearest(wanted))
        candidate = self._assessor.cut_down(choose, Random(self._seed))
        purpose = Purpose(origin="baseline", baseline=name, family=family)
        return self._proposal(candidate, purpose, self._affordable_epochs(standing, candidate, parts))

    def _new_pair(self, standing: Standing, baseline: FrozenTrial, part: str, settings: Values) -> Proposal | None:
        """None if it has been tried, or would break a limit even at its smallest."""
        record = trials.record(baseline)
        key = (record.baseline, part, repr(settings))
        if key in self._considered:
            return None
        self._considered.add(key)

        values = self._space.values_of(baseline)
        candidate = self._assessor.nearest(values | settings)
        if candidate.fault:
            candidate = self._assessor.nearest(values | self._space.smallest_settings(part))
        if candidate.fault or part not in candidate.design.architecture.parts:
            return None
        if any(self._space.values_of(trial) == candidate.values for trial in _on_baseline(standing, record.baseline)):
            return None
        purpose = Purpose(origin="pair", baseline=record.baseline, part=part, family=trials.family(baseline))
        return self._proposal(candidate, purpose, record.max_epochs)

    def _repeated(self, trial: FrozenTrial, repeat: int) -> Proposal:
        candidate = self._assessor.nearest(self._space.values_of(trial))
        purpose = trials.purpose(trial).replace(repeat=repeat)
        return self._proposal(candidate, purpose, trials.record(trial).max_epochs)

    def _proposal(self, candidate: Candidate, purpose: Purpose, max_epochs: float | None) -> Proposal:
        """Both trials of a pair get the same seed."""
        return Proposal(candidate, purpose, seeds.derived(self._seed, purpose.baseline, purpose.repeat), max_epochs)

    def _affordable_epochs(self, standing: Standing, baseline: Candidate, parts: Sequence[str]) -> float | None:
        """As many as let all the pairs on this baseline end within their time. Under 1, they see fewer rows."""
        if self._seconds == math.inf:
            return None
        with_parts = [self._assessor.nearest(baseline.values | self._space.default_settings(part)) for part in parts]
        candidates = [baseline, *with_parts]
        cost = sum(candidate.cost for candidate in candidates if not candidate.fault)
        seconds_per_epoch = cost * self._assessor.n_rows * _real_per_estimated_second(standing.trials)

        n_in_first_round = sum(1 + len(own) for own in self._parts_on.values())
        own_seconds = len(candidates) / n_in_first_round * self._seconds
        return min(rounded(own_seconds / seconds_per_epoch, EPOCH_DIGITS), baseline.design.recipe.max_epochs)


def _real_per_estimated_second(known: Sequence[FrozenTrial]) -> float:
    real = 0.0
    estimated = 0.0
    for trial in known:
        record = trials.record(trial)
        if record.rows_seen:
            real += trials.seconds(trial)
            estimated += record.cost * record.rows_seen
    return real / estimated if estimated else 1


def _wanted_repeats(found: evidence.Evidence) -> int:
    comparison = found.fairest
    if comparison.effect > comparison.error and found.verdict != "helps":
        return MAX_REPEATS
    return MIN_REPEATS if abs(comparison.effect) > comparison.error else 1


def _best_first(standing: Standing) -> list[evidence.Evidence]:
    return sorted(standing.evidence.values(), key=lambda found: found.fairest.auc, reverse=True)


def _on_baseline(standing: Standing, name: str | None) -> list[FrozenTrial]:
    """A trial that the deadline cut short is left out, as another one finishes it."""
    own = (trial for trial in standing.trials if trials.record(trial).baseline == name)
    return [trial for trial in own if trials.record(trial).cut_by != "deadline"]


def _find_baseline(standing: Standing, name: str, repeat: int = 0) -> FrozenTrial | None:
    for trial in _on_baseline(standing, name):
        record = trials.record(trial)
        if record.part is None and record.repeat == repeat:
            return trial
    return None
