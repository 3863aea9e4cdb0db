"""Clusters: the rows that must stay on one side of every split, as they are one request or copies of one row."""

from collections.abc import Sequence

import numpy as np

from autoctr.data.columns import ids, values
from autoctr.data.columns.times import DAY
from autoctr.data.read.column import Column

PLACEHOLDER_SHARE = 0.05  # a request id on this many of the rows, such as 0, stands for none


def of_column(column: Column, row_times: np.ndarray | None = None) -> np.ndarray:
    """A number for each row, which the rows of one request share. An id that is used again days later names none."""
    column = ids.merged(column)
    names_none = values.is_missing(column.texts) | (column.counts() > PLACEHOLDER_SHARE * len(column))
    if row_times is not None:
        first, last = np.full((2, len(column.texts)), np.nan)
        np.fmin.at(first, column.codes, row_times)
        np.fmax.at(last, column.codes, row_times)
        names_none |= last - first > DAY
    return np.where(names_none[column.codes], len(column.texts) + np.arange(len(column)), column.codes)


def joined(groupings: Sequence[np.ndarray]) -> np.ndarray | None:
    """Each row's cluster, named by its first row. Rows that any grouping puts together are together."""
    if not groupings:
        return None
    clusters = np.arange(len(groupings[0]), dtype=np.int32)
    while True:
        before = clusters
        for groups in groupings:
            first_rows = np.full(groups.max() + 1, len(clusters), np.int32)
            np.minimum.at(first_rows, groups, clusters)
            clusters = first_rows[groups]
        clusters = clusters[clusters]
        if np.array_equal(clusters, before):
            return clusters


def latest_times(clusters: np.ndarray | None, row_times: np.ndarray) -> np.ndarray:
    """Each row at the time of its cluster's last row. A row with no time counts as the earliest, and so trains."""
    row_times = np.where(np.isnan(row_times), np.nanmin(row_times), row_times)
    if clusters is None:
        return row_times
    latest = np.full(len(clusters), -np.inf)
    np.maximum.at(latest, clusters, row_times)
    return latest[clusters]
