"""Finding copies of a row, as a join, a retry or oversampling leaves them."""

import numpy as np
import pyarrow as pa

from autoctr.data.columns import kinds
from autoctr.data.read.table import RawTable
from autoctr.data.split.survey import Survey, SurveyedColumn

PROBE_ROWS = 200_000
MAX_PACKED = 2**32  # columns are packed into one number until the next could overflow it
MAX_CHANCE = 0.01  # of so many equal rows, were the columns independent
MIN_EXPECTED_DISAGREEMENTS = 10  # with fewer, agreement shows nothing
MAX_DISAGREEMENT = 0.25  # as a share of what separate events would show


def find(table: RawTable, survey: Survey, columns: list[str], labels: np.ndarray) -> np.ndarray | None:
    """For each row, the first of its copies, or None if no row has any. Only the rows with `labels` are searched.

    Equal rows are often separate events: the same user sees the same ad again. Those differ in their labels, and
    copies don't. So the labels decide for the log as a whole, and never for a row, which would bias the split.
    """
    keys = [survey.keys[name] for name in columns if not _is_row_id(survey.keys[name])]
    keys.sort(key=lambda key: key.chance_of_match)  # the first few columns then rule out most rows
    if not keys:
        return None
    n_rows = len(labels)
    matches_by_chance = n_rows * np.prod([key.chance_of_match for key in keys])
    ordered = [key.column.name for key in keys]
    probe = rows = np.arange(n_rows, dtype=np.int32)
    if n_rows > PROBE_ROWS:  # a sample of values, so that it has all the copies of its rows
        column = table.sample(ordered[0], rows)
        chosen = np.random.default_rng(0).random(len(column.texts)) < PROBE_ROWS / n_rows
        probe = rows[chosen[column.codes]] if chosen.any() else rows
    copies, families = _equal_rows(table, ordered, probe, matches_by_chance)
    if not _labels_agree(labels[copies], families, labels.mean()):
        return None
    if len(probe) < n_rows:
        copies, families = _equal_rows(table, ordered, rows, matches_by_chance)
    _, first, families = np.unique(families, return_index=True, return_inverse=True)
    originals = np.arange(table.n_rows)
    originals[copies] = copies[first][families]
    return originals


def _is_row_id(key: SurveyedColumn) -> bool:
    return len(key.column.texts) == len(key.column) and kinds.is_row_id(key.column)


def _equal_rows(
    table: RawTable, columns: list[str], rows: np.ndarray, by_chance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have more equals than chance explains, and a number for each such family."""
    families = np.zeros(len(rows), np.int64)
    n_families = 1
    for name in columns:
        column = table.sample(name, rows)
        families = families * len(column.texts) + column.codes
        n_families *= len(column.texts)
        if n_families < MAX_PACKED and name != columns[-1]:
            continue
        renumbered = pa.array(families).dictionary_encode()
        families = renumbered.indices.to_numpy().astype(np.int64)
        n_families = len(renumbered.dictionary)
        has_equal = np.bincount(families)[families] > 1
        rows = rows[has_equal]
        families = families[has_equal]
        if not len(rows):
            return rows, families
    n_equals = np.bincount(families)[families] - 1
    # Chernoff's bound on a Poisson count
    log_chance = n_equals * (1 + np.log(max(by_chance, 1e-300) / n_equals)) - by_chance
    unexplained = (n_equals > by_chance) & (log_chance < np.log(MAX_CHANCE))
    return rows[unexplained], families[unexplained]


def _labels_agree(labels: np.ndarray, families: np.ndarray, click_rate: float) -> bool:
    _, first_rows, families = np.unique(families, return_index=True, return_inverse=True)
    is_later = np.ones(len(labels), bool)
    is_later[first_rows] = False
    firsts = labels[first_rows][families][is_later].astype(float)
    expected = (firsts * (1 - click_rate) + (1 - firsts) * click_rate).sum()
    n_disagreements = (labels[is_later] != firsts).sum()
    return bool(expected >= MIN_EXPECTED_DISAGREEMENTS and n_disagreements <= MAX_DISAGREEMENT * expected)
