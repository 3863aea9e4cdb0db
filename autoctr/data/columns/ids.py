"""Reading texts as ids, with one spelling for each."""

import logging
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import numbers, values
from autoctr.data.read.column import Column, plain_floats
from autoctr.errors import UserError

SCIENTIFIC = r"^-?\d(\.\d+[eE][-+]?|[eE]\+)\d{1,2}$"  # a bare 12e45 is a hexadecimal id
GROUPED_DIGITS = r"^[$€£¥]?\s?-?[1-9]\d{0,2}([.,'’\s\x{202f}]?\d{3})*\s?[$€£¥]?$"
GROUPING_BYTES = ".,' $€£¥’".encode()

# As databases and libraries write them, letter for letter. Nobody means these as a value, unlike NA, none or ?.
NULLS = frozenset(
    {"", "\\N", "NULL", "null", "Null", "(null)", "None", "NaN", "nan", "<NA>", "NaT", "N/A", "n/a", "#N/A"}
)
LONGEST_NULL = len("#VALUE!")
TRUE = frozenset({"1", "true", "t", "yes", "y"})
FALSE = frozenset({"0", "false", "f", "no", "n"})

FLOAT64_EXACT, FLOAT32_EXACT = 2**53, 2**24  # above these, a float skips whole numbers
AS_FLOAT = r"\.|[eE]\+"
SPREADSHEET_ROUNDED = r"^\s*\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)\s*$"  # what Excel saves for 12 digits or more
MIN_IDS_FOR_FLOAT32 = 30  # an exact id survives float32 at most half of the time, so 30 don't do so by chance

log = logging.getLogger(__name__)


def as_ids(texts: pa.Array) -> pa.Array:
    """Padding goes, and so do the marks that a float or a spreadsheet leaves on an integer."""
    texts = pc.utf8_trim_whitespace(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():  # é has two spellings, and so has a space
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFD"), "\N{NO-BREAK SPACE}", " ")
    if not values.holds_any(texts, b".,+"):
        return texts
    texts = pc.replace_substring_regex(plain_floats(texts), r"^(-?\d+|.*:\d\d:\d\d)(\.0+|,00?)$", r"\1")
    if values.holds_any(texts, b","):
        is_grouped = values.matches(texts, numbers.GROUPED_BY_COMMAS)
        texts = pc.if_else(is_grouped, pc.replace_substring(texts, ",", ""), texts)
        texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
    if (scientific := values.matches(texts, SCIENTIFIC)).any():
        spelled_out = [f"{Decimal(text).normalize():f}" for text in texts.filter(scientific).to_pylist()]
        texts = pc.replace_with_mask(texts, scientific, pa.array(spelled_out, texts.type))
    return texts


def merged(column: Column) -> Column:
    return column.merged_by(as_ids(column.texts))


def counts_without_synonyms(ids: pa.Array, counts: np.ndarray) -> np.ndarray:
    """For a vocabulary: nulls count for nothing, and all spellings of true, or of false, count for the commonest."""
    is_null = values.is_among(ids, NULLS)
    has_nulls = counts[is_null].any()
    counts = np.where(is_null, 0, counts)
    may_be_null = pc.binary_length(ids).to_numpy() <= LONGEST_NULL
    may_be_null[may_be_null] = values.is_missing(ids.filter(may_be_null))
    others = np.flatnonzero((counts > 0) & ~may_be_null)
    spellings = pc.ascii_lower(ids.take(others[:100]))
    are_booleans = is_boolean(set(spellings.to_pylist()))
    are_numbers = len(others) > 0 and values.matches(spellings, numbers.PLAIN).all()
    if (are_booleans or are_numbers) and not has_nulls:
        counts[may_be_null] = 0  # here NA is no country, but this file's way to write a null
    if are_booleans:
        for side in (TRUE, FALSE):
            _count_as_one(counts, others[values.is_among(spellings, side)])
    return counts


def _count_as_one(counts: np.ndarray, synonyms: np.ndarray) -> None:
    if len(synonyms):
        total, commonest = counts[synonyms].sum(), synonyms[counts[synonyms].argmax()]
        counts[synonyms] = 0
        counts[commonest] = total


def is_boolean(spellings: set[str]) -> bool:
    are_letter_codes = spellings & {"t", "f"} and spellings & {"y", "n"}
    return bool(spellings) and spellings <= TRUE | FALSE and not are_letter_codes


def respelled(unseen: pa.Array, vocabulary: pa.ChunkedArray) -> pa.Array:
    """Ids that the vocabulary lacks, as it might spell them: 1 as its `true`, and 1.250 as 1250."""
    known = set(vocabulary[: len(TRUE | FALSE)].to_pylist())
    if is_boolean({text.lower() for text in known}):
        sides = {spelling: text for text in known for spelling in (TRUE if text.lower() in TRUE else FALSE)}
        return pa.array([sides.get(text.lower(), text) for text in unseen.to_pylist()], unseen.type)
    if not values.holds_any(unseen, GROUPING_BYTES):
        return unseen
    return pc.if_else(values.matches(unseen, GROUPED_DIGITS), pc.replace_substring_regex(unseen, r"[^-\d]", ""), unseen)


def mention_rounded(column: Column) -> None:
    """In training they still tell most values apart, and public logs come so. But exact ids won't match them."""
    if not values.holds_any(column.texts, b".+"):
        return
    sample = column.spread(1000).texts
    if (_plain_numbers(sample)[values.matches(sample, AS_FLOAT)] >= FLOAT64_EXACT).any():
        log.warning(
            "Column %r holds ids that were rounded to floating-point numbers. Rows with exact ids won't match them.",
            column.name,
        )


def refuse_rounded(column: Column, is_unseen: np.ndarray, vocabulary: pa.ChunkedArray) -> None:
    """Unseen ids that are known ones but for their last digits. Ids that were rounded in training too still match."""
    if not is_unseen.any():
        return
    may_be_float32 = len(is_unseen) >= MIN_IDS_FOR_FLOAT32 and _survive_float32(
        _plain_numbers(column.spread(1000).texts)
    )
    if not may_be_float32 and not values.holds_any(column.texts, b".+"):
        return
    magnitudes = _plain_numbers(column.texts)
    # The most that rounding can have moved each id.
    is_float = values.matches(column.texts, AS_FLOAT)
    error = np.where(is_float & (magnitudes >= FLOAT64_EXACT), 1e-14 * magnitudes, 0)  # R keeps 15 digits
    if may_be_float32:
        error = np.where(magnitudes >= FLOAT32_EXACT, 2.0**-23 * magnitudes, error)
    error = np.where(values.matches(column.texts, SPREADSHEET_ROUNDED), 5e-6 * magnitudes, error)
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
    is_number = values.matches(texts, rf"^-?\d{{1,38}}(\.0*)?$|{SCIENTIFIC}")
    return np.abs(pc.if_else(is_number, texts, "0").cast(pa.float64()).to_numpy())


def _survive_float32(magnitudes: np.ndarray) -> bool:
    large = magnitudes[(magnitudes >= FLOAT32_EXACT) & (magnitudes < np.finfo(np.float32).max)][:1000]
    if len(large) < MIN_IDS_FOR_FLOAT32:
        return False
    narrowed = large.astype(np.float32)
    as_printed = narrowed.astype(str).astype(float)
    return bool(((narrowed == large) | (as_printed == large)).all())


def _has_six_digits(magnitudes: np.ndarray) -> bool:
    return all(float(f"{magnitude:.5e}") == magnitude for magnitude in magnitudes[-1000:])
