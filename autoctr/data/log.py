"""A click log that has been read, split and understood, but not yet encoded."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoctr.data.columns import label, outcomes, overrides, values
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.columns.schema import Label, Overrides, Schema
from autoctr.data.features import Examiner
from autoctr.data.read import names
from autoctr.data.read.batch import Hints
from autoctr.data.read.column import Column
from autoctr.data.read.source import Rows, Source, open_source
from autoctr.data.read.table import OnProgress, RawTable
from autoctr.data.split.plan import HELD_OUT_ROLES, Split, Structure, refuse_earlier_parts, split
from autoctr.data.split.survey import Survey
from autoctr.errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataRequest:
    dataset: Rows
    valid: Rows | None = None
    test: Rows | None = None
    overrides: Overrides = Overrides()  # noqa: RUF009
    seed: int = 0

    @cached_property
    def sources(self) -> dict[str, Source]:
        dataset = open_source(self.dataset)
        held_out = {"valid": self.valid, "test": self.test}
        given = {role: open_source(rows) for role, rows in held_out.items() if rows is not None}
        return {"train": dataset, **dataset.parts_by_role(), **given}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        found = {role: source.fingerprint() for role, source in self.sources.items()}
        if len(set(found.values())) < len(found):
            raise UserError("Two of --dataset, --valid and --test hold the same rows, which would flatter the scores.")
        return found


@dataclass(frozen=True)
class ClickLog:
    table: RawTable
    schema: Schema
    outcomes: Outcomes
    split: Split
    leaks: dict[str, str]

    def refuse_leaks(self) -> None:
        if not self.leaks:
            return
        findings = " ".join(f"Column {name!r} gives the label away: {how}." for name, how in self.leaks.items())
        flags = " ".join(f"--ignore {shlex.quote(name)}" for name in self.leaks)
        raise UserError(
            f"{findings} To leave out what is known only after the outcome, pass {flags}. "
            "For a column that really is known beforehand, pass --keep."
        )


def read_log(
    request: DataRequest, on_progress: OnProgress = lambda _: None, cut_roles: Sequence[str] | None = None
) -> ClickLog:
    """The `cut_roles` are taken out of the dataset. By default they are those that the request doesn't give."""
    table = RawTable(on_progress, overrides.ignored_names(request.overrides))
    given_rows = {"train": table.append(request.sources["train"])}
    given = overrides.resolved(request.overrides, table.names)
    target, given = _find_label(table, given)
    held_out = _labelled_parts(request, table, target)
    cut_roles = cut_roles or [role for role in HELD_OUT_ROLES if role not in held_out]
    parts = [_read_outcomes(table, "train", given_rows["train"], target, given)]

    on_progress("Looking for the event time and for requests")
    others = [name for name in table.names if name not in (target.column, given.weight, given.impressions)]
    survey = Survey.of(table, given_rows["train"], others)
    structure = Structure.of(table, survey, parts[0].labels, given, will_cut=bool(cut_roles))

    from_one_folder = {name for name in table.partitions if len(table.column(name).texts) == 1}
    unneeded = {*given.ignore, *from_one_folder} - {given.time, given.group}
    for role, source in held_out.items():
        given_rows[role] = table.append(source, [name for name in table.names if name not in unneeded])
        parts.append(_read_outcomes(table, role, given_rows[role], target, given))
    found = Outcomes.concatenate(parts)
    if request.overrides.time:
        refuse_earlier_parts(table, structure, given_rows)
    parted = split(table, structure, found.labels, given_rows, cut_roles, given, request.seed)
    for role, rows in parted.rows.items():
        by_time = f"They were cut by {parted.time!r}. Pass --shuffle, or more rows."
        found.select(rows).check_classes(role, by_time if parted.time and cut_roles else "Pass other rows.")

    on_progress("Inferring the columns")
    examiner = Examiner(table, given, structure, parted, found)
    features = [name for name in table.names if name != target.column]
    findings = dict(zip(features, table.map(examiner.examine, features)))
    _check_refresh(given, parted)
    specs = examiner.with_candidates({name: finding.spec for name, finding in findings.items()})
    schema = Schema(
        label=target,
        time=parted.time,
        refresh=given.refresh,
        shuffle=given.shuffle,
        requests=tuple(parted.requests),
        independent_rows=given.schema_file.independent_rows if given.schema_file else None,
        group=given.group,
        weight=given.weight,
        impressions=given.impressions,
        columns=specs,
        headerless=table.headerless,
    )
    if not schema.features:
        raise UserError("No column is left to learn from: all are constant, row ids or ignored.")
    leaks = {name: finding.leak for name, finding in findings.items() if finding.leak}
    return ClickLog(table, schema, found, parted, leaks)


def _check_refresh(given: Overrides, parted: Split) -> None:
    if given.refresh and not parted.time:
        raise UserError("--refresh needs rows that are split by their event time. Name it with --time.")
    if given.refresh and not parted.time_format:
        raise UserError(f"--refresh needs dates, but {parted.time!r} holds plain numbers. Write them as Unix times.")


def _find_label(table: RawTable, given: Overrides) -> tuple[Label, Overrides]:
    """The label, and the overrides with the impressions that it counts clicks among."""
    if counts := outcomes.find_counts(table, given):
        name = counts[0]
        given = given.replace(impressions=counts[1])
        reason = f"it counts the clicks among {given.impressions!r}"
    else:
        name, reason = (given.label, "given") if given.label else label.find_column(table)
    if name in (given.time, given.group, given.weight, given.impressions, *given.ignore):
        raise UserError(f"Column {name!r} is the label, so no other flag may name it.")
    if name in table.absences:
        raise UserError(f"{table.absences[name]} lacks the label {name!r}. Move it away, or pass a glob without it.")
    if counts:
        return Label(column=name, positive="1", negative="0", reason=reason), given
    found = label.describe(table.column(name), given.positive, reason)
    if given.schema_file and found.replace(reason=given.schema_file.label.reason) == given.schema_file.label:
        return given.schema_file.label, given  # with the reason for which it was first chosen
    return found, given


def _labelled_parts(request: DataRequest, table: RawTable, target: Label) -> dict[str, Source]:
    """The validation and test rows that were given. A competition's folder has a test file with no label."""
    parts = {role: source for role, source in request.sources.items() if role != "train"}
    if request.test is None and "test" in parts and not _has_label(parts["test"], table, target):
        logger.warning("%s has no label, so the test rows are cut from the training file.", parts.pop("test").name)
    return parts


def _has_label(source: Source, table: RawTable, target: Label) -> bool:
    for batch in source.batches(Hints(expected=table.names)):
        if table.headerless and batch.cells.num_columns == len(table.headerless) - 1:
            return False
        columns = batch.columns()
        name = names.find(target.column, columns)
        return name is not None and not values.is_missing(Column.of(name, columns[name]).texts).all()
    return True


def _read_outcomes(table: RawTable, role: str, rows: np.ndarray, target: Label, given: Overrides) -> Outcomes:
    columns = {name: table.sample(name, rows) for name in (target.column, given.impressions, given.weight) if name}
    try:
        return Outcomes.read(columns, target, given.impressions, given.weight)
    except UserError as error:
        raise UserError(f"In the {role} data: {error}") from None
