"""What a design would cost, and cutting it down until it is within the limits."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from autoctr.data.dataset import Dataset
from autoctr.errors import UserError
from autoctr.searching import keys
from autoctr.searching.keys import Values
from autoctr.searching.space import Choose, Space
from autoctr.serving import latency
from autoctr.serving.design import Design
from autoctr.training.cost import BYTES_PER_PARAMETER, Probe, count_parameters

# The settings in which less is smaller or quicker.
SIZES = {
    *("enabled", "depth", "recombination_depth", "width", "rank", "d_embedding", "d_head"),
    *("n_heads", "n_maps", "n_filters", "n_new_maps", "n_combinations", "n_bins"),
}
MIN_COUNT = "encoding.min_count"
MAX_CUTS = 200  # far more than it takes to halve every size to its least
SHARE_CUT_AT_ONCE = 1 / 4  # of the sizes, so that a design shrinks little more than it must
TOO_MUCH_MEMORY = "a need for more memory than the limit of this machine"


@dataclass(frozen=True)
class Limits:
    max_params: float = math.inf
    max_latency: float = math.inf
    max_bytes: float = math.inf
    scoring_rows: int = 0  # that `max_bytes` must hold at once


@dataclass(frozen=True)
class Candidate:
    design: Design
    values: Values
    n_parameters: int
    cost: float = math.inf  # estimated seconds of training for each row
    latency_ms: float | None = None  # measured only under a limit
    fault: str | None = None  # the limit that it breaks


class Assessor:
    def __init__(self, space: Space, dataset: Dataset, limits: Limits) -> None:
        self.space = space
        self.limits = limits
        self.catalog = dataset.catalog
        self.n_rows = dataset.sizes["train"]

    def assess(self, choose: Choose) -> Candidate:
        values: Values = {}

        def choose_and_note(key: str, distribution: BaseDistribution) -> Any:
            return values.setdefault(key, choose(key, distribution))

        design = self.space.design(choose_and_note)
        n_parameters = count_parameters(design, self.catalog)
        if n_parameters > self.limits.max_params:
            return Candidate(design, values, n_parameters, fault=f"{n_parameters:,} parameters, over --max-params")
        if BYTES_PER_PARAMETER * n_parameters > self.limits.max_bytes:  # too large even to probe
            return Candidate(design, values, n_parameters, fault=TOO_MUCH_MEMORY)
        cost = Probe(design, self.catalog).cost(self.n_rows)
        candidate = Candidate(design, values, n_parameters, cost.seconds_per_row)
        if cost.memory_bytes(self.limits.scoring_rows) > self.limits.max_bytes:
            return replace(candidate, fault=TOO_MUCH_MEMORY)
        if self.limits.max_latency == math.inf:
            return candidate

        latency_ms = self.latency_ms(candidate)
        if latency_ms > self.limits.max_latency:
            return replace(candidate, fault=f"a latency of {latency_ms:.2f} ms, over --max-latency")
        return replace(candidate, latency_ms=latency_ms)

    def nearest(self, wanted: Values) -> Candidate:
        """The design in the space that is closest to these values. It may break a limit."""
        return self.assess(self.space.nearest(wanted))

    def latency_ms(self, candidate: Candidate) -> float:
        return candidate.latency_ms or latency.milliseconds([candidate.design], self.catalog)

    def cut_down(
        self, choose: Choose, rng: Random, allowance: float = math.inf, towards: Values | None = None
    ) -> Candidate:
        """Shrink a design until it is within the limits and, as far as the sizes of `towards` go, its allowance."""
        cuts: Values = {}

        def choose_unless_cut(key: str, distribution: BaseDistribution) -> Any:
            return cuts[key] if key in cuts else choose(key, distribution)

        for _ in range(MAX_CUTS):
            candidate = self.assess(choose_unless_cut)
            if candidate.fault is None and candidate.cost <= allowance:
                break
            steps = _steps_towards(candidate.values, towards or {})
            if not steps and candidate.fault:
                steps = self._steps_down(candidate.values)
            if not steps:
                break
            n_steps = math.ceil(len(steps) * SHARE_CUT_AT_ONCE)
            cuts.update(rng.sample(sorted(steps.items()), n_steps))
        if candidate.fault:
            raise UserError(
                f"Even the smallest design in the space has {candidate.fault}. Raise it or widen the space."
            )
        return candidate

    def typical(self, seed: int) -> Design:
        """A first design within the limits, or an error if the space has none."""
        wanted = self.space.starters[0] if self.space.starters else {}
        return self.cut_down(self.space.nearest(wanted), Random(seed)).design

    def _steps_down(self, values: Values) -> Values:
        distributions = self.space.distributions
        steps = {key: _smaller(value, distributions[key]) for key, value in _sizes(values).items()}
        if MIN_COUNT in values:
            fewer_values = self.space.nearest({MIN_COUNT: 2 * values[MIN_COUNT]})
            steps[MIN_COUNT] = fewer_values(MIN_COUNT, distributions[MIN_COUNT])
        return {key: value for key, value in steps.items() if value != values[key]}


def _sizes(values: Values) -> Values:
    return {key: value for key, value in values.items() if keys.name(key) in SIZES}


def _steps_towards(values: Values, target: Values) -> Values:
    return {key: target[key] for key, value in _sizes(values).items() if key in target and target[key] < value}


def _smaller(value: Any, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        choices: Any = distribution.choices
        return max((choice for choice in choices if choice < value), default=value)
    return max(value // 2, distribution.low) if isinstance(distribution, IntDistribution) else value
