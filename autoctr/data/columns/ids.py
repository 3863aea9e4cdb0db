"""Reading texts as ids, with one spelling for each."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import numbers, values
from autoctr.data.read.column import Column, plain_floats

SCIENTIFIC = r"^-?\d(\.\d+[eE][-+]?|[eE]\+)\d{1,2}$"  # a bare 12e45 is a hexadecimal id
GROUPED_DIGITS = r"^[$€£¥]?\s?-?[1-9]\d{0,2}([.,'’\s\x{202f}]?\d{3})*\s?[$€£¥]?$"
GROUPING_BYTES = ".,' $€£¥’".encode()

# As databases and libraries write them, letter for letter. Nobody means these as a value, unlike NA, none or ?.
NULLS = frozenset(
    {"", "\\N", "NULL", "null", "Null", "(null)", "None", "NaN", "nan", "<NA>", "NaT", "N/A", "n/a", "#N/A"}
)
LONGEST_NULL = len("#VALUE!")
PROBE_IDS = 100  # enough to tell booleans and numbers from text
TRUE = frozenset({"1", "true", "t", "yes", "y"})
FALSE = frozenset({"0", "false", "f", "no", "n"})
TRUTHS = TRUE | FALSE


def as_ids(texts: pa.Array) -> pa.Array:
    """Padding goes, and so do the marks that a float or a spreadsheet leaves on an integer."""
    texts = pc.utf8_trim_whitespace(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():  # é has two spellings, and so has a space
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFD"), "\N{NO-BREAK SPACE}", " ")
    if not values.holds_any(texts, b".,+"):
        return texts
    if values.holds_any(texts, b"e"):
        texts = plain_floats(texts)
    texts = pc.replace_substring_regex(texts, r"^(-?\d+|.*:\d\d:\d\d)(\.0+|,00?)$", r"\1")
    if values.holds_any(texts, b","):
        is_grouped = values.matches(texts, numbers.GROUPED_BY_COMMAS)
        texts = pc.if_else(is_grouped, pc.replace_substring(texts, ",", ""), texts)
        texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
    if values.holds_any(texts, b"eE") and (scientific := values.matches(texts, SCIENTIFIC)).any():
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
    spellings = pc.ascii_lower(ids.take(others[:PROBE_IDS]))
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
        total = counts[synonyms].sum()
        commonest = synonyms[counts[synonyms].argmax()]
        counts[synonyms] = 0
        counts[commonest] = total


def is_boolean(spellings: set[str]) -> bool:
    are_letter_codes = spellings & {"t", "f"} and spellings & {"y", "n"}
    return bool(spellings) and spellings <= TRUTHS and not are_letter_codes


def may_be_respelled(unseen: pa.Array) -> np.ndarray:
    is_truth = values.is_among(pc.ascii_lower(unseen), TRUTHS)
    return is_truth | values.matches(unseen, GROUPED_DIGITS) if values.holds_any(unseen, GROUPING_BYTES) else is_truth


def respelled(unseen: pa.Array, vocabulary: pa.ChunkedArray) -> pa.Array:
    """Ids that the vocabulary lacks, as it might spell them: 1 as its `true`, and 1.250 as 1250."""
    known = set(vocabulary[: len(TRUTHS)].to_pylist())
    if is_boolean({text.lower() for text in known}):
        sides = {spelling: text for text in known for spelling in (TRUE if text.lower() in TRUE else FALSE)}
        return pa.array([sides.get(text.lower(), text) for text in unseen.to_pylist()], unseen.type)
    if not values.holds_any(unseen, GROUPING_BYTES):
        return unseen
    return pc.if_else(values.matches(unseen, GROUPED_DIGITS), pc.replace_substring_regex(unseen, r"[^-\d]", ""), unseen)
