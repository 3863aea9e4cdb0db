"""Reading a column's distinct texts as seconds since 1970, in UTC."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from autoctr.data.columns import values
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.errors import UserError

ISO, UNIX, SPREADSHEET = "ISO8601", "unix", "spreadsheet"
TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "day", "hour", "epoch", "at", "created"}
WRITTEN_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d( |$))|(\w+,? )?\d\d?[- ][A-Za-z]{3,9}\.?[- ]\d\d|(\w+,? )?[A-Za-z]{3,9}\.? \d\d?,? \d{4})"  # noqa: E501
DIGIT_FORMATS = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
SHORT_YEAR_DATES = ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y"]
EARLIEST, LATEST = 3e8, 4e9  # 1979 to 2096: a number outside is no time


def find_format(column: Column, named_as_time: bool = False, preferred: str | None = None) -> str | None:
    """How the column spells its times, or None if it holds none. Bare numbers need a name that says so."""
    texts = column.texts.filter(~values.is_missing(column.texts))
    if not len(texts):
        return None
    sample = texts.take(np.linspace(0, len(texts) - 1, min(len(texts), 2000)).astype(int))
    first = sample[len(sample) // 2].as_py().strip()
    if values.matches(sample, WRITTEN_DATE).mean() > 0.5:
        candidates = _written_formats(first)
    elif named_as_time or TIME_WORDS & set(names.words(column.name)):
        # 20101021 is a day, or an hour in 2020: the name decides.
        candidates = DIGIT_FORMATS.get(len(first.removesuffix(".0")), [])
        candidates = [*(candidates[::-1] if "hour" in names.words(column.name) else candidates), UNIX, SPREADSHEET]
    else:
        return None
    candidates += [preferred] if preferred else []
    probe = Column(column.name, sample, np.arange(len(sample)))
    fitting = []
    for candidate in candidates:
        seconds = _parse(probe, candidate)
        plausible = (seconds > EARLIEST) & (seconds < LATEST) if first[:5].isdigit() else np.isfinite(seconds)
        if plausible.mean() >= 1 - values.STRAY_SHARE:
            fitting.append((candidate, seconds))
    if preferred in dict(fitting):
        return preferred
    return _choose(column, fitting, first) if fitting else None


def as_seconds(column: Column, time_format: str | None) -> np.ndarray:
    """Another file may spell its times differently from the one that gave `time_format`."""
    seconds = _parse(column, time_format or ISO)
    if values.strays(column, seconds).any() and (other := find_format(column, named_as_time=True)):
        seconds = _parse(column, other)
    values.check_strays(column, seconds, "a time")
    return seconds


def _written_formats(example: str) -> list[str]:
    if re.match(r"\d{4}-\d\d-\d\d", example) and not example.upper().endswith("M"):
        return [ISO]
    with warnings.catch_warnings(action="ignore"):
        guessed = [guess_datetime_format(example, dayfirst=day_first) for day_first in (False, True)]
    formats = [*filter(None, guessed), *(date + clock for date in SHORT_YEAR_DATES for clock in CLOCKS)]
    formats += [date.replace("%y", "%Y") + clock for date in SHORT_YEAR_DATES for clock in CLOCKS]
    formats += [f.replace("%B", "%b") for f in formats] + [f.replace("%b", "%B") for f in formats]  # May is both
    return [f for f in dict.fromkeys(formats) if not re.match(r"%Y.%d|%m\.%d", f)]  # orders that nobody writes


def _choose(column: Column, fitting: list[tuple[str, np.ndarray]], example: str) -> str:
    (best, seconds), *others = sorted(fitting, key=lambda fit: int(np.isnan(fit[1]).sum()))
    for other, other_seconds in others:
        tied = np.isnan(seconds).sum() == np.isnan(other_seconds).sum()
        if tied and not example[:5].isdigit() and not np.array_equal(seconds, other_seconds, equal_nan=True):
            raise UserError(
                f"Column {column.name!r} holds dates such as {example!r}, which fit both {best} and {other}. "
                f"Save them as YYYY-MM-DD, or pass --time-format '{best}' or --time-format '{other}'."
            )
    return best


def _parse(column: Column, time_format: str) -> np.ndarray:
    if time_format == UNIX:
        numbers = values.try_numbers(column).copy()
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            numbers[numbers > LATEST] /= 1000
        return np.where((numbers >= 0) & (numbers <= LATEST), numbers, np.nan)
    if time_format == SPREADSHEET:  # days since 1900, here those of 2000 to 2049
        days = values.try_numbers(column)
        return np.where((days >= 36_526) & (days < 54_789), np.rint((days - 25_569) * 86_400), np.nan)
    texts = values.as_ids(column.texts).to_pandas()
    times = pd.to_datetime(texts, format=time_format, errors="coerce", utc=True)
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
