"""Search spaces: YAML files shaped like a design, with choices and ranges in place of values."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from autoctr.config import Config, read_mapping
from autoctr.errors import UserError
from autoctr.files import bundled
from autoctr.training.recipe import Design

OPTIONAL_PART = re.compile(r"architecture\.(fieldwise|fgcnn|operations\.[^.]+)")
MAX_KEYS = 1000

Choose = Callable[[str, BaseDistribution], Any]


class Range(Config):
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Space:
    leaves: dict[str, Any]  # by dotted key: a value, a list or a range, as written
    distributions: dict[str, BaseDistribution]  # for the leaves that vary
    starters: list[dict[str, Any]]  # values by dotted key

    @classmethod
    def load(cls, name: str | Path) -> "Space":
        leaves, starters = _read(name, Path(), [])
        try:
            space = cls(leaves, {}, starters)
            for key, leaf in leaves.items():
                if (distribution := space._checked(key, leaf)) is not None:
                    space.distributions[key] = distribution
        except UserError as error:
            raise UserError(f"In the space {name}: {error}") from None
        return space

    def design(self, choose: Choose) -> Design:
        """Walk the space, asking `choose` only for the values that matter given the earlier ones."""
        values: dict[str, Any] = {}
        for key in sorted(self.leaves, key=_asking_order):
            if _matters(key, values):
                varies = key in self.distributions
                values[key] = choose(key, self.distributions[key]) if varies else _extremes(self.leaves[key])[0]
        return Design.parse(_nested(values))

    def nearest(self, wish: dict[str, Any]) -> Choose:
        """Chooses the allowed values that are closest to the wished ones, and otherwise to the defaults."""

        def choose(key: str, distribution: BaseDistribution) -> Any:
            wanted = wish.get(key, _EVERY_DEFAULT.get(key))
            if isinstance(distribution, FloatDistribution | IntDistribution):
                wanted = distribution.low if wanted is None else min(max(wanted, distribution.low), distribution.high)
                return type(distribution.low)(wanted)
            assert isinstance(distribution, CategoricalDistribution)
            return min(distribution.choices, key=lambda choice: _distance(choice, wanted))

        return choose

    def most_combinations(self) -> int | None:
        """How many combinations the data must be encoded with, or None if no trial can use statistics."""
        most = {key: max(_extremes(leaf)) for key, leaf in self.leaves.items() if key.startswith("encoding.")}
        encoding = Design.parse(_nested(most)).encoding
        return encoding.n_combinations if encoding.uses_statistics else None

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


def parameter_name(key: str) -> str:
    """The key as the dashboard shows it."""
    return re.sub(r"^(encoding|recipe|architecture)\.(operations\.(?!dnn|fusion))?", "", key)


def flatten(content: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys. `cin: false` is short for `cin: {enabled: false}`."""
    is_group = isinstance(content, dict) and not {"low", "high"} & set(content)
    if is_group and prefix.count(".") < 4:
        for key, value in content.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    elif OPTIONAL_PART.fullmatch(prefix):
        yield f"{prefix}.enabled", False if content is None else content
    else:
        yield prefix, content


def wish_for(content: dict[str, Any]) -> dict[str, Any]:
    """The values of a whole or partial design, with a switch for each part that it has."""
    architecture = content.get("architecture", {})
    parts = [*architecture, *(f"operations.{name}" for name in architecture.get("operations", {}))]
    switches = {f"architecture.{p}.enabled": True for p in parts if OPTIONAL_PART.fullmatch(f"architecture.{p}")}
    return switches | dict(flatten(content))


def _read(name: str | Path, folder: Path, children: list[Path]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    built_in = {path.stem: path for path in sorted(bundled("search_spaces").glob("*.yaml"))}
    path = built_in.get(str(name), folder / Path(name).expanduser()).resolve()
    if not path.is_file():
        raise UserError(f"There is no space {str(name)!r}. Pass a YAML file or one of {', '.join(built_in)}.")
    if path in children:
        raise UserError(f"The space {path} extends itself.")
    content = read_mapping(path)
    parent, own_starters = content.pop("extends", "default"), content.pop("starters", None)
    leaves, starters = ({}, []) if parent is None else _read(str(parent), path.parent, [*children, path])
    if own_starters is not None:
        if not isinstance(own_starters, list):
            raise UserError(f"In the space {name}: starters must be a list of designs.")
        for starter in own_starters:
            Design.parse(starter, f"In a starter of the space {name}")
        starters = [{key: _parsed(key, value) for key, value in wish_for(s).items()} for s in own_starters]
    for index, (key, leaf) in enumerate(flatten(content)):
        if index > MAX_KEYS:
            raise UserError(f"The space {name} has more than {MAX_KEYS:,} keys.")
        leaves[key] = leaf
    return leaves, starters


def _extremes(leaf: Any) -> list[Any]:
    return [leaf["low"], leaf["high"]] if isinstance(leaf, dict) else leaf if isinstance(leaf, list) else [leaf]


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


def _asking_order(key: str) -> tuple[str, int]:
    part, _, name = key.rpartition(".")
    return part, {"enabled": 0, "depth": 1, "kind": 2, "counts": 2, "label_statistics": 2, "numeric": 2}.get(name, 3)


def _matters(key: str, earlier: dict[str, Any]) -> bool:
    part, _, name = key.rpartition(".")

    def sibling(name: str, default: Any = None) -> Any:
        return earlier.get(f"{part}.{name}", default)

    if sibling("enabled") is False or sibling("depth") == 0:
        return False
    if name == "rank":
        return sibling("kind", "low_rank") == "low_rank"
    if name == "n_bins":
        return sibling("numeric") != "continuous"
    return name != "n_combinations" or bool(sibling("counts") or sibling("label_statistics"))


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
