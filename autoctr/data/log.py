"""A click log that has been read, split and understood, but not yet encoded."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoctr.data import split
from autoctr.data.columns import kinds, label, leaks, times, values
from autoctr.data.columns.schema import ColumnSpec, Kind, Label, Overrides, Schema
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.source import Source, fingerprint, parts_by_role
from autoctr.data.read.table import OnProgress, Table
from autoctr.errors import UserError

INFERENCE_ROWS = 200_000


@dataclass(frozen=True)
class DataRequest:
    dataset: Source
    valid: Source | None = None
    test: Source | None = None
    overrides: Overrides = Overrides()  # noqa: RUF009
    seed: int = 0

    def sources(self) -> dict[str, Source]:
        given = {role: source for role, source in (("valid", self.valid), ("test", self.test)) if source is not None}
        return {"train": self.dataset, **parts_by_role(self.dataset), **given}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        found = {role: fingerprint(source) for role, source in self.sources().items()}
        if len(set(found.values())) < len(found):
            raise UserError("Two of --dataset, --valid and --test hold the same rows, which would flatter the scores.")
        return found


@dataclass(frozen=True)
class ClickLog:
    table: Table
    schema: Schema
    labels: np.ndarray
    times: np.ndarray | None
    rows: dict[str, np.ndarray]  # train, valid and test, each in file order
    leaks: dict[str, str]

    def refuse_leaks(self) -> None:
        for name, how in self.leaks.items():
            raise UserError(
                f"Column {name!r} gives the label away: {how}. If it is known only after the outcome, pass "
                f"--ignore {name!r}. If it is really known beforehand, pass --keep {name!r}."
            )


def read_log(request: DataRequest, on_progress: OnProgress = lambda _: None) -> ClickLog:
    sources, table = request.sources(), Table(on_progress, request.overrides.ignore)
    own_rows = table.append(sources.pop("train"))
    given = _resolved(request.overrides, table.names)
    target = _find_label(table, given)
    needed = [name for name in table.names if name not in given.ignore or name in (given.time, given.group)]
    rows = {role: table.append(source, needed) for role, source in sources.items()}

    label_column = table.column(target.column)
    labels = np.empty(table.n_rows, np.uint8)
    for role, part in {"train": own_rows, **rows}.items():
        try:
            labels[part] = label.read(label_column.select(part), target)
        except UserError as error:
            raise UserError(f"In the {role} data: {error}") from None
    moments = weights = None
    if given.time is not None:
        time_column = table.column(given.time)
        moments = read_moments(time_column, _given_spec(time_column, given), given.time_format)
    if given.weight is not None:
        weights = read_weights(table.column(given.weight))
    to_cut = [role for role in ("valid", "test") if role not in rows]
    rows |= split.split(labels[own_rows], to_cut, request.seed, None if moments is None else moments[own_rows])
    for role, part in rows.items():
        split.check_classes(labels[part], role, None if weights is None else weights[part], moments is not None)
    if moments is not None and moments[rows["train"]].max() > min(moments[rows[r]].min() for r in ("valid", "test")):
        raise UserError(f"With --time, no training row may be later than a validation or test row, by {given.time!r}.")

    on_progress("Inferring the columns")
    sample = rows["train"][:: -(-len(rows["train"]) // INFERENCE_ROWS)]
    features = [name for name in table.names if name != target.column]
    found = dict(zip(features, table.map(lambda n: _examine(table.sample(n, sample), given, labels[sample]), features)))
    schema = Schema(
        label=target,
        time=given.time,
        group=given.group,
        weight=given.weight,
        columns={name: spec for name, (spec, _) in found.items()},
        headerless=table.names if table.names == names.positional(len(table.names)) else None,
    )
    if not schema.features:
        raise UserError("No column is left to learn from: all are constant, row ids or ignored.")
    rows = {role: rows[role] for role in ("train", "valid", "test")}
    return ClickLog(table, schema, labels, moments, rows, {name: how for name, (_, how) in found.items() if how})


def read_weights(column: Column) -> np.ndarray:
    weights = values.try_numbers(column)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise UserError(f"Weights must be numbers of 0 or more, but {column.name!r} has {column.example(bad)}.")
    return weights.astype(np.float32)[column.codes]


def _resolved(given: Overrides, columns: Collection[str]) -> Overrides:
    """The overrides in the file's own spelling, with the schema file filling the gaps."""
    changes: dict[str, object] = {}
    if schema := given.schema_file:
        specs = {names.find(name, columns): spec for name, spec in schema.columns.items()}
        if lost := [name for name in schema.features if names.find(name, columns) is None]:
            raise UserError(f"The data lacks the column {names.listed(lost)}, which the schema or config reads.")
        positive = schema.label.positive if given.label is None else None
        given = given.replace(
            label=given.label or schema.label.column,
            positive=given.positive or positive,
            **{role: getattr(given, role) or getattr(schema, role) for role in ("time", "group", "weight")},
        )
        changes["schema_file"] = schema.replace(columns={name: spec for name, spec in specs.items() if name})
    for flag in ("label", "time", "group", "weight"):
        if (name := getattr(given, flag)) is not None:
            changes[flag] = names.require(name, columns, f"--{flag}")
    claimed: dict[str, str] = {}
    for flag in ("categorical", "numeric", "multi", "datetime", "ignore", "keep"):
        wanted = [part for name in getattr(given, flag) for part in ([name] if name in columns else name.split(","))]
        changes[flag] = found = tuple(names.require(name, columns, f"--{flag}") for name in wanted)
        for name in found if flag != "keep" else ():
            if claimed.setdefault(name, flag) != flag:
                raise UserError(f"Column {name!r} is given to both --{claimed[name]} and --{flag}. Choose one.")
    return given.replace(**changes)


