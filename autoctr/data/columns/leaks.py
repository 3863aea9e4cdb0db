"""Spotting a column that is known only after the outcome, and so can't be there when a prediction is needed.

A strong id says much about the label too. What gives an outcome away is that it is near certain, or that it stays at
rest (empty, 0, false) unless there was a click.
"""

import numpy as np
import pandas as pd

from autoctr.data.columns import values
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.read import names
from autoctr.data.read.column import Column

NEGATIVE, POSITIVE = 0, 1
MIN_ROWS = 20  # of each class
MIN_ROWS_PER_VALUE = 5
EXPLAINED_BY_VALUE = 0.95  # of the label's variance
EXPLAINED_BY_THRESHOLD = 0.75  # a number with an AUC of .95 explains about half
EXPLAINED_BY_NAMED_THRESHOLD = 0.25  # for a column that is named like an outcome
PRIOR_ROWS = 0.1  # just enough for a value that has no other row
MIN_FILLED_SHARE = 1 / 4  # of the negatives, in a column that is empty in all positives
MAX_MOVED_SHARE = 1 / 2  # of the negatives: an outcome is at rest in most of them
CHANCE_ERRORS = 4  # standard errors of a correlation
MIN_SURPRISE = 15  # minus the log of the chance of seeing this by luck
ONE_SIDED_PRECISION, ONE_SIDED_RATIO = 0.9, 50  # such rows are nearly all positive, and far likelier among positives
OUTCOME_ODDS = 2  # with a name that tells of an outcome, a far weaker tie is enough
SAME_RANKS, SIMILAR_RANKS = 0.98, 0.3  # correlations with the click rate of aggregated rows

OUTCOME_STEMS = ("conver", "purchas", "bought", "install", "revenue", "dwell", "scroll")
REPORT_WORDS = {"ctr", "cvr", "cost", "spend"}  # outcomes in a report of counts, but on one impression mostly history
OUTCOME_WORDS = {
    *("click", "clicked", "clicks"),
    *("like", "liked", "likes", "follow", "followed", "comment", "commented", "comments", "share", "shared", "shares"),
    *("forward", "hate", "dislike", "collect", "favorite", "favourite", "cart", "buy", "order", "ordered", "orders"),
    *("skip", "skipped", "bounce", "bounced", "finish", "finished", "play", "played", "watch", "watched", "read"),
}
HISTORY_WORDS = {
    *("p", "prob", "probability", "propensity", "affinity", "expected", "est", "estimated"),
    *("prev", "previous", "prior", "past", "last", "hist", "history", "historical", "before", "since", "ago", "ever"),
    *("recent", "lifetime", "avg", "mean", "total", "num", "n", "count", "cnt", "rate", "pred", "predicted", "score"),
    *("user", "item", "ad", "video", "author", "d", "day", "days", "week", "month", "ids", "seq", "sequence", "list"),
}


def find_leak(column: Column, amounts: np.ndarray | None, outcomes: Outcomes) -> str | None:
    """How the column gives the label away on these training rows, if it does. `amounts` are its texts as numbers."""
    is_outcome_name = _is_named_as_outcome(column.name)
    if outcomes.impressions is not None:
        row_numbers = None if amounts is None else amounts[column.codes]
        return _leak_among_counts(
            row_numbers,
            outcomes.labels,
            outcomes.impressions,
            is_outcome_name or names.key(column.name) in REPORT_WORDS,
        )
    # [texts, 2]: the negative and the positive rows that hold each text
    cells = 2 * column.codes.astype(np.intp) + outcomes.labels
    tally = np.bincount(cells, minlength=2 * len(column.texts)).reshape(-1, 2)
    total = tally.sum(0)
    if total.min() < MIN_ROWS:
        return None
    filled = total - tally[values.is_missing(column.texts)].sum(0)
    if _is_nearly_all_positive(filled, total):
        return "it is filled almost only in positive rows"
    is_often_filled = filled[NEGATIVE] > MIN_FILLED_SHARE * total[NEGATIVE]
    if not filled[POSITIVE] and is_often_filled and _surprise(filled, total) > MIN_SURPRISE:
        return "it is filled only in negative rows"

    resting = tally[:, NEGATIVE].argmax()
    moved = total - tally[resting]
    rest = repr(column.texts[resting].as_py()[:30])
    if _is_nearly_all_positive(moved, total):
        return f"it differs from {rest} almost only in positive rows"
    if is_outcome_name and moved[NEGATIVE] < MAX_MOVED_SHARE * total[NEGATIVE] and _odds_differ(moved, total):
        return f"it is named like an outcome, and whether it is {rest} goes with the label"

    if _explained_by_value(tally) > EXPLAINED_BY_VALUE:
        return "its value alone tells the label"
    limit = EXPLAINED_BY_NAMED_THRESHOLD if is_outcome_name else EXPLAINED_BY_THRESHOLD
    if amounts is not None and _explained_by_threshold(amounts, tally) > limit:
        return "one threshold on it tells much of the label"
    return None


