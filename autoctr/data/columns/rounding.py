"""Spotting ids that lost their last digits on the way through a float."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, values
from autoctr.data.read.column import Column
from autoctr.errors import UserError

FLOAT64_EXACT, FLOAT32_EXACT = 2**53, 2**24  # above these, a float skips whole numbers
FLOAT64_ERROR = 1e-14  # relative. R and spreadsheets print only 15 digits.
FLOAT32_ERROR = 2.0**-23
SPREADSHEET_ERROR = 5e-6
SAMPLE_IDS = 1000
AS_FLOAT = r"\.|[eE]\+"
SPREADSHEET_ROUNDED = r"^\s*\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)\s*$"  # what Excel saves for 12 digits or more
MIN_IDS_FOR_FLOAT32 = 30  # an exact id survives float32 at most half of the time, so 30 don't do so by chance
MIN_SHARE = 0.1  # of a column's unseen ids. Among hexadecimal ones, a few have only digits.

logger = logging.getLogger(__name__)


def mention_rounded(column: Column) -> None:
    """In training they still tell most values apart, and public logs come so. But exact ids won't match them."""
    if not values.holds_any(column.texts, b".+"):
        return
    sample = column.spread(SAMPLE_IDS).texts
    if (_plain_numbers(sample)[values.matches(sample, AS_FLOAT)] >= FLOAT64_EXACT).any():
        logger.warning(
            "Column %r holds ids that were rounded to floating-point numbers. Rows with exact ids won't match them.",
            column.name,
        )


def suspects(unseen: pa.Array, owners: np.ndarray, n_rows: int) -> set[int]:
    """Of several columns, which own these unseen ids, those that are worth the closer look of `refuse_rounded`."""
    found: set[int] = set()
    if values.holds_any(unseen, b".+"):
        is_float = values.matches(unseen, AS_FLOAT)
        found.update(owners[is_float][_plain_numbers(unseen.filter(is_float)) >= FLOAT32_EXACT].tolist())
    if n_rows >= MIN_IDS_FOR_FLOAT32:
        is_whole = values.matches(unseen, r"^\s*-?\d{8,38}(,0*)?\s*$")
        survivors = owners[is_whole][_are_float32(_plain_numbers(unseen.filter(is_whole)))]
        n_unseen = np.bincount(owners)
        found.update(np.flatnonzero(np.bincount(survivors, minlength=len(n_unseen)) > MIN_SHARE * n_unseen).tolist())
    return found


def refuse_rounded(column: Column, is_unseen: np.ndarray, vocabulary: pa.ChunkedArray) -> None:
    """Unseen ids that are known ones but for their last digits. Ids that were rounded in training too still match."""
    if not is_unseen.any():
        return
    sample = column.spread(SAMPLE_IDS).texts
    may_be_float32 = len(sample) >= MIN_IDS_FOR_FLOAT32 and _survive_float32(_plain_numbers(sample))
    if not may_be_float32 and not values.holds_any(column.texts, b".+"):
        return
    magnitudes = _plain_numbers(column.texts)
    # The most that rounding can have moved each id.
    is_float = values.matches(column.texts, AS_FLOAT)
    error = np.where(is_float & (magnitudes >= FLOAT64_EXACT), FLOAT64_ERROR * magnitudes, 0)
    if may_be_float32:
        error = np.where(magnitudes >= FLOAT32_EXACT, FLOAT32_ERROR * magnitudes, error)
    error = np.where(values.matches(column.texts, SPREADSHEET_ROUNDED), SPREADSHEET_ERROR * magnitudes, error)
    if not error[is_unseen].any():
        return
    known = _plain_numbers(vocabulary.combine_chunks())
    known = np.sort(known[known >= FLOAT32_EXACT])
    if _survive_float32(known) or _has_six_digits(known):
        return
    has_known_twin = np.searchsorted(known, magnitudes - error) < np.searchsorted(known, magnitudes + error, "right")
    if (rounded := is_unseen & (error > 0) & has_known_twin).any():
        raise UserError(
            f"Column {column.name!r} holds ids that were rounded to floating-point numbers, such as "
            f"{column.example(rounded)}, so they no longer match. Export them again as text or integers."
        )


def _plain_numbers(texts: pa.Array) -> np.ndarray:
    """Each id's magnitude, or 0 if it is no number."""
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), ",", ".")
    is_number = values.matches(texts, rf"^-?\d{{1,38}}(\.0*)?$|{ids.SCIENTIFIC}")
    return np.abs(pc.if_else(is_number, texts, "0").cast(pa.float64()).to_numpy())


def _survive_float32(magnitudes: np.ndarray) -> bool:
    large = magnitudes[(magnitudes >= FLOAT32_EXACT) & (magnitudes < np.finfo(np.float32).max)][:SAMPLE_IDS]
    return len(large) >= MIN_IDS_FOR_FLOAT32 and bool(_are_float32(large).all())


def _are_float32(magnitudes: np.ndarray) -> np.ndarray:
    narrowed = magnitudes.astype(np.float32)
    as_printed = pa.array(narrowed).cast(pa.string()).cast(pa.float64()).to_numpy()
    return (narrowed == magnitudes) | (as_printed == magnitudes)


def _has_six_digits(magnitudes: np.ndarray) -> bool:
    return all(float(f"{magnitude:.5e}") == magnitude for magnitude in magnitudes[-SAMPLE_IDS:])
