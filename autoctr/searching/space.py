"""Search spaces: YAML files shaped like a design, with choices and ranges in place of values."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, Trial

from autoctr.config import Config, read_mapping, rounded
from autoctr.data.columns.schema import Schema
from autoctr.data.writing import Wanted
from autoctr.errors import UserError
from autoctr.files import bundled
from autoctr.model.architecture import OPTIONAL_STAGES
from autoctr.serving.design import Design

OPTIONAL_PART = re.compile(rf"architecture\.({'|'.join(OPTIONAL_STAGES)}|operations\.[^.]+)")
STAGES = (*OPTIONAL_STAGES, "fusion")
SETTING_DIGITS = 4  # no trial could tell more apart
SCREENED_SETTINGS = ("kind", "gate", "depth", "recombination_depth")  # pairs try their other values too
MAX_KEYS = 1000
MAX_KEY_STEPS = 5  # one more than in architecture.operations.cin.depth, which ends a YAML alias's loop
# Within a part, these are chosen first, as they decide which of the others matter.
ASKING_RANKS = {"enabled": 0, "depth": 1, "kind": 2, "counts": 2, "label_statistics": 2, "numeric": 2}

Values = dict[str, Any]  # by dotted key
Choose = Callable[[str, BaseDistribution], Any]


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
        leaves, designs = _read(name, Path(), [])
        try:
            return cls(leaves, {}, designs.get("starters", []), designs.get("baselines", [])).with_leaves(leaves)
        except UserError as error:
            raise UserError(f"In the space {name}: {error}") from None

    def with_leaves(self, leaves: Values) -> "Space":
        checked = {key: self._checked(key, leaf) for key, leaf in leaves.items()}
        return replace(self, leaves=leaves, distributions={key: d for key, d in checked.items() if d is not None})

    @cached_property
    def parts(self) -> list[str]:
        return searched_parts(self.leaves)

    def values_of(self, trial: FrozenTrial) -> Values:
        return {key: trial.params[name] for key in self.distributions if (name := parameter_name(key)) in trial.params}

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
            off |= {f"{_prefix(part)}.enabled": False, f"{_prefix(part)}.depth": 0}
        choose_off = self.nearest(off)

        def choose_without(key: str, distribution: BaseDistribution) -> Any:
            return choose_off(key, distribution) if key in off else choose(key, distribution)

        return choose_without

    def parts_for(self, baseline: Values) -> list[str]:
        """The parts to try on one of the baselines: those that it names, or else all."""
        named = searched_parts({key: [False, True] for key, on in baseline.items() if key.endswith(".enabled") and on})
        return [part for part in self.parts if part in named or not named]

    def settings_among(self, values: Values, part: str) -> Values:
        return {key: value for key, value in values.items() if key.rpartition(".")[0] == _prefix(part)}

    def default_settings(self, part: str) -> Values:
        switch = {f"{_prefix(part)}.depth": 1} if part == "fusion" else {f"{_prefix(part)}.enabled": True}
        return self.settings_among(dict(flatten(Design.parse(_nested(switch)).content())), part) | switch

    def smallest_settings(self, part: str) -> Values:
        """With the part on, and each of its numbers as low as the space allows."""
        defaults = self.default_settings(part)
        return defaults | {key: 1 for key, value in defaults.items() if type(value) is int}

    def other_settings(self, part: str) -> Iterator[Values]:
        """The defaults with one change each: every other kind or gate, and the fewest and the most layers."""
        defaults = self.default_settings(part)
        for name in SCREENED_SETTINGS:
            if (key := f"{_prefix(part)}.{name}") in self.distributions:
                yield from (defaults | {key: value} for value in _extremes(self.leaves[key]))

    def design(self, choose: Choose) -> Design:
        """Walk the space, asking `choose` only for the values that matter given the earlier ones."""
        values: dict[str, Any] = {}
        for key in sorted(self.leaves, key=_asking_order):
            if not _matters(key, values):
                continue
            if distribution := self.distributions.get(key):
                values[key] = _readable(choose(key, distribution), distribution)
            else:
                values[key] = _extremes(self.leaves[key])[0]
        return Design.parse(_nested(values))

    def nearest(self, wanted: Values) -> Choose:
        """Chooses the allowed values that are closest to the wanted ones, and otherwise to the defaults."""

        def choose(key: str, distribution: BaseDistribution) -> Any:
            value = wanted.get(key, _EVERY_DEFAULT.get(key))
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

    def wanted(self) -> Wanted:
        """What the data must be encoded with, for any trial."""
        most = {key: max(_extremes(leaf)) for key, leaf in self.leaves.items() if key.startswith("encoding.")}
        return Wanted.by([Design.parse(_nested(most)).encoding])

    def _checked(self, key: str, leaf: Any) -> BaseDistribution | None:
        if isinstance(leaf, dict):
            bounds = Range.parse(leaf, prefix=f"{key}.")
            if bounds.low > bounds.high or (bounds.log and bounds.low <= 0):
                raise UserError(f"{key}: a range needs low ≤ high, and a log range needs low > 0")
        elif leaf == []:
            raise UserError(f"{key}: a list of choices can't be empty")
        values = list(dict.fromkeys(_parsed(key, value) for value in _extremes(leaf)))
        if len(values) == 1:
            return None
        if isinstance(leaf, list):
            return CategoricalDistribution(values)
        if type(values[0]) not in (int, float):
            raise UserError(f"{key}: it is not a number, so give a list of choices and not a range")
        kind = IntDistribution if isinstance(values[0], int) else FloatDistribution
        return kind(values[0], values[1], log=bounds.log)


def searched_parts(leaves: Values) -> list[str]:
    """The parts that a design may have or lack. This needs no user's operation to be registered."""
    prefixes = dict.fromkeys(key.rpartition(".")[0] for key in leaves)
    parts = []
    for prefix in prefixes:
        if OPTIONAL_PART.fullmatch(prefix) or prefix == _prefix("fusion"):
            switches = _extremes(leaves.get(f"{prefix}.enabled", True))
            depths = _extremes(leaves.get(f"{prefix}.depth", 0 if prefix == _prefix("fusion") else 1))
            if any(switches) and any(depths) and not all(switches + depths):
                parts.append(prefix.rpartition(".")[2])
    return parts


