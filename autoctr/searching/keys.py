"""A design as dotted keys, such as architecture.operations.cin.depth, in which a space is written."""

import re
from collections.abc import Iterator
from typing import Any

from autoctr.errors import UserError
from autoctr.model.architecture import OPTIONAL_STAGES
from autoctr.serving.design import Design

# The group of a part that has the switch `enabled`. The fusion network has none: it is off at depth 0.
OPTIONAL_PART = re.compile(rf"architecture\.({'|'.join(OPTIONAL_STAGES)}|operations\.[^.]+)")
FUSION = "architecture.fusion"
MAX_STEPS = 5  # one more than any key has, which ends a YAML alias's loop

Values = dict[str, Any]  # by dotted key


def group(key: str) -> str:
    """All but the last step."""
    return key.rpartition(".")[0]


def name(key: str) -> str:
    """The last step."""
    return key.rpartition(".")[2]


def group_of_part(part: str) -> str:
    is_stage = part in OPTIONAL_STAGES or part == name(FUSION)
    return f"architecture.{part}" if is_stage else f"architecture.operations.{part}"


def parameter_name(key: str) -> str:
    """The key as the dashboard shows it."""
    return re.sub(r"^(encoding|recipe|architecture)\.(operations\.(?!dnn|fusion))?", "", key)


def is_switched_off(prefix: str, values: Values) -> bool:
    return values.get(f"{prefix}.enabled") is False or values.get(f"{prefix}.depth") == 0


def flatten(content: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`cin: false` is short for `cin: {enabled: false}`."""
    is_group = isinstance(content, dict) and not {"low", "high"} & set(content)
    if is_group and len(prefix.split(".")) < MAX_STEPS:
        for key, value in content.items():
            yield from flatten(value, f"{prefix}.{key}" if prefix else str(key))
    elif OPTIONAL_PART.fullmatch(prefix):
        yield f"{prefix}.enabled", False if content is None else content
    else:
        yield prefix, content


def values_in(content: dict[str, Any]) -> Values:
    """Those of a whole or partial design, with a switch for each part that it has."""
    architecture = content.get("architecture", {})
    prefixes = [f"architecture.{stage}" for stage in architecture]
    prefixes += [f"architecture.operations.{operation}" for operation in architecture.get("operations", {})]
    switches = {f"{prefix}.enabled": True for prefix in prefixes if OPTIONAL_PART.fullmatch(prefix)}
    return switches | dict(flatten(content))


def design_of(values: Values) -> Design:
    """Whatever they leave out has its default."""
    content: dict[str, Any] = {}
    for key, value in values.items():
        is_optional = OPTIONAL_PART.fullmatch(group(key)) is not None
        if is_optional and is_switched_off(group(key), values):
            continue
        node = content
        for step in filter(None, group(key).split(".")):
            node = node.setdefault(step, {})
        is_switch = is_optional and name(key) == "enabled"
        if not is_switch:
            node[name(key)] = value
    return Design.parse(content)


def parsed(key: str, value: Any) -> Any:
    """The value as a design would hold it, or an error that names the key."""
    if isinstance(value, dict | list):
        raise UserError(f"{key}: expected a value, a list of values, or a range with low and high")
    switches_part = name(key) == "enabled" or (name(key) == "depth" and value == 0)
    if switches_part and OPTIONAL_PART.fullmatch(group(key)):
        design_of({f"{group(key)}.enabled": True})  # which refuses an unknown operation
        if name(key) == "enabled" and not isinstance(value, bool):
            raise UserError(f"{key}: expected true or false (got {value!r})")
        return value
    design = design_of({key: value})
    return dict(flatten(design.model_dump()))[key]
