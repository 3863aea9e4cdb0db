"""How a log was read and split, in words."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from autoctr import durations
from autoctr.data.columns.schema import Schema
from autoctr.data.inspection import Inspection
from autoctr.data.read.names import listed

if TYPE_CHECKING:
    from autoctr.serving.frozen import FrozenConfig

ROLE_NAMES = {"train": "training", "valid": "validation", "test": "test"}


def describe_rows(inspection: Inspection) -> list[str]:
    schema = inspection.reading
    label = inspection.reading.label
    rows = inspection.rows
    lines = [
        f"Rows: {rows['train']:,} to train, {rows['valid']:,} to validate, {rows['test']:,} to test",
        describe_split(schema, inspection.cut_roles, inspection.periods),
    ]
    if schema.requests:
        lines.append(f"Rows that share a value of {listed(schema.requests)} are one request, and stay together.")
    if inspection.n_copies:
        lines.append(f"{inspection.n_copies:,} rows are copies of others, and stay together with them.")
    rate = f"{inspection.positive_rate:.2%}"
    state = f"gives a click rate of {rate}" if schema.impressions else f"is {label.positive!r} in {rate} of the rows"
    return [*lines, f"Label: {label.column!r} {state} ({label.reason})"]


def describe_split(schema: Schema, cut_roles: Sequence[str], periods: Mapping[str, tuple[str, str]] | None) -> str:
    given = " and ".join(name for role, name in ROLE_NAMES.items() if role != "train" and role not in cut_roles)
    as_given = f" The {given} rows are used as given." if given else ""
    if schema.time:
        dates = "; ".join(
            f"{ROLE_NAMES[role]} from {first} to {last}" for role, (first, last) in (periods or {}).items()
        )
        return f"Split by time, by {schema.time!r}{': ' if dates else ''}{dates}.{as_given}"
    if not cut_roles:
        return as_given.strip()
    if schema.shuffle and any(map(schema.is_date, schema.columns)):
        return f"Split at random, so the scores may be better than those of later rows.{as_given}"
    return f"Split at random{'' if schema.shuffle or given else ', as no column holds an event time'}.{as_given}"


def describe_coverage(config: "FrozenConfig") -> list[str]:
    if not config.covers:
        return []
    lines = [f"The exported model learns from the rows up to {config.covers.last}."]
    if config.learns_test_rows and "test" in config.scores:
        lines.append("That includes the test rows. The test score is from the same procedure, stopped before them.")
    if config.reading.refresh:
        lines.append(
            f"The scores assume that you run `autoctr update` every {durations.describe(config.reading.refresh)}."
        )
    return lines


def describe_kinds(inspection: Inspection) -> list[str]:
    by_kind = defaultdict(list)
    for name, spec in inspection.reading.columns.items():
        if spec.kind == "ignored":
            by_kind[f"Ignored ({spec.reason})"].append(name)
        else:
            by_kind["Both categorical and numeric" if spec.is_read_both_ways else spec.kind.capitalize()].append(name)
    return [f"{kind}: {listed(names, 15)}" for kind, names in sorted(by_kind.items())]
