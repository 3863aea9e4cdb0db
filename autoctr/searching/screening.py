"""The paired trials that give every part its chance. `study.evidence` draws the conclusions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from random import Random

from optuna.trial import FrozenTrial

from autoctr.searching.limits import Assessor, Candidate
from autoctr.searching.space import Values
from autoctr.study import evidence, trials
from autoctr.study.standing import Standing
from autoctr.study.trials import Record

BEST_STARTER = "best starter"
MIN_REPEATS = 2  # for an effect of over one standard error, as a baseline's lucky seed would sway all its pairs
MAX_REPEATS = 4  # for a gain of over one standard error that is still unclear
CLEAR_LEAD = 2  # standard errors
MIN_GROWTH = 3  # of the epochs, for which a later run repeats the first round


@dataclass(frozen=True)
class Proposal:
    """A trial that is decided without the sampler."""

    candidate: Candidate
    record: Record
    seed: int | None = None
    max_epochs: float | None = None
    max_seconds: float = math.inf


class Screening:
    """`seconds` is the training time that the first round may take, summed over the workers."""

    def __init__(self, assessor: Assessor, seed: int, seconds: float) -> None:
        self._assessor, self._space, self._seed, self._seconds = assessor, assessor.space, seed, seconds
        self._parts_on = {BEST_STARTER: self._space.parts}
        for number, baseline in enumerate(self._space.baselines, 1):
            self._parts_on[f"baseline {number}"] = self._space.parts_for(baseline)
        self._rounds: dict[str, str] = {}
        self._considered: set[tuple[str, str, str]] = set()

    def first_round(self, standing: Standing, starters_are_done: bool) -> Proposal | None:
        """Each part on the best starter, and on the space's own baselines, which suit some parts better."""
        wanted_values = {f"baseline {number}": wanted for number, wanted in enumerate(self._space.baselines, 1)}
        if starters_are_done and standing.ranked:
            wanted_values = {BEST_STARTER: self._space.values_of(standing.ranked[0])} | wanted_values
        for kind, wanted in wanted_values.items():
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
            first = found.fairest.pairs[0]
            name = trials.record(first.baseline)["baseline"]
            n_started = sum(trial.params == first.with_part.params for trial in _on_baseline(standing, name))
            if n_started == len(found.fairest.pairs) < _wanted_repeats(found):
                has_baseline = _find_baseline(standing, name, n_started) is not None
                return self._repeated(first.with_part if has_baseline else first.baseline, n_started)
        return None

    def another_comparison(self, standing: Standing) -> Proposal | None:
        proposals = chain(self._pairs_on_leader(standing), self._other_settings(standing))
        return next(filter(None, proposals), None)

    def _current_round(self, standing: Standing, kind: str) -> str:
        """The name of this run's baseline. Pairs that a shorter run cut short are run again, on a new one."""
        if kind not in self._rounds:
            for number in count(1):
                self._rounds[kind] = kind if number == 1 else f"{kind}, round {number}"
                if not self._is_outgrown(standing, self._rounds[kind], self._parts_on[kind]):
                    break
        return self._rounds[kind]

    def _is_outgrown(self, standing: Standing, name: str, parts: Sequence[str]) -> bool:
        baseline = _find_baseline(standing, name)
        was_cut = any(trials.record(trial).get("cut_by") == "epochs" for trial in _on_baseline(standing, name))
        if baseline is None or not was_cut:
            return False
        candidate = self._assessor.assess(self._space.nearest(self._space.values_of(baseline)))
        n_epochs = self._affordable_epochs(standing, candidate, parts) or math.inf
        return n_epochs >= MIN_GROWTH * _max_epochs(baseline)

    def _pairs_on_leader(self, standing: Standing) -> Iterator[Proposal | None]:
        """Tuning may have found the recipe that a part needs."""
        if not standing.eligible or not evidence.leads(standing.ranked[0], standing.eligible[0], CLEAR_LEAD):
            return
        leader = standing.ranked[0]
        if "baseline" in trials.record(leader):
            return
        name, values = f"trial {leader.number}", self._space.values_of(leader)
        baseline = _find_baseline(standing, name)
        if baseline is None:
            yield self._new_baseline(standing, name, values, trials.family(leader), self._space.parts)
            return
        for part in trials.parts(leader):
            if part in self._space.parts:
                yield self._new_pair(standing, baseline, part, self._space.settings_among(values, part))

    def _other_settings(self, standing: Standing) -> Iterator[Proposal | None]:
        for found in _best_first(standing):
            for settings in self._space.other_settings(found.part):
                yield self._new_pair(standing, found.fairest.pairs[0].baseline, found.part, settings)

    def _new_baseline(
        self, standing: Standing, name: str, wanted: Values, family: int | None, parts: Sequence[str]
    ) -> Proposal:
        choose = self._space.without(self._space.parts, self._space.nearest(wanted))
        candidate = self._assessor.cut_down(choose, Random(self._seed))
        record = Record(origin="baseline", baseline=name, repeat=0)
        if family is not None:
            record["family"] = family
        return Proposal(candidate, record, self._seed_of(record), self._affordable_epochs(standing, candidate, parts))

    def _new_pair(self, standing: Standing, baseline: FrozenTrial, part: str, settings: Values) -> Proposal | None:
        """None if it has been tried, or would break a limit even at its smallest."""
        name = trials.record(baseline)["baseline"]
        if (key := (name, part, repr(settings))) in self._considered:
            return None
        self._considered.add(key)
        values = self._space.values_of(baseline)
        candidate = self._assessor.assess(self._space.nearest(values | settings))
        if candidate.fault:
            candidate = self._assessor.assess(self._space.nearest(values | self._space.smallest_settings(part)))
        tried = (self._space.values_of(trial) for trial in _on_baseline(standing, name))
        if candidate.fault or part not in candidate.design.architecture.parts or candidate.values in tried:
            return None
        record = Record(origin="pair", baseline=name, repeat=0, part=part, family=trials.family(baseline))
        return Proposal(candidate, record, self._seed_of(record), _max_epochs(baseline))

    def _repeated(self, trial: FrozenTrial, repeat: int) -> Proposal:
        record = trials.purpose(trial) | Record(repeat=repeat)
        candidate = self._assessor.assess(self._space.nearest(self._space.values_of(trial)))
        return Proposal(candidate, record, self._seed_of(record), _max_epochs(trial))

    def _seed_of(self, record: Record) -> int:
        return Random(f"{self._seed} {record['baseline']} {record['repeat']}").randrange(2**31)

    def _affordable_epochs(self, standing: Standing, baseline: Candidate, parts: Sequence[str]) -> float | None:
        """As many as let all the pairs on this baseline end within their time. Under 1, they see fewer rows."""
        if self._seconds == math.inf:
            return None
        wanted_values = (baseline.values | self._space.default_settings(part) for part in parts)
        candidates = [baseline, *(self._assessor.assess(self._space.nearest(wanted)) for wanted in wanted_values)]
        cost = sum(candidate.cost for candidate in candidates if not candidate.fault)
        seconds_per_epoch = cost * self._assessor.n_rows * _real_per_estimated_second(standing.trials)
        share = (1 + len(parts)) / sum(1 + len(own) for own in self._parts_on.values())  # of the first round's trials
        n_epochs = share * self._seconds / seconds_per_epoch
        return min(float(f"{n_epochs:.2g}"), baseline.design.recipe.max_epochs)


