"""Search spaces: YAML files shaped like a design, with choices and ranges in place of values."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, Trial

from autoctr.config import Config, rounded
from autoctr.data.columns.schema import Schema
from autoctr.data.writing import WantedEncodings
from autoctr.errors import UserError
from autoctr.searching import keys, space_file
from autoctr.searching.keys import Values, parameter_name
from autoctr.serving.design import Design

SETTING_DIGITS = 4  # no trial could tell more apart
SCREENED_SETTINGS = ("kind", "gate", "depth", "recombination_depth")  # pairs try their other values too
# Within a part, these are chosen first, as they decide which of the others matter.
ASKING_RANKS = {"enabled": 0, "depth": 1, "kind": 2, "counts": 2, "label_statistics": 2, "numeric": 2}

DEFAULTS = dict(keys.flatten(Design().content()))

Choose = Callable[[str, BaseDistribution], Any]  # gives a key one of its values


class Range(Config):
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Space:
    leaves: Values  # each a value, a list or a range, as written
    distributions: dict[str, BaseDistribution]  # for the leaves that vary
    starters: list[Values]
    baselines: list[Values]

    @classmethod
    def load(cls, name: str | Path) -> "Space":
        written = space_file.read(name)
        try:
            return cls(written.leaves, _distributions(written.leaves), written.starters, written.baselines)
        except UserError as error:
            raise UserError(f"In the space {name}: {error}") from None

    def with_leaves(self, leaves: Values) -> "Space":
        return replace(self, leaves=leaves, distributions=_distributions(leaves))

    @cached_property
    def parts(self) -> list[str]:
        return searched_parts(self.leaves)

    def values_of(self, trial: FrozenTrial) -> Values:
        names = {key: parameter_name(key) for key in self.distributions}
        return {key: trial.params[name] for key, name in names.items() if name in trial.params}

    def suggested_by(self, trial: Trial) -> Choose:
        def choose(key: str, distribution: BaseDistribution) -> Any:
            name = parameter_name(key)
            if isinstance(distribution, IntDistribution):
                return trial.suggest_int(name, distribution.low, distribution.high, log=distribution.log)
            if isinstance(distribution, FloatDistribution):
                return trial.suggest_float(name, distribution.low, distribution.high, log=distribution.log)
            assert isinstance(distribution, CategoricalDistribution)
            return trial.suggest_categorical(name, distribution.choices)

        return choose

    def without(self, parts: Iterable[str], choose: Choose) -> Choose:
        """Chooses to leave these parts out, and otherwise as `choose` does."""
        off: Values = {}
        for part in parts:
            prefix = keys.group_of_part(part)
            off |= {f"{prefix}.enabled": False, f"{prefix}.depth": 0}
        choose_off = self.nearest(off)

        def choose_without(key: str, distribution: BaseDistribution) -> Any:
            return choose_off(key, distribution) if key in off else choose(key, distribution)

        return choose_without

    def parts_for(self, baseline: Values) -> list[str]:
        """The parts to try on one of the baselines: those that it names, or else all."""
        named = [part for part in self.parts if baseline.get(f"{keys.group_of_part(part)}.enabled")]
        names_any = any(keys.name(key) == "enabled" and is_on for key, is_on in baseline.items())
        return named if names_any else self.parts

    def settings_among(self, values: Values, part: str) -> Values:
        return {key: value for key, value in values.items() if keys.group(key) == keys.group_of_part(part)}

    def default_settings(self, part: str) -> Values:
        """With the part on."""
        prefix = keys.group_of_part(part)
        switch = {f"{prefix}.depth": 1} if prefix == keys.FUSION else {f"{prefix}.enabled": True}
        defaults = dict(keys.flatten(keys.design_of(switch).content()))
        return self.settings_among(defaults, part) | switch

    def smallest_settings(self, part: str) -> Values:
        """With the part on, and each of its numbers as low as the space allows."""
        defaults = self.default_settings(part)
        return defaults | {key: 1 for key, value in defaults.items() if type(value) is int}

    def other_settings(self, part: str) -> Iterator[Values]:
        """The defaults with one change each: every other kind or gate, and the fewest and the most layers."""
        defaults = self.default_settings(part)
        for name in SCREENED_SETTINGS:
            key = f"{keys.group_of_part(part)}.{name}"
            if key in self.distributions:
                for value in _extremes(self.leaves[key]):
                    yield defaults | {key: value}

    def design(self, choose: Choose) -> Design:
        """Walk the space, asking `choose` only for the values that matter given the earlier ones."""
        values: Values = {}
        for key in sorted(self.leaves, key=_asking_order):
            if not _matters(key, values):
                continue
            if distribution := self.distributions.get(key):
                values[key] = _readable(choose(key, distribution), distribution)
            else:
                values[key] = _extremes(self.leaves[key])[0]
        return keys.design_of(values)

    def nearest(self, wanted: Values) -> Choose:
        """Chooses the allowed values that are closest to the wanted ones, and otherwise to the defaults."""

        def choose(key: str, distribution: BaseDistribution) -> Any:
            value = wanted.get(key, DEFAULTS.get(key))
            if isinstance(distribution, CategoricalDistribution):
                return min(distribution.choices, key=lambda choice: _distance(choice, value))
            assert isinstance(distribution, FloatDistribution | IntDistribution)
            if value is None:
                return distribution.low
            within_range = min(max(value, distribution.low), distribution.high)
            return type(distribution.low)(within_range)

        return choose

    def for_reading(self, schema: Schema) -> "Space":
        """Without the choices that make no difference to such a log."""
        idle = [] if schema.time in schema.features else ["encoding.history"]
        if not any(spec.items_of for spec in schema.features.values()):
            idle.append("architecture.target_attention.")
        return self.with_leaves({key: leaf for key, leaf in self.leaves.items() if not key.startswith(tuple(idle))})

    def wanted(self) -> WantedEncodings:
        """What the data must be encoded with, for any trial."""
        most = {key: max(_extremes(leaf)) for key, leaf in self.leaves.items() if key.startswith("encoding.")}
        return WantedEncodings.by([keys.design_of(most).encoding])


def searched_parts(leaves: Values) -> list[str]:
    """The parts that a design may have or lack. This needs no user's operation to be registered."""
    parts = []
    for prefix in dict.fromkeys(map(keys.group, leaves)):
        if prefix != keys.FUSION and not keys.OPTIONAL_PART.fullmatch(prefix):
            continue
        default_depth = 0 if prefix == keys.FUSION else 1
        switches = _extremes(leaves.get(f"{prefix}.enabled", True))
        depths = _extremes(leaves.get(f"{prefix}.depth", default_depth))
        may_be_on = any(switches) and any(depths)
        may_be_off = not all(switches) or not all(depths)
        if may_be_on and may_be_off:
            parts.append(keys.name(prefix))
    return parts


