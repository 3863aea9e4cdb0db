"""The Optuna sampler: a leading trial with a few of its settings changed, to values that TPE suggests."""

import math
import statistics
from collections.abc import Sequence
from random import Random
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from autoctr.searching import seeds
from autoctr.searching.keys import Values, parameter_name
from autoctr.searching.limits import Assessor, Candidate
from autoctr.searching.space import Choose
from autoctr.study import evidence, trials
from autoctr.study.standing import Standing, family_by_family

N_FAMILIES = 4  # that may give the parent. With fewer in the study, a trial starts a new one.
HOPELESS_LAG = 8  # standard errors. A family so far behind gives its turn to the best.
N_STARTUP_TRIALS = 5  # TPE draws at random until then
MIN_CHANGES, MAX_CHANGES = 2, 6  # of some 40 settings. Changing all at once mostly fails.
COST_MARGIN = 1.2  # a design this much costlier than the leaders is never cut down


class LeaderSampler(optuna.samplers.BaseSampler):
    """It uses only the parts that have helped in some pair, and keeps every design within the assessor's limits.

    A trial's values depend only on the seed and the trials before it, so a resumed study goes on as it would have.
    """

    def __init__(self, assessor: Assessor, seed: int) -> None:
        self._assessor = assessor
        self._space = assessor.space
        self._seed = seed
        self._sampled: dict[int, tuple[Candidate, FrozenTrial | None]] = {}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {parameter_name(key): distribution for key, distribution in self._space.distributions.items()}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        candidate, _ = self.sample(study, trial)
        return {parameter_name(key): value for key, value in candidate.values.items()}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        raise ValueError(f"{param_name} is not part of the design that was sampled.")

    def after_trial(self, study: optuna.Study, trial: FrozenTrial, *_: object) -> None:
        self._sampled.pop(trial.number, None)

    def sample(self, study: optuna.Study, trial: FrozenTrial) -> tuple[Candidate, FrozenTrial | None]:
        """The trial's design, and the trial that it was changed from."""
        if trial.number not in self._sampled:
            rng = seeds.generator(self._seed, trial.number)
            standing = Standing(study.get_trials(deepcopy=False)[: trial.number])
            barred = [part for part in self._space.parts if not _is_promising(part, standing)]
            leaders = _family_leaders(standing, barred)
            parent = _choose_parent(leaders, rng)
            inherited = self._space.values_of(parent) if parent else {}
            choose = self._space.without(barred, _changed(inherited, study, trial, rng))
            candidate = self._assessor.cut_down(choose, rng, cost_allowance(leaders, rng), towards=inherited)
            self._sampled[trial.number] = candidate, parent
        return self._sampled[trial.number]


def cost_allowance(leaders: Sequence[FrozenTrial], rng: Random) -> float:
    """A design k times as costly as the leaders gets its turn once in k² proposals."""
    if not leaders:
        return math.inf
    usual_cost = statistics.median(trials.record(leader).cost for leader in leaders)
    return COST_MARGIN * usual_cost / math.sqrt(1 - rng.random())


def _is_promising(part: str, standing: Standing) -> bool:
    return part in standing.evidence and standing.evidence[part].helps_somewhere


def _family_leaders(standing: Standing, barred: Sequence[str]) -> list[FrozenTrial]:
    allowed = [trial for trial in standing.ranked if not any(part in barred for part in trials.parts(trial))]
    n_families = len({trials.family(trial) for trial in allowed})
    return family_by_family(allowed)[: min(n_families, N_FAMILIES)]


def _choose_parent(leaders: Sequence[FrozenTrial], rng: Random) -> FrozenTrial | None:
    """The best family's leader half of the time, and each further one more rarely."""
    place = int(N_FAMILIES * rng.random() ** 2)
    if place >= len(leaders):
        return None
    return leaders[0] if evidence.leads(leaders[0], leaders[place], HOPELESS_LAG) else leaders[place]


def _changed(inherited: Values, study: optuna.Study, trial: FrozenTrial, rng: Random) -> Choose:
    """TPE's values for a few keys and for those that are not inherited."""
    seed = rng.randrange(seeds.N_SEEDS)
    tpe = optuna.samplers.TPESampler(
        n_startup_trials=N_STARTUP_TRIALS, seed=seed, multivariate=True, group=True, constant_liar=False
    )
    suggested = tpe.sample_relative(study, trial, tpe.infer_relative_search_space(study, trial))
    differing = [key for key, value in inherited.items() if suggested.get(parameter_name(key)) != value]
    changed = rng.sample(differing, min(rng.randint(MIN_CHANGES, MAX_CHANGES), len(differing)))

    def choose(key: str, distribution: BaseDistribution) -> Any:
        if key in inherited and key not in changed:
            return inherited[key]
        if (name := parameter_name(key)) not in suggested:
            suggested[name] = tpe.sample_independent(study, trial, name, distribution)
        return suggested[name]

    return choose
