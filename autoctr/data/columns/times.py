"""Reading texts as seconds since 1970, in UTC. Each text is read by itself, given the format that training settled."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from autoctr.data.columns import ids, numbers, values
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.errors import UserError

ISO, UNIX, SPREADSHEET = "ISO8601", "unix", "spreadsheet"
TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "ds", "day", "hour", "epoch", "at", "created"}
DAY_AND_MONTH = r"^\s*\d\d?[-/]\d\d?[-/]"  # in either order. With points the day comes first.
WRITTEN_DATE = "|".join(
    [
        r"^\s*\d{4}[-/.]\d\d?[-/.]\d",
        r"^\s*\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d( |$))",
        r"^\s*(\w+,? )?\d\d?[- ][A-Za-z]{3,9}\.?[- ]\d\d",
        r"^\s*(\w+,? )?[A-Za-z]{3,9}\.? \d\d?,? \d{4}",
        r"^\s*(19|20)\d\d-(0[1-9]|1[0-2])\s*$",  # a month
        r"^\s*\d{8}T\d{4}",  # ISO with no dashes
        r"^\s*\d\d/[A-Za-z]{3}/\d{4}",  # a web server's log
        r"^\s*[A-Za-z]{3} [A-Za-z]{3} +\d\d? \d\d:\d\d",  # C's ctime
    ]
)
DIGIT_FORMATS = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 12: ["%Y%m%d%H%M"], 14: ["%Y%m%d%H%M%S"]}
ONLY_DIGITS = r"(%\w)+"
CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
SHORT_YEAR_DATES = ["%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y"]
OTHER_FORMATS = ["%d/%b/%Y:%H:%M:%S %z", "%d/%b/%Y:%H:%M:%S", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S %z %Y"]
SAMPLE_TEXTS = 2000
HOUR, DAY = 3600, 86_400
EARLIEST, LATEST = 3e8, 4e9  # 1979 to 2096: a number outside is no time
UNNAMED_YEARS = 8e8, 2.2e9  # 1995 to 2039, for a number whose name says nothing
MOST = 0.5  # of a column's texts
N_MONTHS = 12
# A spreadsheet counts days from 1900.
SPREADSHEET_1970, SPREADSHEET_2000, SPREADSHEET_2050 = 25_569, 36_526, 54_789
# For a number whose name says nothing to pass as a Unix time:
MIN_UNNAMED_TEXTS = 20
MAX_BACKWARD_SHARE = 0.01  # of the steps from row to row, in a log that is in time order
MIN_RAYLEIGH = 10  # chance gives such a daily rhythm once in e^10 columns


def find_format(column: Column, named_as_time: bool = False, preferred: str | None = None) -> str | None:
    """How the column spells its times, or None if it holds none."""
    sample = column.spread(SAMPLE_TEXTS).texts
    sample = sample.filter(~values.is_missing(sample))
    if not len(sample):
        return None
    example = sample[len(sample) // 2].as_py().strip()
    is_written = values.matches(sample, WRITTEN_DATE).mean() > MOST
    if is_written:
        candidates = _written_formats(example)
    elif named_as_time or TIME_WORDS & set(names.words(column.name)):
        # 20101021 is a day, or an hour in 2020: the name decides.
        candidates = DIGIT_FORMATS.get(len(example.removesuffix(".0")), [])
        candidates = [*(candidates[::-1] if "hour" in names.words(column.name) else candidates), UNIX, SPREADSHEET]
    else:
        return UNIX if _behaves_like_unix_time(column, sample) else None
    fitting = {}
    for candidate in [*candidates, preferred] if preferred else candidates:
        seconds = _parse(sample, candidate)
        plausible = np.isfinite(seconds) if is_written else (seconds > EARLIEST) & (seconds < LATEST)
        if plausible.mean() >= 1 - values.STRAY_SHARE:
            fitting[candidate] = seconds
    if preferred in fitting:
        return preferred
    if is_written and len(fitting) > 1:
        return _choose_order(column, fitting)
    if is_written and not fitting and np.isfinite(_any_spelling(sample, day_first=False)).mean() > MOST:
        return ISO  # several spellings, which `as_seconds` reads one by one
    return next(iter(fitting), None)


def fits(column: Column, time_format: str) -> bool:
    sample = column.spread(SAMPLE_TEXTS)
    return values.strays(sample, _parse(sample.texts, time_format)).mean() <= values.STRAY_SHARE


def as_seconds(column: Column, time_format: str | None) -> np.ndarray:
    """Each text's time. The array is shared, so it is read-only."""
    time_format = time_format or ISO
    if time_format not in column.seconds:
        seconds = _read(column, time_format)
        seconds.flags.writeable = False
        column.seconds[time_format] = seconds
    return column.seconds[time_format]


