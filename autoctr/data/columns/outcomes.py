"""What scores are judged against: each row's label, and how much the row counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from autoctr.data.columns import label, numbers
from autoctr.data.columns.schema import Label, Overrides
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.table import RawTable
from autoctr.errors import UserError

CLICK_WORDS = {"click", "clicks", "clk", "clks"}
IMPRESSION_WORDS = {"impression", "impressions", "imp", "imps", "impr", "views", "shows", "displays", "exposures"}
COUNT_WORDS = {"n", "num", "nb", "number", "of", "total", "sum", "count", "cnt"}
MIN_ROWS_FOR_TOTALS = 10  # among fewer, one row may equal the sum of the others by chance


@dataclass(frozen=True)
class Outcomes:
    """A row that stands for many impressions has its click rate as its label, and their number in its weight."""

    labels: np.ndarray
    weights: np.ndarray | None = None
    impressions: np.ndarray | None = None

    @classmethod
    def read(
        cls, columns: Mapping[str, Column], target: Label, impressions: str | None, weight: str | None
    ) -> "Outcomes":
        weights = None if weight is None else _amounts(columns[weight], "Weights")
        if impressions is None:
            return cls(label.read(columns[target.column], target), weights)
        n_shown = _amounts(columns[impressions], "Impressions")
        n_clicks = _amounts(columns[target.column], "Clicks")
        if (too_many := n_clicks > n_shown).any():
            row = int(too_many.argmax())
            raise UserError(
                f"Data row {row + 1:,} has {n_clicks[row]:g} in {target.column!r} but only {n_shown[row]:g} in "
                f"{impressions!r}. Mend the rows with more clicks than impressions."
            )
        if len(n_shown) > MIN_ROWS_FOR_TOTALS and np.isclose(2 * n_shown.max(), n_shown.sum(dtype=float), rtol=1e-6):
            raise UserError(f"Data row {n_shown.argmax() + 1:,} holds the totals of all the others. Remove it.")
        rates = np.divide(n_clicks, n_shown, out=np.zeros_like(n_clicks), where=n_shown > 0)
        return cls(rates, n_shown if weights is None else n_shown * weights, n_shown)

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        joined = {name: [part.arrays()[name] for part in parts] for name in parts[0].arrays()}
        arrays = {name: np.concatenate(pieces) for name, pieces in joined.items()}
        return cls(arrays["label"], arrays.get("weight"), arrays.get("impressions"))

    def arrays(self) -> dict[str, np.ndarray]:
        named = {"label": self.labels, "weight": self.weights, "impressions": self.impressions}
        return {name: array for name, array in named.items() if array is not None}

    def select(self, rows: np.ndarray) -> "Outcomes":
        arrays = {name: array[rows] for name, array in self.arrays().items()}
        return Outcomes(arrays["label"], arrays.get("weight"), arrays.get("impressions"))

    @property
    def click_rate(self) -> float:
        return float(np.average(self.labels, weights=self.impressions))

    def check_classes(self, part: str, mend: str = "Pass other rows.") -> None:
        labels = self.labels if self.weights is None else self.labels[self.weights > 0]
        if not (labels > 0).any() or not (labels < 1).any():
            raise UserError(
                f"The {part} rows have {(labels > 0).sum():,} positives among {len(labels):,}"
                f"{'' if self.weights is None else ' with a weight above 0'}, and both classes are needed. {mend}"
            )


def find_counts(table: RawTable, given: Overrides) -> tuple[str, str] | None:
    """The columns of clicks and of impressions, if each row stands for many impressions."""
    label_column = given.label
    impressions = given.impressions
    named_as_clicks = [label_column] if label_column else _named(table, CLICK_WORDS)
    if impressions:
        named_as_clicks = named_as_clicks or [name for name in table.names if label.is_label_name(name)]
        if len(named_as_clicks) != 1:
            raise UserError(f"Which column counts the clicks among {impressions!r}? Pass --label.")
        return named_as_clicks[0], impressions
    spoken_for = {given.weight, *given.numeric, *given.categorical, *given.ignore}
    named_as_shown = [name for name in _named(table, IMPRESSION_WORDS) if name not in spoken_for]
    if given.schema_file or len(named_as_clicks) != 1 or len(named_as_shown) != 1:
        return None
    (clicks,) = named_as_clicks
    (shown,) = named_as_shown
    # Beside a label of its own, such counts are a user's or an item's history.
    if not label_column and any(label.is_label_name(name) and name != clicks for name in table.names):
        return None
    n_clicks, n_shown = (numbers.parse(table.column(name).texts) for name in (clicks, shown))
    is_named_as_count = bool(set(names.words(clicks)) & {"clicks", *COUNT_WORDS})
    holds_counts = (n_clicks > 1).sum() >= 2  # one such value may be a fault in a plain label
    return (clicks, shown) if (n_shown > 1).any() and (is_named_as_count or holds_counts) else None


def _named(table: RawTable, words: set[str]) -> list[str]:
    return [name for name in table.names if (own := set(names.words(name))) & words and own <= words | COUNT_WORDS]


def _amounts(column: Column, what: str) -> np.ndarray:
    amounts = numbers.of(column)
    if (bad := ~(np.isfinite(amounts) & (amounts >= 0))).any():
        raise UserError(f"{what} must be numbers of 0 or more, but {column.name!r} has {column.example(bad)}.")
    return amounts.astype(np.float32)[column.codes]
