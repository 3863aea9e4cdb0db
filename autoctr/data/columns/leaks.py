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

MIN_ROWS = 20  # of each class
MIN_ROWS_PER_VALUE = 5
EXPLAINED_BY_VALUE = 0.95  # of the label's variance
EXPLAINED_BY_THRESHOLD = 0.75  # a number with an AUC of .95 explains about half
MIN_SURPRISE = 15  # minus the log of the chance of seeing this by luck
ONE_SIDED_PRECISION, ONE_SIDED_RATIO = 0.9, 50  # such rows are nearly all positive, and far likelier among positives
OUTCOME_ODDS = 2  # with a name that tells of an outcome, a far weaker tie is enough
SAME_RANKS, SIMILAR_RANKS = 0.98, 0.3  # correlations with the click rate of aggregated rows

OUTCOME_STEMS = (
    "click",
    "conver",
    "purchas",
    "bought",
    "install",
    "revenue",
    "dwell",
    "scroll",
    "ctr",
    "spend",
    "cost",
)
OUTCOME_WORDS = {
    *("like", "liked", "likes", "follow", "followed", "comment", "commented", "comments", "share", "shared", "shares"),
    *("forward", "hate", "dislike", "collect", "favorite", "favourite", "cart", "buy", "order", "ordered", "orders"),
    *("skip", "skipped", "bounce", "bounced", "finish", "finished", "play", "played", "watch", "watched", "read"),
}
HISTORY_WORDS = {
    *("prev", "previous", "prior", "past", "last", "hist", "history", "historical", "before", "since", "ago", "ever"),
    *("recent", "lifetime", "avg", "mean", "total", "num", "n", "count", "cnt", "rate", "pred", "predicted", "score"),
    *("user", "item", "ad", "video", "author", "d", "day", "days", "week", "month", "ids", "seq", "sequence", "list"),
}


def find_leak(column: Column, row_numbers: np.ndarray | None, outcomes: Outcomes) -> str | None:
    """How the column gives the label away on these training rows, if it does. `row_numbers` are its quantities."""
    is_outcome_name = _is_named_as_outcome(column.name)
    if outcomes.impressions is not None:
        return _leak_among_counts(row_numbers, outcomes.labels, outcomes.impressions, is_outcome_name)
    labels = outcomes.labels > 0
    if min(labels.sum(), (~labels).sum()) < MIN_ROWS:
        return None
    filled = ~values.is_missing(column.texts)[column.codes]
    if _is_one_sided(filled, labels):
        return "it is filled almost only in positive rows"
    if _is_one_sided(filled, ~labels) and filled.sum() > (~labels).sum() / 4 and not (filled & labels).any():
        return "it is filled only in negative rows"

    resting = np.bincount(column.codes[~labels]).argmax()
    moved = column.codes != resting
    rest = repr(column.texts[resting].as_py()[:30])
    if _is_one_sided(moved, labels):
        return f"it differs from {rest} almost only in positive rows"
    if is_outcome_name and moved[~labels].mean() < 0.5 and _odds_differ(moved, labels):
        return f"it is named like an outcome, and whether it is {rest} goes with the label"

    frequent = np.where(column.counts()[column.codes] >= MIN_ROWS_PER_VALUE, column.codes.astype(np.int64) + 1, 0)
    if _explained(frequent, labels.astype(float)) > EXPLAINED_BY_VALUE:
        return "its value alone tells the label"
    if row_numbers is not None:
        explained = _best_threshold(row_numbers, labels)
        if explained > (EXPLAINED_BY_THRESHOLD / 3 if is_outcome_name else EXPLAINED_BY_THRESHOLD):
            return "one threshold on it tells much of the label"
    return None


def _is_named_as_outcome(name: str) -> bool:
    words = set(names.words(name))
    tells_of_outcome = words & OUTCOME_WORDS or any(word.startswith(OUTCOME_STEMS) for word in words)
    return bool(tells_of_outcome) and not words & HISTORY_WORDS and not any(word.isdigit() for word in words)


def _is_one_sided(marked: np.ndarray, side: np.ndarray) -> bool:
    n_inside, n_outside = (marked & side).sum(), (marked & ~side).sum()
    if not n_inside or n_inside < ONE_SIDED_PRECISION * marked.sum():
        return False
    is_far_likelier = n_inside / side.sum() > ONE_SIDED_RATIO * n_outside / (~side).sum()
    return bool(is_far_likelier and _surprise(marked, side) > MIN_SURPRISE)


def _odds_differ(marked: np.ndarray, labels: np.ndarray) -> bool:
    (neither, only_label), (only_marked, both) = np.bincount(2 * marked + labels, minlength=4).reshape(2, 2) + 0.5
    log_odds_ratio = np.log(both * neither / (only_label * only_marked))
    return bool(abs(log_odds_ratio) > np.log(OUTCOME_ODDS) and _surprise(marked, labels) > MIN_SURPRISE / 2)


def _surprise(marked: np.ndarray, side: np.ndarray) -> float:
    """The log-likelihood that the two gain by being tied: half the statistic of a G-test."""
    table = np.bincount(2 * marked + side, minlength=4).reshape(2, 2)
    by_chance = np.outer(table.sum(1), table.sum(0)) / table.sum()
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
    by_chance = 4 / np.sqrt(len(frame))  # four standard errors
    if (correlations > max(SIMILAR_RANKS if is_outcome_name else SAME_RANKS, by_chance)).any():
        return "it follows each row's click rate"
    has_clicks = rates > 0
    if min(has_clicks.sum(), (~has_clicks).sum()) >= MIN_ROWS and ((row_numbers > 0) == has_clicks).all():
        return "it is above 0 in just the rows with clicks"
    return None


def _explained(keys: np.ndarray, labels: np.ndarray) -> float:
    """The share of the label's variance that the keys' click rates explain on rows that they weren't taken from."""
    counts, positives = np.bincount(keys), np.bincount(keys, labels)
    rates = (positives[keys] - labels + 0.1 * labels.mean()) / (counts[keys] - 0.9)
    return float(1 - np.mean((labels - rates) ** 2) / labels.var())


def _best_threshold(row_numbers: np.ndarray, labels: np.ndarray) -> float:
    """The share of the label's variance that the best cut explains."""
    ranks, distinct = pd.factorize(row_numbers, sort=True, use_na_sentinel=False)
    n_below = np.bincount(ranks).cumsum()[:-1]
    excess = np.bincount(ranks, labels - labels.mean(), len(distinct)).cumsum()[:-1]
    return float((excess**2 / (n_below * (len(labels) - n_below)) / labels.var()).max(initial=0))