def _find_label(table: Table, given: Overrides) -> Label:
    name, reason = (given.label, "given") if given.label else label.find_column(table)
    if name in (given.time, given.group, given.weight, *given.ignore):
        raise UserError(f"Column {name!r} is the label, so it can't also be a time, a group, a weight or ignored.")
    return label.describe(table.column(name), given.positive, reason)


def read_moments(column: Column, spec: ColumnSpec | None, preferred_format: str | None = None) -> np.ndarray:
    """Each row's time. A plain number, such as a day's index, orders rows just as well."""
    time_format = (spec and spec.time_format) or times.find_format(column, True, preferred_format)
    moments = times.as_seconds(column, time_format) if time_format else values.as_numbers(column)
    if (unknown := np.isnan(moments)).any():
        raise UserError(f"--time needs a time in every row, but {column.name!r} has {column.example(unknown)}.")
    return moments[column.codes]


def _examine(column: Column, given: Overrides, labels: np.ndarray) -> tuple[ColumnSpec, str | None]:
    spec = _given_spec(column, given) or kinds.infer(column, given.time_format)
    if column.name in given.keep:
        spec = spec.replace(keep=True)
    return spec, None if spec.kind == "ignored" or spec.keep else leaks.find_leak(column, spec, labels)


def _given_spec(column: Column, given: Overrides) -> ColumnSpec | None:
    if column.name == given.weight:
        return ColumnSpec(kind="ignored", reason="the rows' weights")
    flags: dict[Kind, tuple[str, ...]] = {
        "categorical": given.categorical,
        "numeric": given.numeric,
        "multi": given.multi,
        "datetime": given.datetime,
        "ignored": given.ignore,
    }
    spec = next((ColumnSpec(kind=kind, reason="given") for kind in flags if column.name in flags[kind]), None)
    if spec is None and given.schema_file:
        spec = given.schema_file.columns.get(column.name, ColumnSpec(kind="ignored", reason="not in the schema"))
    if spec and spec.kind == "multi" and spec.separator is None:
        return spec.replace(separator=kinds.find_separator(column) or _commonest_mark(column))
    if spec and spec.kind == "datetime" and spec.time_format is None:
        return spec.replace(time_format=times.find_format(column, True, given.time_format))
    return spec


def _commonest_mark(column: Column) -> str:
    text = "".join(column.texts[:1000].to_pylist())
    return max("|^;, ", key=lambda mark: text.count(mark) / (10 if mark == " " else 1))
