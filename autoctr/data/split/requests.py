"""Finding the columns that name a request or a page: something whose rows come at once, and never again."""

import numpy as np

from autoctr.data.columns.times import DAY
from autoctr.data.read import names
from autoctr.data.read.table import RawTable
from autoctr.data.split.survey import MIN_REPEATS, Survey, SurveyedColumn, chance_of_match

REQUEST_NAMES = (
    *("request", "req", "impression", "imp", "session", "visit"),
    *("search", "srch", "slate", "auction", "pageview", "pv", "display"),
)
DOUBTFUL_NAMES = ("page", "query", "q", "list", "group")  # these may also name what comes back, such as a web page
LASTING_WORDS = {"user", "userid", "uid", "customer", "member", "account", "device", "item", "itemid", "product", "ad"}
ID_ENDINGS = ("id", "uuid", "guid", "key", "hash", "token", "no", "number")
RARE_MATCH = 0.02  # two random rows share a request far less often than this
MOST = 0.9  # not all: a counter may start again, and a last page may be short
PAGE_SECONDS = 60
MIN_PAGE_ROWS, MAX_PAGE_ROWS = 3, 100  # on average, for a column whose name says nothing
MAX_SECOND_CLICKS = 0.2  # on a page, as a share of those that chance would give
MIN_PAGES_PER_OWNER = 2


def find(
    table: RawTable, survey: Survey, labels: np.ndarray, row_times: np.ndarray | None, dates: set[str]
) -> list[str]:
    """`labels` and `row_times` are those of the table's rows. The survey proposes, and all rows must bear it out."""
    sample_times = None if row_times is None else row_times[survey.rows]
    return [
        name
        for name, key in survey.keys.items()
        if name not in dates
        and _is_fine(key)
        and _is_request(key, survey, labels[survey.rows], sample_times)
        and _is_request(SurveyedColumn(table.column(name)), survey, labels, row_times)
    ]


def is_named_as_request(name: str) -> bool:
    return _is_named(name, REQUEST_NAMES + DOUBTFUL_NAMES)


def times_mark_pages(time_column: str, survey: Survey) -> bool:
    """With no request id, rows of one moment are still a page if they share a user."""
    moment = survey.keys[time_column]
    others = (key for name, key in survey.keys.items() if name != time_column and _is_fine(key))
    return _is_fine(moment) and any(moment.fixes(key.column.codes) for key in others)


def _is_request(key: SurveyedColumn, survey: Survey, labels: np.ndarray, row_times: np.ndarray | None) -> bool:
    name = key.column.name
    if row_times is not None and not key.fixes(row_times, DAY, MOST):
        return False
    if _is_surely_named(name):
        return True
    if LASTING_WORDS & set(names.words(name)) and not is_named_as_request(name):
        return False
    if row_times is not None and _are_exact(row_times):
        is_like_a_page = is_named_as_request(name) or len(key.column) >= MIN_PAGE_ROWS * len(key.column.texts)
        return key.fixes(row_times, PAGE_SECONDS if is_like_a_page else 0)
    if _has_one_click_each(key, labels):
        return True
    return key.comes_in_runs() and (is_named_as_request(name) or _is_shaped_like_pages(survey.keys[name], survey))


def _are_exact(row_times: np.ndarray) -> bool:
    return chance_of_match(np.unique(row_times, return_counts=True)[1]) < RARE_MATCH


def _is_fine(key: SurveyedColumn) -> bool:
    """Many values, of which some repeat."""
    counts = np.bincount(key.column.codes[key.is_filled])
    return len(key.repeats[0]) >= MIN_REPEATS and chance_of_match(counts) < RARE_MATCH


def _is_surely_named(name: str) -> bool:
    """A bare `search` may hold its words, and a bare `impression` a count."""
    key = names.key(name)
    return key in ("request", "session") or (_is_named(name, REQUEST_NAMES) and key not in REQUEST_NAMES)


def _is_named(name: str, stems: tuple[str, ...]) -> bool:
    """request_id, adRequestId and request, but not impression_count."""
    words = names.words(name)
    endings = {"".join(words[start:]) for start in range(len(words))}
    with_id = {stem + ending for stem in stems for ending in ID_ENDINGS}
    return bool(endings & with_id) or names.key(name) in stems


def _has_one_click_each(key: SurveyedColumn, labels: np.ndarray) -> bool:
    """Items on a page compete for the click, whereas a user's clicks make more of them likely."""
    later, first = key.repeats
    by_chance = labels[first].sum() * labels.mean()
    return bool(by_chance >= MIN_REPEATS and (labels[later] * labels[first]).sum() <= MAX_SECOND_CLICKS * by_chance)


def _is_shaped_like_pages(key: SurveyedColumn, survey: Survey) -> bool:
    """A file may also be sorted by user. But pages have one length, or belong to a user who comes back."""
    lengths = key.column.counts()
    if lengths.mean() > MAX_PAGE_ROWS:
        return False
    usual_length = np.bincount(lengths).argmax()
    if usual_length > 1 and (lengths == usual_length).mean() > MOST:
        return True
    owners = (other for other in survey.keys.values() if _is_fine(other) and key.fixes(other.column.codes))
    return any(len(owner.column.texts) <= len(lengths) / MIN_PAGES_PER_OWNER for owner in owners)
