"""Deciding how a log is split, and splitting it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autoctr.data.columns import times
from autoctr.data.columns.schema import Overrides
from autoctr.data.read.table import RawTable
from autoctr.data.split import clusters, copies, cut, event_time, requests
from autoctr.data.split.survey import Survey
from autoctr.errors import UserError

HELD_OUT_ROLES = ("valid", "test")
OVERLAP = 0.05  # of a given part may lie among the training rows, and it still counts as later or as new


@dataclass(frozen=True)
class Structure:
    """What the rows of `--dataset` show before they are split."""

    survey: Survey
    time_formats: dict[str, str]  # of every column that holds dates
    event_time: str | None
    requests: list[str]

    @classmethod
    def of(cls, table: RawTable, survey: Survey, labels: np.ndarray, given: Overrides, will_cut: bool) -> "Structure":
        formats = _time_formats(table, survey, given)
        time = _event_time(survey, formats, given, asks=will_cut and not given.shuffle)
        if time and time not in formats:
            named = times.find_format(table.column(time), named_as_time=True, preferred=given.time_format)
            if named:
                formats[time] = named
        if given.schema_file and given.schema_file.requests is not None:
            return cls(survey, formats, time, [name for name in given.schema_file.requests if name in survey.keys])
        row_times = event_time.read(table.column(time), formats.get(time)) if time else None
        found = requests.find(table, survey, labels, row_times, {*formats, time or ""})
        return cls(survey, formats, time, found)


@dataclass(frozen=True)
class Split:
    rows: dict[str, np.ndarray]  # train, valid and test, each in file order
    cut_roles: Sequence[str]  # those that the user didn't give
    time: str | None  # the column that orders the rows
    time_format: str | None  # None if it holds plain numbers
    requests: list[str]
    clusters: np.ndarray | None
    is_copy: np.ndarray | None  # of an earlier row
    periods: dict[str, tuple[str, str]]  # each part's first and last time


def split(
    table: RawTable,
    structure: Structure,
    labels: np.ndarray,
    given_rows: dict[str, np.ndarray],
    cut_roles: Sequence[str],
    given: Overrides,
    seed: int,
) -> Split:
    """`given_rows` has the rows of `--dataset` as `train`, from which the `cut_roles` are taken."""
    own = slice(len(given_rows["train"]))
    time, row_times = _order(table, structure, given_rows, given)
    groupings = _requests(table, structure, given_rows, given, row_times)
    families = _copies(table, structure.survey, labels[own], given, list(groupings))
    row_clusters = clusters.joined([ids for ids in (*groupings.values(), families) if ids is not None])

    own_clusters = None if row_clusters is None else row_clusters[own]
    own_times = None if row_times is None else clusters.latest_times(row_clusters, row_times)[own]
    rows = given_rows | cut.cut(labels[own], cut_roles, seed, own_times, own_clusters)
    rows = {role: rows[role] for role in ("train", *HELD_OUT_ROLES) if role in rows}

    is_copy = None if families is None else families != np.arange(len(families))
    time_format = structure.time_formats.get(time or "")
    periods = {} if row_times is None else _periods(rows, row_times, time_format)
    return Split(rows, cut_roles, time, time_format, list(groupings), row_clusters, is_copy, periods)


def refuse_earlier_parts(table: RawTable, structure: Structure, given_rows: dict[str, np.ndarray]) -> None:
    """For a user who asked for a split by time, and gave parts too."""
    time = structure.event_time
    if time is None or len(given_rows) == 1:
        return
    row_times = event_time.read(table.column(time), structure.time_formats.get(time))
    n_own = len(given_rows["train"])
    if (row_times[n_own:] < np.fmax.reduce(row_times[:n_own])).any():
        raise UserError(f"With --time, no training row may be later than a validation or test row, by {time!r}.")


def _periods(rows: dict[str, np.ndarray], row_times: np.ndarray, time_format: str | None) -> dict[str, tuple[str, str]]:
    periods = {}
    for role, part in rows.items():
        known = row_times[part][np.isfinite(row_times[part])]
        if len(known):
            periods[role] = event_time.describe(known.min(), time_format), event_time.describe(known.max(), time_format)
    return periods


def _time_formats(table: RawTable, survey: Survey, given: Overrides) -> dict[str, str]:
    """A schema's format holds as long as it fits the file."""
    schema = given.schema_file
    specs = schema.columns if schema and not given.time_format else {}
    saved = {
        name: spec.time_format
        for name, spec in specs.items()
        if spec.time_format and name in survey.keys and times.fits(survey.keys[name].column, spec.time_format)
    }
    others = Survey(survey.rows, {name: key for name, key in survey.keys.items() if name not in saved})
    unread_as_dates = {*given.ignore, *given.categorical, *given.numeric, *given.multi}
    if schema:
        unread_as_dates |= {name for name in others.keys if not schema.is_date(name)}
    return saved | event_time.find_formats(table, others, given.time_format, unread_as_dates - {given.time})


def _event_time(survey: Survey, formats: dict[str, str], given: Overrides, asks: bool) -> str | None:
    """Where it is unclear, the user is asked only if a split hangs on the answer."""
    if given.time:
        return given.time
    try:
        return event_time.find(survey, formats, given.ignore)
    except UserError:
        if asks:
            raise
        return None


def _order(
    table: RawTable, structure: Structure, given_rows: dict[str, np.ndarray], given: Overrides
) -> tuple[str | None, np.ndarray | None]:
    """The event time and each row's, unless the rows are shuffled, by the flag or by the user's own test part."""
    time = structure.event_time
    if time is None or given.shuffle:
        return None, None
    column = table.column(time)
    row_times = event_time.read(column, structure.time_formats.get(time))
    own_times = row_times[given_rows["train"]]
    if "test" in given_rows and np.isfinite(own_times).any():
        is_later = row_times[given_rows["test"]] >= np.nanquantile(own_times, 1 - OVERLAP)
        if is_later.mean() < 1 - OVERLAP:
            return None, None
    event_time.refuse_undated(column.select(given_rows["train"]), own_times)
    return time, row_times


def _requests(
    table: RawTable,
    structure: Structure,
    given_rows: dict[str, np.ndarray],
    given: Overrides,
    row_times: np.ndarray | None,
) -> dict[str, np.ndarray]:
    """For each column that names a request, a number for each row."""
    candidates = list(structure.requests)
    moment = structure.event_time
    schema = given.schema_file
    is_settled = schema is not None and schema.requests is not None and schema.time is None
    if moment and row_times is None and not is_settled and requests.times_mark_pages(moment, structure.survey):
        candidates.append(moment)
    groupings = {name: clusters.of_column(table.column(name), row_times) for name in candidates}
    theirs = given_rows.get("valid", given_rows.get("test"))
    if theirs is None:
        return groupings
    # Where the user's own parts share requests, so will the rows that the model is meant for.
    own = given_rows["train"]
    return {
        name: groups for name, groups in groupings.items() if np.isin(groups[theirs], groups[own]).mean() <= OVERLAP
    }


def _copies(
    table: RawTable, survey: Survey, own_labels: np.ndarray, given: Overrides, request_columns: list[str]
) -> np.ndarray | None:
    """For each row, the first row that it is a copy of, or else itself."""
    if given.schema_file and given.schema_file.independent_rows:
        return None
    unread = {*given.ignore, *(given.schema_file.ignored if given.schema_file else ())} - set(request_columns)
    return copies.find(table, survey, [name for name in survey.keys if name not in unread], own_labels)
