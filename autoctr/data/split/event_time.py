"""Finding the column that says when each row happened, among dates that only describe a user or an item."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from autoctr.data.columns import numbers, times, values
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.table import RawTable
from autoctr.data.split.survey import NEARLY_ALL, Survey
from autoctr.errors import UserError

PLAIN_WORDS = {"time", "timestamp", "stamp", "ts", "t", "date", "datetime", "dt", "ds", "day", "week", "hour", "epoch"}
UNIT_WORDS = {"ms", "us", "ns", "s", "sec", "utc", "unix", "local", "id", "index", "idx"}
EVENT_WORDS = {"event", "impression", "imp", "request", "req", "log", "logged", "shown", "show", "served", "click"}
ATTRIBUTE_STEMS = (
    *("sign", "regist", "join", "member", "account", "birth", "born", "dob", "upload", "publish", "releas", "launch"),
    *("expir", "first", "last", "prev", "since"),
)
MAX_UNDATED_SHARE = 0.05  # such rows train. More of them could bring much of the future into training.
MAX_BACK_STEPS = 0.1  # for each step forward, in a column that counts as in order


@dataclass(frozen=True)
class DateColumn:
    name: str
    seconds: np.ndarray  # in the survey's rows
    is_named_as_event: bool
    is_in_order: bool
    varies_within_ids: bool

    @property
    def n_signs(self) -> int:
        return self.is_named_as_event + self.is_in_order + self.varies_within_ids

    @property
    def is_bare_day(self) -> bool:
        return not np.nan_to_num(self.seconds % times.DAY).any()

    def agrees_with(self, other: "DateColumn") -> bool:
        """As a day does with its exact time, or a time with that of its logging."""
        lag = min(times.DAY, np.nanmax(self.seconds) - np.nanmin(self.seconds))
        return bool((np.abs(self.seconds - other.seconds) > lag).mean() <= 1 - NEARLY_ALL)


def find_formats(table: RawTable, survey: Survey, preferred: str | None, optional: Collection[str]) -> dict[str, str]:
    """The format of each column that holds dates. Those that are `optional` may stay ambiguous."""
    formats = {}
    for name, key in survey.keys.items():
        try:
            found = times.find_format(key.column, preferred=preferred)
        except UserError:  # a row outside the survey may tell day from month
            found = None if name in optional else times.find_format(table.column(name), preferred=preferred)
        if found:
            formats[name] = found
    return formats


def find(survey: Survey, formats: dict[str, str], ignored: Collection[str]) -> str | None:
    """The event time, None if the log has none, or an error that asks. An ignored column is the last resort."""
    dates = [date for name, spelling in formats.items() if (date := _examine(name, spelling, survey, formats))]
    candidates = [date for date in dates if not _is_named_as_attribute(date.name)]
    candidates = [candidate for candidate in candidates if candidate.name not in ignored] or candidates
    if not candidates:
        counter = next((name for name, key in survey.keys.items() if _counts_time(key.column)), None)
        # A log of signups or uploads has its event time under such a name.
        doubtful = [date.name for date in dates if date.is_in_order and date.varies_within_ids]
        if doubtful and not counter:
            raise _question(doubtful)
        return counter
    leader = max(candidates, key=lambda candidate: (candidate.n_signs, -np.nanmean(candidate.seconds)))
    alike = [candidate for candidate in candidates if leader.agrees_with(candidate)]
    rivals = [c.name for c in candidates if c.n_signs == leader.n_signs and not leader.agrees_with(c)]
    if rivals or not leader.n_signs:
        raise _question([leader.name, *rivals])
    exact = [candidate for candidate in alike if not candidate.is_bare_day]
    return (exact[0] if leader.is_bare_day and exact else leader).name


def read(column: Column, time_format: str | None) -> np.ndarray:
    """Each row's time, or NaN. With no format it is a plain number, such as a day's index."""
    parsed = times.as_seconds(column, time_format) if time_format else numbers.of(column)
    return parsed[column.codes]


def refuse_undated(column: Column, row_times: np.ndarray) -> None:
    is_undated = np.isnan(row_times)
    if is_undated.mean() > MAX_UNDATED_SHARE:
        flagged = np.bincount(column.codes, is_undated, len(column.texts)) > 0
        raise UserError(
            f"The rows are split by {column.name!r}, but {is_undated.mean():.0%} of them have no time there, first "
            f"{column.example(flagged)}. Fill those cells, name another column with --time, or pass --shuffle."
        )


def refuse_any_undated(column: Column, time_format: str | None) -> None:
    is_undated = ~np.isfinite(read(column, time_format))
    if is_undated.any():
        flagged = np.bincount(column.codes, is_undated, len(column.texts)) > 0
        raise UserError(
            f"Column {column.name!r} has no time in {is_undated.sum():,} rows, first {column.example(flagged)}, so "
            "they may have been counted before. Fill those cells, or remove the rows."
        )


def describe(time: float, time_format: str | None) -> str:
    return times.describe(time) if time_format else f"{time:.15g}"


def _question(dates: list[str]) -> UserError:
    return UserError(
        f"Which column says when each row happened, if any? With dates: {names.listed(dates)}. "
        "Pass --time to train on the past and test on the future, or --shuffle for a random split."
    )


def _examine(name: str, time_format: str, survey: Survey, dates: Collection[str]) -> DateColumn | None:
    seconds = read(survey.keys[name].column, time_format)
    known = seconds[np.isfinite(seconds)]
    if len(known) < len(seconds) / 2 or known.min() == known.max():
        return None
    is_fixed = any(key.fixes(seconds) for other, key in survey.keys.items() if other not in dates)
    candidate = DateColumn(name, seconds, _is_named_as_event(name), _is_in_order(known), not is_fixed)
    # An id fixes a request's time as it does a signup's. But only the signup is commonly a bare day.
    return None if candidate.is_bare_day and not candidate.n_signs else candidate


def _counts_time(column: Column) -> bool:
    """Plain numbers, such as the seconds or the days since the log began."""
    words = set(names.words(column.name))
    if not words & PLAIN_WORDS or not words <= PLAIN_WORDS | UNIT_WORDS | EVENT_WORDS:
        return False
    parsed = numbers.parse(column.texts)
    if values.strays(column, parsed).any() or np.isfinite(parsed).sum() < 2:
        return False
    return bool(words & {"timestamp", "stamp", "ts"}) or _is_in_order(parsed[column.codes], strictly=True)


def _is_in_order(row_times: np.ndarray, strictly: bool = False) -> bool:
    """Oldest or newest first. Late arrivals, or the start of another user's rows, may step back now and then."""
    steps = np.diff(row_times)
    n_forward = (steps > 0).sum()
    n_back = (steps < 0).sum()
    return bool(min(n_forward, n_back) <= (0 if strictly else MAX_BACK_STEPS * max(n_forward, n_back)))


def _is_named_as_event(name: str) -> bool:
    words = set(names.words(name))
    return bool(words & EVENT_WORDS or (words & PLAIN_WORDS and words <= PLAIN_WORDS | UNIT_WORDS))


def _is_named_as_attribute(name: str) -> bool:
    return any(word.startswith(ATTRIBUTE_STEMS) for word in names.words(name))
