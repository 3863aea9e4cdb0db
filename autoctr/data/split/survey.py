"""A first look at a log, before it is split, to learn how its rows hang together."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autoctr.data.columns import values
from autoctr.data.read.column import Column
from autoctr.data.read.table import RawTable

N_STRETCHES, STRETCH_ROWS = 16, 4000  # neighbouring rows, so that a request is seen whole
MIN_REPEATS = 30  # fewer show nothing
NEARLY_ALL = 0.98


@dataclass(frozen=True)
class SurveyedColumn:
    """A column, seen as something that rows can have in common."""

    column: Column

    @cached_property
    def is_filled(self) -> np.ndarray:
        return ~values.is_missing(self.column.texts)[self.column.codes]

    @cached_property
    def repeats(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that repeat a value, and for each the first row with that value."""
        codes = self.column.codes
        rows = np.arange(len(self.column))
        first_row = np.full(len(self.column.texts), len(rows))
        np.minimum.at(first_row, codes, rows)
        later = np.flatnonzero((first_row[codes] != rows) & self.is_filled)
        return later, first_row[codes[later]]

    @cached_property
    def chance_of_match(self) -> float:
        """That two rows drawn at random have the same value."""
        return chance_of_match(self.column.counts())

    def fixes(self, other: np.ndarray, tolerance: float = 0, share: float = NEARLY_ALL) -> bool:
        """Do the rows that share a value also share `other`, as a user's rows share a signup date?"""
        later, first = self.repeats
        if len(later) < MIN_REPEATS:
            return False
        differences = other[later].astype(float) - other[first]
        return bool((np.abs(differences) > tolerance).mean() <= 1 - share)

    def comes_in_runs(self) -> bool:
        later, _ = self.repeats
        codes = self.column.codes
        return len(later) >= MIN_REPEATS and bool((codes[later] == codes[later - 1]).mean() >= NEARLY_ALL)


@dataclass(frozen=True)
class Survey:
    rows: np.ndarray
    keys: dict[str, SurveyedColumn]

    @classmethod
    def of(cls, table: RawTable, rows: np.ndarray, columns: Collection[str]) -> "Survey":
        if len(rows) > N_STRETCHES * STRETCH_ROWS:
            starts = np.linspace(0, len(rows) - STRETCH_ROWS, N_STRETCHES).astype(int)
            rows = rows[np.add.outer(starts, np.arange(STRETCH_ROWS)).ravel()]
        return cls(rows, dict(zip(columns, table.map(lambda name: SurveyedColumn(table.sample(name, rows)), columns))))


def chance_of_match(counts: np.ndarray) -> float:
    return float(np.square(counts / counts.sum()).sum())
