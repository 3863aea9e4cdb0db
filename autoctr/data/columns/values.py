"""Reading a column's distinct texts as ids, numbers or lists."""

import logging
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.read.column import LIST_SEPARATOR, Column
from autoctr.data.read.delimited import NO_VALUE
from autoctr.errors import UserError

MAX_LIST_LENGTH = 10_000
STRAY_SHARE = 0.02  # of a numeric or time column's cells may be something else, and count as missing

NUMBER = r"^(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
GROUPED_BY_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
DECIMAL_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?$"
SCIENTIFIC = r"^-?\d(\.\d+[eE][-+]?|[eE]\+)\d{1,2}$"  # a bare 12e45 is a hexadecimal id

log = logging.getLogger(__name__)


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def as_ids(texts: pa.Array) -> pa.Array:
    """One spelling per id: padding goes, and so do the marks that a float or a spreadsheet leaves on an integer."""
    texts = pc.utf8_trim_whitespace(texts)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():  # é has two spellings, and so has a space
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFD"), "\N{NO-BREAK SPACE}", " ")
    if not _holds_any(texts, b".,+"):
        return texts
    texts = pc.replace_substring_regex(texts, r"^(-?\d+|.*:\d\d:\d\d)(\.0+|,00?)$", r"\1")
    texts = pc.if_else(matches(texts, GROUPED_BY_COMMAS), pc.replace_substring(texts, ",", ""), texts)
    texts = pc.replace_substring_regex(texts, r"^(-?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
    if (scientific := matches(texts, SCIENTIFIC)).any():
        spelled_out = [f"{Decimal(text).normalize():f}" for text in texts.filter(scientific).to_pylist()]
        texts = pc.replace_with_mask(texts, scientific, pa.array(spelled_out, texts.type))
    return texts


def is_missing(texts: pa.Array) -> np.ndarray:
    """For numbers, times and labels. Among ids only the empty cell is missing: NA is Namibia."""
    lowered = pc.ascii_lower(pc.utf8_trim_whitespace(texts))
    return pc.is_in(lowered, pa.array(NO_VALUE, texts.type)).to_numpy(zero_copy_only=False)


def try_numbers(column: Column) -> np.ndarray:
    """Each text as a float, or NaN."""
    try:
        return pc.if_else(pc.equal(column.texts, ""), None, column.texts).cast(pa.float64()).to_numpy(False)
    except pa.ArrowInvalid:
        pass
    texts = pc.if_else(matches(column.texts, "[０-９]"), pc.utf8_normalize(column.texts, "NFKD"), column.texts)
    texts = pc.replace_substring_regex(texts, r"[$€£¥%\s\x{a0}\x{202f}'’]", "")
    texts = pc.replace_substring_regex(pc.replace_substring(texts, "−", "-"), r"^\((.+)\)$", r"-\1")
    texts = _with_decimal_points(column, texts)
    numbers = pc.if_else(matches(texts, NUMBER), texts, None).cast(pa.float64()).to_numpy(False)
    return np.where(matches(column.texts, "%"), numbers / 100, numbers)


def as_numbers(column: Column) -> np.ndarray:
    numbers = try_numbers(column)
    check_strays(column, numbers, "a number")
    return numbers


def strays(column: Column, parsed: np.ndarray) -> np.ndarray:
    """Which texts neither parsed nor spell a missing value."""
    failed = np.isnan(parsed)
    failed[failed] = ~is_missing(column.texts.filter(failed))
    return failed


def check_strays(column: Column, parsed: np.ndarray, expected: str) -> None:
    if not (stray := strays(column, parsed)).any() or not (n_cells := int(column.counts()[stray].sum())):
        return
    problem = f"Column {column.name!r} is not {expected} in {n_cells:,} of {len(column):,} rows"
    if n_cells > STRAY_SHARE * len(column):
        raise UserError(f"{problem}, such as {column.example(stray)}. Mend or empty those cells.")
    log.warning("%s, such as %s. Those cells count as missing.", problem, column.example(stray))


def as_lists(column: Column, separator: str) -> tuple[pa.Array, np.ndarray]:
    """The ids in all the texts, in order, and for each the text that it came from."""
    texts = column.texts
    if (bracketed := matches(texts, r"^\s*\[.*\]\s*$")).any():
        items = pc.replace_substring_regex(texts, r"""^\s*\[\s*['"]?|['"]?\s*\]\s*$""", "")
        items = pc.replace_substring_regex(items, r"""['"]?\s*,\s*['"]?|['"]\s+['"]""", LIST_SEPARATOR)
        texts = pc.if_else(bracketed, items, texts)
    lists = pc.split_pattern(pc.replace_substring(texts, separator, LIST_SEPARATOR), LIST_SEPARATOR)
    if (too_long := pc.list_value_length(lists).to_numpy() > MAX_LIST_LENGTH).any():
        raise UserError(
            f"Column {column.name!r} has a list of more than {MAX_LIST_LENGTH:,} items, the limit: "
            f"{column.example(too_long)}. Shorten the lists or pass --ignore."
        )
    ids = as_ids(lists.flatten())
    filled = pc.not_equal(ids, "")
    return ids.filter(filled), pc.list_parent_indices(lists).filter(filled).to_numpy()


def _with_decimal_points(column: Column, texts: pa.Array) -> pa.Array:
    """Settle for the whole column whether its commas group thousands or mark decimals."""
    grouped, decimal = matches(texts, GROUPED_BY_COMMAS), matches(texts, DECIMAL_COMMA)
    if (decimal & ~grouped).any():
        texts = pc.if_else(decimal | matches(texts, r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"), _without(texts, "."), texts)
        return pc.replace_substring(texts, ",", ".")
    if grouped.any() and (grouped == decimal).all() and not matches(texts, NUMBER).any():
        raise UserError(
            f"Column {column.name!r} holds {column.example(grouped)}, where the comma may mark thousands or decimals. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return pc.if_else(grouped, _without(texts, ","), texts)


def _without(texts: pa.Array, mark: str) -> pa.Array:
    return pc.replace_substring(texts, mark, "")


def _holds_any(texts: pa.Array, marks: bytes) -> bool:
    """A scan of the raw bytes, far quicker than a regular expression over millions of ids."""
    raw = (texts.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return any(mark in raw for mark in marks)
