"""Matching what the user says about the columns with the columns that the file has."""

from collections.abc import Collection

from autoctr.data.columns import lists, times
from autoctr.data.columns.schema import ColumnSpec, Kind, Overrides, Schema
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.errors import UserError

ROLE_FLAGS = ("label", "time", "group", "weight", "impressions")
KIND_FLAGS: dict[str, Kind] = {
    "categorical": "categorical",
    "numeric": "numeric",
    "multi": "multi",
    "datetime": "datetime",
    "ignore": "ignored",
}


def ignored_names(given: Overrides) -> list[str]:
    """Before the file is open, a comma may part two names or belong to one."""
    in_schema = given.schema_file.ignored if given.schema_file else []
    return [*given.ignore, *(part for name in given.ignore for part in name.split(",")), *in_schema]


def resolved(given: Overrides, columns: Collection[str]) -> Overrides:
    """The overrides in the file's own spelling, with the schema file filling the gaps."""
    if given.time and given.shuffle:
        raise UserError("--time splits the rows by time, and --shuffle at random. Choose one.")
    if given.schema_file:
        given = _filled_from(given.schema_file, given, columns)
    changes: dict[str, object] = {}
    for flag in ROLE_FLAGS:
        if (name := getattr(given, flag)) is not None:
            changes[flag] = names.require(name, columns, f"--{flag}")
    claimed: dict[str, str] = {}
    for flag in (*KIND_FLAGS, "keep"):
        wanted = [part for name in getattr(given, flag) for part in ([name] if name in columns else name.split(","))]
        changes[flag] = found = tuple(names.require(name, columns, f"--{flag}") for name in wanted)
        for name in found:
            if flag != "keep" and claimed.setdefault(name, flag) != flag:
                raise UserError(f"Column {name!r} is given to both --{claimed[name]} and --{flag}. Choose one.")
    return given.replace(**changes)


def given_spec(column: Column, given: Overrides, time_format: str | None) -> ColumnSpec | None:
    """How the user wants the column read, if they said. `time_format` is the one found in the file."""
    if column.name == given.weight:
        return ColumnSpec(kind="ignored", reason="the rows' weights")
    if column.name == given.impressions:
        return ColumnSpec(kind="ignored", reason="the rows' impressions")
    flagged = [kind for flag, kind in KIND_FLAGS.items() if column.name in getattr(given, flag)]
    if flagged:
        length = lists.vector_length(column) if flagged == ["numeric"] and lists.find_separator(column) else None
        spec = ColumnSpec(kind=flagged[0], reason="given", length=length)
    elif given.schema_file:
        spec = given.schema_file.columns.get(column.name, ColumnSpec(kind="ignored", reason="not in the schema"))
    else:
        return None
    if spec.kind == "multi" and spec.separator is None:
        return spec.replace(separator=lists.find_separator(column) or lists.commonest_mark(column))
    if spec.kind == "multi" and not spec.verbatim and not lists.holds(column.texts, spec.separator or ""):
        return spec.replace(separator=lists.find_separator(column) or spec.separator)
    if spec.kind == "datetime":
        return spec.replace(
            time_format=time_format or times.find_format(column, True, given.time_format or spec.time_format)
        )
    return spec


def _filled_from(schema: Schema, given: Overrides, columns: Collection[str]) -> Overrides:
    if lost := [name for name in schema.features if names.find(name, columns) is None]:
        raise UserError(f"The data lacks the column {names.listed(lost)}, which the schema or config reads.")
    spelled = {name: found for name in schema.columns if (found := names.find(name, columns))}
    specs = {
        found: schema.columns[name].replace(
            measured_from=spelled.get(schema.columns[name].measured_from or ""),
            items_of=spelled.get(schema.columns[name].items_of or ""),
        )
        for name, found in spelled.items()
    }
    requests = schema.requests and tuple(spelled[name] for name in schema.requests if name in spelled)
    chose_split = given.time is not None or given.shuffle
    return given.replace(
        schema_file=schema.replace(columns=specs, requests=requests),
        label=given.label or schema.label.column,
        positive=given.positive or (schema.label.positive if given.label is None else None),
        time=given.time if chose_split else schema.time,
        shuffle=given.shuffle if chose_split else schema.shuffle,
        refresh=given.refresh or (None if given.shuffle else schema.refresh),
        **{role: getattr(given, role) or getattr(schema, role) for role in ("group", "weight", "impressions")},
    )
