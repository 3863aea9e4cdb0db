"""Finding the column whose ids a list holds, such as the shown item's for a list of items that the user has seen."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, lists
from autoctr.data.columns.schema import ColumnSpec
from autoctr.data.read import names
from autoctr.data.read.column import Column

SAMPLE_LISTS = 10_000
MIN_VALUES = 16  # fewer, such as the numbers 1 to 5, overlap by chance
MIN_COVERED = 0.5  # of the items must be values of the column, and of the column's cells must be items
FILLER_WORDS = {"id", "ids"}


def find(column: Column, spec: ColumnSpec, others: Mapping[str, Column]) -> str | None:
    """Ids are often numbered from 0 in several columns. A word in common, and then the frequencies, tell them apart."""
    items, _ = lists.split(column.spread(SAMPLE_LISTS), [spec.separator or lists.USUAL_SEPARATOR])
    counted = items.value_counts()
    if len(counted) < MIN_VALUES:
        return None
    item_shares = counted.field("counts").to_numpy() / len(items)
    scores = {}
    for name, other in others.items():
        if (overlap := _overlap(counted.field("values"), item_shares, ids.merged(other))) is not None:
            scores[name] = bool(_words(name) & _words(column.name)), overlap
    return max(scores, key=scores.__getitem__, default=None)


def _overlap(items: pa.Array, item_shares: np.ndarray, column: Column) -> float | None:
    """The mass that the two distributions have in common, or None if they are not of the same ids."""
    places = pc.index_in(items, column.texts).fill_null(-1).to_numpy()
    is_common = places >= 0
    shares = column.counts()[places[is_common]] / len(column)
    if is_common.sum() < MIN_VALUES or min(shares.sum(), item_shares[is_common].sum()) < MIN_COVERED:
        return None
    return float(np.minimum(shares, item_shares[is_common]).sum())


def _words(name: str) -> set[str]:
    return {word.removesuffix("s") for word in names.words(name) if word not in FILLER_WORDS}