def parameter_name(key: str) -> str:
    """The key as the dashboard shows it."""
    return re.sub(r"^(encoding|recipe|architecture)\.(operations\.(?!dnn|fusion))?", "", key)


def flatten(content: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys. `cin: false` is short for `cin: {enabled: false}`."""
    is_group = isinstance(content, dict) and not {"low", "high"} & set(content)
    if is_group and len(prefix.split(".")) < MAX_KEY_STEPS:
        for key, value in content.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    elif OPTIONAL_PART.fullmatch(prefix):
        yield f"{prefix}.enabled", False if content is None else content
    else:
        yield prefix, content


def values_in(content: dict[str, Any]) -> dict[str, Any]:
    """The values of a whole or partial design, with a switch for each part that it has."""
    architecture = content.get("architecture", {})
    parts = [*architecture, *(f"operations.{name}" for name in architecture.get("operations", {}))]
    switches = {f"architecture.{p}.enabled": True for p in parts if OPTIONAL_PART.fullmatch(f"architecture.{p}")}
    return switches | dict(flatten(content))


def _read(name: str | Path, folder: Path, children: list[Path]) -> tuple[Values, dict[str, list[Values]]]:
    """The leaves, and the lists of starters and of baselines."""
    built_in = {path.stem: path for path in sorted(bundled("search_spaces").glob("*.yaml"))}
    path = built_in.get(str(name), folder / Path(name).expanduser()).resolve()
    if not path.is_file():
        raise UserError(f"There is no space {str(name)!r}. Pass a YAML file or one of {', '.join(built_in)}.")
    if path in children:
        raise UserError(f"The space {path} extends itself.")
    content = read_mapping(path)
    parent = content.pop("extends", "default")
    leaves, designs = ({}, {}) if parent is None else _read(str(parent), path.parent, [*children, path])
    for role in ("starters", "baselines"):
        if (listed := content.pop(role, None)) is None:
            continue
        if not isinstance(listed, list):
            raise UserError(f"In the space {name}: {role} must be a list of designs.")
        for design in listed:
            Design.parse(design, f"In one of the {role} of the space {name}")
        designs[role] = [{key: _parsed(key, value) for key, value in values_in(design).items()} for design in listed]
    for index, (key, leaf) in enumerate(flatten(content)):
        if index > MAX_KEYS:
            raise UserError(f"The space {name} has more than {MAX_KEYS:,} keys.")
        leaves[key] = leaf
    return leaves, designs


def _prefix(part: str) -> str:
    return f"architecture.{part}" if part in STAGES else f"architecture.operations.{part}"


def _readable(value: Any, distribution: BaseDistribution) -> Any:
    if not isinstance(distribution, FloatDistribution):
        return value
    return min(max(rounded(value, SETTING_DIGITS), distribution.low), distribution.high)


def _extremes(leaf: Any) -> list[Any]:
    """A range's ends, a list's choices, or a fixed value."""
    if isinstance(leaf, dict):
        return [leaf["low"], leaf["high"]]
    return leaf if isinstance(leaf, list) else [leaf]


def _parsed(key: str, value: Any) -> Any:
    """The value as a design would hold it, or an error that names the key."""
    part, _, name = key.rpartition(".")
    if isinstance(value, dict | list):
        raise UserError(f"{key}: expected a value, a list of values, or a range with low and high")
    if OPTIONAL_PART.fullmatch(part) and (name == "enabled" or (name == "depth" and value == 0)):
        Design.parse(_nested({f"{part}.enabled": True}))
        if name == "enabled" and not isinstance(value, bool):
            raise UserError(f"{key}: expected true or false (got {value!r})")
        return value
    return dict(flatten(Design.parse(_nested({key: value})).model_dump()))[key]


def _asking_order(key: str) -> tuple[str, float]:
    part, _, name = key.rpartition(".")
    return part, ASKING_RANKS.get(name, math.inf)


def _matters(key: str, earlier: dict[str, Any]) -> bool:
    part = key.rpartition(".")[0]

    def sibling(name: str) -> Any:
        return earlier.get(f"{part}.{name}")

    if sibling("enabled") is False or sibling("depth") == 0:
        return False
    if key == "architecture.operations.cross.rank":
        return sibling("kind") == "low_rank"
    if key == "encoding.n_bins":
        return sibling("numeric") != "continuous"
    if key in ("encoding.n_combinations", "encoding.weak_combinations"):
        return bool(sibling("counts") or sibling("label_statistics"))
    return True


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, value in values.items():
        part, _, name = key.rpartition(".")
        optional = bool(OPTIONAL_PART.fullmatch(part))
        if optional and (values.get(f"{part}.enabled") is False or values.get(f"{part}.depth") == 0):
            continue
        node = root
        for step in filter(None, part.split(".")):
            node = node.setdefault(step, {})
        if not (optional and name == "enabled"):
            node[name] = value
    return root


def _distance(choice: Any, wanted: Any) -> float:
    if isinstance(choice, int | float) and isinstance(wanted, int | float):
        return abs(choice - wanted)
    return 0 if choice == wanted or (wanted is None and choice is False) else math.inf


_EVERY_DEFAULT = dict(flatten(Design().content()))
