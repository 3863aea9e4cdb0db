"""The next design to try: the starters, then the presets, then Optuna's TPE, each kept within what it may cost."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from autoctr.config import read_mapping
from autoctr.data.dataset import Dataset
from autoctr.errors import UserError
from autoctr.searching.space import Choose, Space, parameter_name, wish_for
from autoctr.study import trials
from autoctr.training.cost import Probe, count_parameters
from autoctr.training.recipe import Design, presets

SIZES = {"enabled", "depth", "recombination_depth", "width", "rank", "d_embedding", "d_head"}
SIZES |= {"n_heads", "n_maps", "n_filters", "n_new_maps", "n_combinations", "n_bins"}
N_TRIALS_BEFORE_PRESETS = 10  # so that the presets compete on an encoding and a recipe that suit the data
N_STARTUP_TRIALS = 5
MAX_STEPS_DOWN = 200
EXPLORING_SHARE = 0.15  # of the sampled trials take all their values from TPE
N_CHANGES = (2, 6)


@dataclass(frozen=True)
class Limits:
    max_params: float = math.inf
    max_latency: float = math.inf
    max_bytes: float = math.inf


@dataclass(frozen=True)
class Candidate:
    design: Design
    values: dict[str, Any]  # by key
    n_parameters: int
    cost: float = math.inf
    probe: Probe | None = None
    fault: str | None = None  # the limit that it breaks


class Proposer:
    def __init__(self, space: Space, dataset: Dataset, seed: int, limits: Limits) -> None:
        self._space, self._dataset, self._seed, self._limits = space, dataset, seed, limits
        self._presets = {name: read_mapping(path) for name, path in presets().items()}
        self._presets = {name: self._presets[name] for name in sorted(self._presets, key=lambda name: name != "dnn")}

    def propose(self, study: optuna.Study, n_threads: int) -> FrozenTrial:
        """It depends only on the seed and the trials so far, so a resumed study goes on as it would have."""
        history = study.get_trials(deepcopy=False)
        rng = random.Random(f"{self._seed} {len(history)}")
        leaders = sorted((t for t in history if t.intermediate_values), key=trials.best_auc, reverse=True)[:5]
        anchor = self._values(leaders[0]) if leaders else {}
        tried = {trials.record(trial)["origin"] for trial in history}
        for origin, wish in self._openings(len(history), anchor):
            if origin not in tried and (candidate := self._opening(origin, wish, history, rng)):
                break
        else:
            # Costlier designs than the leaders' get their turn, but the costlier the more rarely.
            usual = sorted(trials.record(t)["cost"] for t in leaders)[len(leaders) // 2] if leaders else math.inf
            allowance = 1.2 * usual * (1 - rng.random()) ** -0.5
            explores = not leaders or rng.random() < EXPLORING_SHARE
            parent = {} if explores else self._values(leaders[int(len(leaders) * rng.random() ** 2)])
            origin, candidate = "sampled", self._affordable(self._sampler(study, parent, rng), allowance, anchor, rng)
        member = candidate.design.content() | {"seed": rng.randrange(2**31), "n_threads": n_threads}
        return create_trial(
            state=TrialState.RUNNING,
            params={parameter_name(key): value for key, value in candidate.values.items()},
            distributions={parameter_name(key): self._space.distributions[key] for key in candidate.values},
            user_attrs={
                "operations": candidate.design.architecture.summary(),
                "origin": origin,
                "parameters": candidate.n_parameters,
                "latency_ms": candidate.probe and candidate.probe.latency_ms,
            },
            system_attrs={trials.RECORD: {"member": member, "origin": origin, "cost": candidate.cost, "attempts": 1}},
        )

    def typical(self) -> Design:
        """A first design within the limits, or an error if the space has none."""
        wish = self._space.starters[0] if self._space.starters else {}
        return self._affordable(self._space.nearest(wish), math.inf, {}, random.Random(self._seed)).design

    def _openings(self, n_trials: int, anchor: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        yield from ((f"starter {index + 1}", wish) for index, wish in enumerate(self._space.starters))
        plain = {key: value for key, value in anchor.items() if not key.endswith((".enabled", "fusion.depth"))}
        # A preset's turn comes every other trial, as some are costly.
        if n_trials >= N_TRIALS_BEFORE_PRESETS and n_trials % 2 == 0:
            yield from ((name, plain | wish_for(content)) for name, content in self._presets.items())

    def _opening(self, origin: str, wish: dict, history: list[FrozenTrial], rng: random.Random) -> Candidate | None:
        """None if the space or the limits would make it something else, or it has been run already."""
        choose = self._space.nearest(wish)
        if origin in self._presets:
            wanted = Design.parse(self._presets[origin]).architecture
            if self._space.design(choose).architecture.parts != wanted.parts:
                return None
            return None if (candidate := self._assess(choose)).fault else candidate
        candidate = self._affordable(choose, math.inf, {}, rng)
        return None if any(self._values(trial) == candidate.values for trial in history) else candidate

    def _sampler(self, study: optuna.Study, parent: dict[str, Any], rng: random.Random) -> Choose:
        """TPE's values for a few keys, and the parent's for the rest: with 40 keys, changing all at once mostly fails.

        The sampler is asked directly, so that designs that are cut down leave no trace in the study.
        """
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=N_STARTUP_TRIALS,
            seed=rng.randrange(2**31),
            multivariate=True,
            group=True,
            constant_liar=False,
        )
        trial = create_trial(state=TrialState.RUNNING)
        joint = sampler.sample_relative(study, trial, sampler.infer_relative_search_space(study, trial))
        differing = [key for key, value in parent.items() if joint.get(parameter_name(key)) != value]
        changed = rng.sample(differing, min(rng.randint(*N_CHANGES), len(differing)))
        joint |= {parameter_name(key): value for key, value in parent.items() if key not in changed}

        def choose(key: str, distribution: BaseDistribution) -> Any:
            if (name := parameter_name(key)) not in joint:
                joint[name] = sampler.sample_independent(study, trial, name, distribution)
            return joint[name]

        return choose

    def _affordable(self, choose: Choose, allowance: float, anchor: dict[str, Any], rng: random.Random) -> Candidate:
        """Cut a design down, towards the leader first, until it is within its allowance and the limits."""
        cuts: dict[str, Any] = {}
        for _ in range(MAX_STEPS_DOWN):
            candidate = self._assess(lambda key, options: cuts[key] if key in cuts else choose(key, options))
            if candidate.fault is None and candidate.cost <= allowance:
                break
            sizes = {key: value for key, value in candidate.values.items() if key.rpartition(".")[2] in SIZES}
            steps = {key: anchor[key] for key, value in sizes.items() if key in anchor and anchor[key] < value}
            if not steps and candidate.fault:
                smaller = {key: _smaller(value, self._space.distributions[key]) for key, value in sizes.items()}
                if (min_count := candidate.values.get(key := "encoding.min_count")) is not None:
                    smaller[key] = self._space.nearest({key: 2 * min_count})(key, self._space.distributions[key])
                steps = {key: value for key, value in smaller.items() if value != candidate.values[key]}
            if not steps:
                break
            cuts.update(rng.sample(sorted(steps.items()), -(-len(steps) // 4)))
        if candidate.fault:
            raise UserError(
                f"Even the smallest design in the space has {candidate.fault}. Raise it or widen the space."
            )
        return candidate

    def _assess(self, choose: Choose) -> Candidate:
        values: dict[str, Any] = {}
        design = self._space.design(lambda key, options: values.setdefault(key, choose(key, options)))
        catalog, limits = self._dataset.catalog, self._limits
        n_parameters = count_parameters(design, catalog)
        if n_parameters > limits.max_params:
            return Candidate(design, values, n_parameters, fault=f"{n_parameters:,} parameters, over --max-params")
        too_large = Candidate(
            design, values, n_parameters, fault="a need for more memory than the limit of this machine"
        )
        if 24 * n_parameters > limits.max_bytes:
            return too_large
        probe = Probe(design, catalog)
        cost, fault = probe.cost(self._dataset.sizes["train"]), None
        if limits.max_latency < math.inf and probe.latency_ms > limits.max_latency:
            fault = f"a latency of {probe.latency_ms:.2f} ms, over --max-latency"
        fits = Candidate(design, values, n_parameters, cost.seconds_per_row, probe, fault)
        return too_large if cost.memory_bytes > limits.max_bytes else fits

    def _values(self, trial: FrozenTrial) -> dict[str, Any]:
        names = {key: parameter_name(key) for key in self._space.distributions}
        return {key: trial.params[name] for key, name in names.items() if name in trial.params}


def _smaller(value: Any, distribution: Any) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        choices: Any = distribution.choices
        return max((choice for choice in choices if choice < value), default=value)
    return max(value // 2, distribution.low)