def _distributions(leaves: Values) -> dict[str, BaseDistribution]:
    found = {key: _distribution(key, leaf) for key, leaf in leaves.items()}
    return {key: distribution for key, distribution in found.items() if distribution is not None}


def _distribution(key: str, leaf: Any) -> BaseDistribution | None:
    """None for a leaf with only one value. A mistake in the leaf is an error that names its key."""
    if isinstance(leaf, dict):
        return _range(key, leaf)
    if leaf == []:
        raise UserError(f"{key}: a list of choices can't be empty")
    choices = list(dict.fromkeys(keys.parsed(key, value) for value in _extremes(leaf)))
    return CategoricalDistribution(choices) if len(choices) > 1 else None


def _range(key: str, leaf: dict[str, Any]) -> BaseDistribution | None:
    bounds = Range.parse(leaf, prefix=f"{key}.")
    if bounds.low > bounds.high or (bounds.log and bounds.low <= 0):
        raise UserError(f"{key}: a range needs low ≤ high, and a log range needs low > 0")
    low = keys.parsed(key, leaf["low"])
    high = keys.parsed(key, leaf["high"])
    if low == high:
        return None
    if type(low) not in (int, float):
        raise UserError(f"{key}: it is not a number, so give a list of choices and not a range")
    kind = IntDistribution if isinstance(low, int) else FloatDistribution
    return kind(low, high, log=bounds.log)


def _readable(value: Any, distribution: BaseDistribution) -> Any:
    if not isinstance(distribution, FloatDistribution):
        return value
    return min(max(rounded(value, SETTING_DIGITS), distribution.low), distribution.high)


def _extremes(leaf: Any) -> list[Any]:
    """A range's ends, a list's choices, or a fixed value."""
    if isinstance(leaf, dict):
        return [leaf["low"], leaf["high"]]
    return leaf if isinstance(leaf, list) else [leaf]


def _asking_order(key: str) -> tuple[str, float]:
    return keys.group(key), ASKING_RANKS.get(keys.name(key), math.inf)


def _matters(key: str, earlier: Values) -> bool:
    if keys.is_switched_off(keys.group(key), earlier):
        return False
    if key == "architecture.operations.cross.rank":
        return earlier.get("architecture.operations.cross.kind") == "low_rank"
    if key == "encoding.n_bins":
        return earlier.get("encoding.numeric") != "continuous"
    if key in ("encoding.n_combinations", "encoding.weak_combinations"):
        return bool(earlier.get("encoding.counts") or earlier.get("encoding.label_statistics"))
    return True


def _distance(choice: Any, wanted: Any) -> float:
    if isinstance(choice, int | float) and isinstance(wanted, int | float):
        return abs(choice - wanted)
    return 0 if choice == wanted or (wanted is None and choice is False) else math.inf