def _real_per_estimated_second(known: Sequence[FrozenTrial]) -> float:
    timed = [trial for trial in known if "rows_seen" in trials.record(trial)]
    estimated = sum(trials.record(trial)["cost"] * trials.record(trial)["rows_seen"] for trial in timed)
    return sum(trial.user_attrs["seconds"] for trial in timed) / estimated if timed else 1


def _wanted_repeats(found: evidence.Evidence) -> int:
    effect, error = found.fairest.effect, found.fairest.error
    if effect > error and found.verdict != "helps":
        return MAX_REPEATS
    return MIN_REPEATS if abs(effect) > error else 1


def _best_first(standing: Standing) -> list[evidence.Evidence]:
    return sorted(standing.evidence.values(), key=lambda found: found.fairest.auc, reverse=True)


def _on_baseline(standing: Standing, name: str) -> list[FrozenTrial]:
    """A trial that the deadline cut short is left out, as another one finishes it."""
    own = (trial for trial in standing.trials if trials.record(trial).get("baseline") == name)
    return [trial for trial in own if trials.record(trial).get("cut_by") != "deadline"]


def _find_baseline(standing: Standing, name: str, repeat: int = 0) -> FrozenTrial | None:
    for trial in _on_baseline(standing, name):
        record = trials.record(trial)
        if "part" not in record and record["repeat"] == repeat:
            return trial
    return None


def _max_epochs(trial: FrozenTrial) -> float:
    return trials.record(trial)["member"]["recipe"]["max_epochs"]