def from_unix(amounts: np.ndarray) -> np.ndarray:
    """Seconds since 1970, from those or from milli-, micro- or nanoseconds."""
    for _unit in ("milli", "micro", "nano"):
        amounts = np.where(amounts > LATEST, amounts / 1000, amounts)
    return np.where((amounts >= 0) & (amounts <= LATEST), amounts, np.nan)


def _read(column: Column, time_format: str) -> np.ndarray:
    """Another file may spell its times in another way. That is read too, unless it leaves day and month in doubt."""
    seconds = _parse(column.texts, time_format)
    if time_format == UNIX:  # 20240301 is no second of 1970
        is_other = values.strays(column, np.where(seconds > EARLIEST, seconds, np.nan))
    else:
        is_other = values.strays(column, seconds)
    if is_other.any():
        others = _other_spellings(column, is_other, time_format)
        seconds[is_other] = np.where(np.isnan(others), seconds[is_other], others)
    return seconds


def may_replace(saved_format: str | None, given_format: str) -> bool:
    """Bare digits such as %y%m%d%H can't be told again without their format, so only one of that sort replaces it."""
    return not re.fullmatch(ONLY_DIGITS, saved_format or "") or bool(re.fullmatch(ONLY_DIGITS, given_format))


def describe(seconds: float) -> str:
    return np.datetime_as_string(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def _behaves_like_unix_time(column: Column, sample: pa.Array) -> bool:
    """Ids can be of the same size. But the rows of a log come in time order, or at least keep to hours of the day."""
    are_long_numbers = values.matches(sample[:MIN_UNNAMED_TEXTS], r"^\s*[1-9](\d{8}|\.\d+[eE])").all()
    if not are_long_numbers or names.key(column.name).endswith("id"):
        return False
    seconds = _parse(sample, UNIX)
    low, high = UNNAMED_YEARS
    if ((seconds > low) & (seconds < high)).mean() < 1 - values.STRAY_SHARE or len(seconds) < MIN_UNNAMED_TEXTS:
        return False
    seconds = seconds[np.isfinite(seconds)]
    by_row = _parse(column.texts, UNIX)[column.codes]
    if np.ptp(seconds) > HOUR and (np.diff(by_row) < 0).mean() < MAX_BACKWARD_SHARE:
        return True
    # Rayleigh's test on one value for each hour that occurs, so that a few runs of ids can't pass for a rhythm.
    hours = np.unique(seconds // HOUR)
    rhythm = np.abs(np.exp(2j * np.pi * hours / 24).mean())
    return bool(len(hours) * rhythm**2 > MIN_RAYLEIGH)


def _written_formats(example: str) -> list[str]:
    if re.match(r"\d{4}-\d\d(-\d\d|$)|\d{8}T", example) and not example.upper().endswith("M"):
        return [ISO]
    with warnings.catch_warnings(action="ignore"):
        guessed = [guess_datetime_format(example, dayfirst=day_first) for day_first in (False, True)]
    formats = [*filter(None, guessed), *(date + clock for date in SHORT_YEAR_DATES for clock in CLOCKS)]
    formats += OTHER_FORMATS
    formats += [date.replace("%y", "%Y") + clock for date in SHORT_YEAR_DATES for clock in CLOCKS]
    formats += [f.replace("%B", "%b") for f in formats] + [f.replace("%b", "%B") for f in formats]  # May is both
    return [f for f in dict.fromkeys(formats) if not re.match(r"%Y.%d|%m\.%d", f)]  # orders that nobody writes


def _choose_order(column: Column, fitting: dict[str, np.ndarray]) -> str:
    n_failures = {candidate: int(np.isnan(seconds).sum()) for candidate, seconds in fitting.items()}
    best = min(fitting, key=n_failures.__getitem__)
    for other, seconds in fitting.items():
        if n_failures[other] == n_failures[best] and not np.array_equal(seconds, fitting[best], equal_nan=True):
            example = column.texts.filter(~values.is_missing(column.texts))[0].as_py()
            raise UserError(
                f"Column {column.name!r} holds dates such as {example!r}, which fit both {best} and {other}. "
                f"Save them as YYYY-MM-DD, or pass --time-format '{best}' or --time-format '{other}'."
            )
    return best


def _other_spellings(column: Column, chosen: np.ndarray, time_format: str) -> np.ndarray:
    """The seconds of the `chosen` texts, which `time_format` doesn't fit."""
    texts = column.texts.filter(chosen)
    is_date = values.matches(texts, WRITTEN_DATE)
    trained_order = re.match(r"%([dm])[-/]%[dm]", time_format)
    day_first = trained_order[1] == "d" if trained_order else None

    seconds = np.empty(len(texts))
    seconds[~is_date] = _any_number(texts.filter(~is_date))
    seconds[is_date] = _any_spelling(texts.filter(is_date), bool(day_first))

    has_order = values.matches(texts, DAY_AND_MONTH) & np.isfinite(seconds)
    is_unsure = np.zeros(len(column.texts), bool)
    is_unsure[np.flatnonzero(chosen)[has_order]] = _order_is_in_doubt(texts.filter(has_order), day_first)
    if is_unsure.any():
        raise UserError(
            f"Column {column.name!r} was read as {time_format}, but has {column.example(is_unsure)}, so the order of "
            "day and month is in doubt. Save the dates as YYYY-MM-DD, or pass --time-format, such as '%d/%m/%Y'."
        )
    return seconds


def _any_number(texts: pa.Array) -> np.ndarray:
    """By the first of the formats for bare numbers that gives a plausible time."""
    seconds = np.full(len(texts), np.nan)
    lengths = pc.binary_length(ids.as_ids(texts)).to_numpy()
    candidates = {formats[0]: lengths == length for length, formats in DIGIT_FORMATS.items()}
    candidates |= dict.fromkeys((UNIX, SPREADSHEET), np.ones(len(texts), bool))
    for candidate, may_fit in candidates.items():
        rest = may_fit & np.isnan(seconds)
        if rest.any():
            found = _parse(texts.filter(rest), candidate)
            seconds[rest] = np.where((found > EARLIEST) & (found < LATEST), found, np.nan)
    return seconds


def _order_is_in_doubt(texts: pa.Array, day_first: bool | None) -> np.ndarray:
    """For texts that start with a day and a month. `day_first` is the order in training, if there was one."""
    leading = pc.extract_regex(texts, r"(?P<first>\d+)\D(?P<second>\d+)")
    first, second = (leading.field(name).cast(pa.int64()).to_numpy() for name in ("first", "second"))
    if day_first is None:
        return (first <= N_MONTHS) & (second <= N_MONTHS) & (first != second)
    months = second if day_first else first
    return months > N_MONTHS  # the order has changed, so other rows are misread


def _any_spelling(texts: pa.Array, day_first: bool) -> np.ndarray:
    """ISO dates are quick. The others go through dateutil, one by one."""
    seconds = _parse(texts, ISO)
    texts = pc.replace_substring_regex(texts, r"(/\d{4}):", r"\1 ")  # a web server's 22/Jan/2024:20:00:00
    puts_day_first = values.matches(texts, r"^\s*\d\d?[-/.]" if day_first else r"^\s*\d\d?\.")
    for order in (False, True):
        if (rest := np.isnan(seconds) & (puts_day_first == order)).any():
            seconds[rest] = _by_pandas(texts.filter(rest), "mixed", order)
    return seconds


def _parse(texts: pa.Array, time_format: str) -> np.ndarray:
    if time_format == UNIX:
        return from_unix(numbers.parse(texts))
    if time_format == SPREADSHEET:
        days = numbers.parse(texts)
        is_plausible = (days >= SPREADSHEET_2000) & (days < SPREADSHEET_2050)
        return np.where(is_plausible, np.rint((days - SPREADSHEET_1970) * DAY), np.nan)
    if time_format == ISO and (seconds := _by_arrow(texts)) is not None:
        return seconds
    return _by_pandas(texts, time_format)


def _by_arrow(texts: pa.Array) -> np.ndarray | None:
    """Far quicker than pandas, but only if all texts are strict ISO dates, and all or none have a zone."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            texts[:1].cast(pa.timestamp("us", zone))  # Arrow is slow to fail, as it describes each failure
            return texts.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False).view(np.int64) / 1e6
    return None


def _by_pandas(texts: pa.Array, time_format: str, day_first: bool = False) -> np.ndarray:
    texts = ids.as_ids(texts)
    if time_format == ISO and values.holds_any(texts, b"UG"):
        texts = pc.replace_substring_regex(texts, r"\s*(UTC|GMT)$", "")  # as BigQuery writes them
    texts = pc.if_else(values.matches(texts, r"\d"), texts, None)  # pandas would read "now"
    try:
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(texts.to_pandas(), format=time_format, dayfirst=day_first, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UserError(f"{time_format!r} is not a time format ({error}). Write it like '%d/%m/%Y %H:%M'.") from None
    microseconds = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (microseconds - np.datetime64(0, "us")) / np.timedelta64(1, "s")
