"""What all readings of a column's distinct texts share: patterns, missing values and stray cells."""

import logging
from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.read.column import NO_VALUE, Column
from autoctr.errors import UserError

STRAY_SHARE = 0.02  # of a numeric or time column's training cells may be something else, and count as missing

logger = logging.getLogger(__name__)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def is_among(texts: pa.Array, spellings: frozenset[str]) -> np.ndarray:
    return pc.is_in(texts, _as_array(spellings)).to_numpy(zero_copy_only=False)


@cache
def _as_array(spellings: frozenset[str]) -> pa.Array:
    return pa.array(spellings, pa.large_string())


def holds_any(texts: pa.Array, marks: bytes) -> bool:
    """A scan of the raw bytes, far quicker than a regular expression over millions of ids. It may say yes in vain."""
    return any(map(_raw(texts).__contains__, marks))


def marks_in(texts: pa.Array, marks: Sequence[str]) -> list[str]:
    """Those that the texts may hold."""
    raw = _raw(texts)
    return [mark for mark in marks if mark.encode() in raw]


def _raw(texts: pa.Array) -> bytes:
    return bytes(texts.buffers()[2] or b"")


def is_missing(texts: pa.Array) -> np.ndarray:
    """For numbers, times and labels. Ids have fewer such spellings, as NA is Namibia."""
    return is_among(pc.ascii_lower(pc.utf8_trim_whitespace(texts)), NO_VALUE)


def strays(column: Column, parsed: np.ndarray) -> np.ndarray:
    """Which texts neither parsed nor spell a missing value."""
    failed = np.isnan(parsed)
    if failed.any():
        failed[failed] = ~is_missing(column.texts.filter(failed))
    return failed


def refuse_many_strays(column: Column, parsed: np.ndarray, expected: str) -> None:
    """For training, where such a column was given the wrong kind."""
    stray = strays(column, parsed)
    if stray.any() and column.counts()[stray].sum() > STRAY_SHARE * len(column):
        raise UserError(f"Column {column.name!r} {_describe(column, stray, expected)}. Mend or empty those cells.")


def mention_strays(column: Column, parsed: np.ndarray, expected: str) -> None:
    stray = strays(column, parsed)
    if stray.any():
        logger.warning("Column %r %s. Those cells count as missing.", column.name, _describe(column, stray, expected))


def _describe(column: Column, stray: np.ndarray, expected: str) -> str:
    n_cells = int(column.counts()[stray].sum())
    return f"is not {expected} in {n_cells:,} of {len(column):,} rows, such as {column.example(stray)}"