def _is_named_as_outcome(name: str) -> bool:
    words = set(names.words(name))
    tells_of_outcome = words & OUTCOME_WORDS or any(word.startswith(OUTCOME_STEMS) for word in words)
    return bool(tells_of_outcome) and not words & HISTORY_WORDS and not any(word.isdigit() for word in words)


def _is_nearly_all_positive(marked: np.ndarray, total: np.ndarray) -> bool:
    """`marked` counts the negatives and positives among some rows, and `total` among all."""
    if not marked[POSITIVE] or marked[POSITIVE] < ONE_SIDED_PRECISION * marked.sum():
        return False
    shares = marked / total
    return bool(shares[POSITIVE] > ONE_SIDED_RATIO * shares[NEGATIVE] and _surprise(marked, total) > MIN_SURPRISE)


def _odds_differ(marked: np.ndarray, total: np.ndarray) -> bool:
    log_odds = np.log((marked + 0.5) / (total - marked + 0.5))
    is_strong = abs(log_odds[POSITIVE] - log_odds[NEGATIVE]) > np.log(OUTCOME_ODDS)
    return bool(is_strong and _surprise(marked, total) > MIN_SURPRISE / 2)


def _surprise(marked: np.ndarray, total: np.ndarray) -> float:
    """The log-likelihood gained by tying the mark to the label: half the statistic of a G-test."""
    table = np.stack([marked, total - marked])
    by_chance = np.outer(table.sum(1), total) / total.sum()
    seen = table > 0
    return float(table[seen] @ np.log(table[seen] / by_chance[seen]))


def _leak_among_counts(
    row_numbers: np.ndarray | None, rates: np.ndarray, impressions: np.ndarray, is_outcome_name: bool
) -> str | None:
    """A report's CTR follows the click rate. So do its conversions and its cost, for each impression."""
    if row_numbers is None or len(rates) < MIN_ROWS:
        return None
    frame = pd.DataFrame({"rate": rates, "plain": row_numbers, "per impression": row_numbers / impressions.clip(1)})
    correlations = frame.corr("spearman")["rate"].drop("rate")
    by_chance = CHANCE_ERRORS / np.sqrt(len(frame))
    if (correlations > max(SIMILAR_RANKS if is_outcome_name else SAME_RANKS, by_chance)).any():
        return "it follows each row's click rate"
    has_clicks = rates > 0
    if min(has_clicks.sum(), (~has_clicks).sum()) >= MIN_ROWS and ((row_numbers > 0) == has_clicks).all():
        return "it is above 0 in just the rows with clicks"
    return None


def _explained_by_value(tally: np.ndarray) -> float:
    """The share of the label's variance that each value's click rate explains, each row being left out of its own."""
    is_frequent = tally.sum(1) >= MIN_ROWS_PER_VALUE
    negatives, positives = np.vstack([tally[is_frequent], tally[~is_frequent].sum(0)]).T
    n_rows = tally.sum()
    rate = positives.sum() / n_rows
    n_others = negatives + positives - 1 + PRIOR_ROWS
    for_negative = (positives + PRIOR_ROWS * rate) / n_others
    for_positive = for_negative - 1 / n_others
    squared_error = negatives @ for_negative**2 + positives @ (1 - for_positive) ** 2
    return float(1 - squared_error / (n_rows * rate * (1 - rate)))


def _explained_by_threshold(amounts: np.ndarray, tally: np.ndarray) -> float:
    """The share of the label's variance that the best cut explains."""
    ranks = np.unique(amounts, return_inverse=True)[1]
    n_rows = tally.sum()
    rate = tally[:, POSITIVE].sum() / n_rows
    n_below = np.bincount(ranks, tally.sum(1)).cumsum()[:-1]
    excess = np.bincount(ranks, tally[:, POSITIVE]).cumsum()[:-1] - rate * n_below
    return float((excess**2 / (n_below * (n_rows - n_below) * rate * (1 - rate))).max(initial=0))
