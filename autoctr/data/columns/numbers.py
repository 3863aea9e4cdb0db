"""Reading texts as numbers. Each text is read by itself, given the decimal mark that the training rows settled."""

import logging
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import values
from autoctr.data.read.column import Column
from autoctr.errors import UserError

DecimalMark = Literal[".", ","]

PLAIN = r"^(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
GROUPED_BY_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+$"
DECIMAL_COMMA = r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?$"
UNAMBIGUOUS = r"^-?\d+(\.(\d\d?|\d\d\d\d+|\d\d\de0))?$"
TWO_READINGS = r"^[-+]?[1-9]\d{{0,2}}[{}]\d{{3}}$"  # 1,250 or 1.250
SAMPLE_TEXTS = 5000
PROBE_TEXTS = 100
MIN_DOTTED = 50  # among so many fractions, some would have been shortened by a last 0
_EMPTY, _NULL = pa.scalar("", pa.large_string()), pa.scalar(None, pa.large_string())

logger = logging.getLogger(__name__)


def find_decimal_mark(column: Column) -> DecimalMark | None:
    """None if the column has nothing but plain numbers, and so says nothing of commas."""
    if not values.holds_any(column.texts, b","):
        has_points = values.holds_any(column.texts, b".")
        return "," if has_points and _points_group(column.spread(SAMPLE_TEXTS).texts) else None
    texts = _bare(column.texts)
    is_doubtful = has_two_readings(texts, ".,")
    n_commas = (values.matches(texts, DECIMAL_COMMA) & ~is_doubtful).sum()
    needs_point = values.matches(texts, r"^[-+]?\d*\.\d+$") | values.matches(texts, GROUPED_BY_COMMAS)
    n_points = (needs_point & ~is_doubtful).sum()
    if n_commas or n_points:
        return "," if n_commas > n_points else "."
    grouped = values.matches(texts, GROUPED_BY_COMMAS)
    if grouped.any() and not values.matches(texts, PLAIN).any():
        raise UserError(
            f"Column {column.name!r} holds {column.example(grouped)}, where the comma may mark thousands or decimals. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return "." if grouped.any() else None


def parse(texts: pa.Array, decimal_mark: DecimalMark | None = None) -> np.ndarray:
    """Each text as a float, or NaN. The decimal mark only matters for 1,250 and 1.250, which have two readings."""
    if decimal_mark != ",":
        try:
            filled = pc.if_else(pc.equal(texts, _EMPTY), _NULL, texts)
            if len(filled) > PROBE_TEXTS:
                filled[:PROBE_TEXTS].cast(pa.float64())  # Arrow is slow to fail, as it describes each failure
            return filled.cast(pa.float64()).to_numpy(False, writable=True)
        except pa.ArrowInvalid:
            pass
    bare = _bare(texts)
    has_decimal_comma = values.matches(bare, DECIMAL_COMMA) | values.matches(bare, GROUPED_BY_POINTS)
    if decimal_mark != ",":
        has_decimal_comma &= ~has_two_readings(bare, ".,")
    continental = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
    bare = pc.if_else(has_decimal_comma, continental, bare)
    bare = pc.if_else(values.matches(bare, GROUPED_BY_COMMAS), pc.replace_substring(bare, ",", ""), bare)
    parsed = pc.if_else(values.matches(bare, PLAIN), bare, None).cast(pa.float64()).to_numpy(False)
    return np.where(values.matches(texts, "%"), parsed / 100, parsed)


def parse_unambiguous(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The numbers among the texts that every decimal mark reads alike, and which texts are neither those nor empty."""
    is_number = pc.match_substring_regex(texts, UNAMBIGUOUS)
    amounts = pc.if_else(is_number, texts, _NULL).cast(pa.float64()).to_numpy(False, writable=True)
    return amounts, np.isnan(amounts) & (pc.binary_length(texts).to_numpy() > 0)


def of(column: Column) -> np.ndarray:
    """By the column's own decimal mark. That is for training rows and outcomes, never for rows that are scored."""
    return parse(column.texts, find_decimal_mark(column))


def has_two_readings(texts: pa.Array, marks: str) -> np.ndarray:
    return values.matches(texts, TWO_READINGS.format(marks))


def doubtful(texts: pa.Array, marks: str) -> np.ndarray:
    """Which texts have two readings by one of these marks, whatever signs and spaces surround them."""
    if not values.holds_any(texts, marks.encode()):
        return np.zeros(len(texts), bool)
    return has_two_readings(_bare(texts), marks)


def mention_other_mark(column: Column, decimal_mark: DecimalMark | None) -> None:
    """The other rows can't change a row's reading, but they can show that it is probably wrong."""
    other = "." if decimal_mark == "," else ","
    if not values.holds_any(column.texts, other.encode()):
        return
    unsure = doubtful(column.texts, ".," if decimal_mark else ".")
    uses_other = values.matches(column.texts, rf"\d[{other}](\d{{1,2}}|\d{{4,}})\s*$")
    if unsure.any() and uses_other.any():
        logger.warning(
            "Column %r seems to have another decimal mark than in training, as in %s. So %s may be read 1,000 times "
            "too large or small. Save the numbers as they were in training.",
            column.name,
            column.example(uses_other),
            column.example(unsure),
        )


def _points_group(texts: pa.Array) -> bool:
    """With no comma to go by. 1.250.000 tells, and so does 1.250 beside 999, which as a fraction would be 999.000."""
    if values.matches(texts, r"\.(\d{0,2}|\d{4,})$|\.\d+[eE]").any():
        return False
    texts = _bare(texts)
    dotted = texts.filter(values.matches(texts, r"\."))
    if not len(dotted) or not values.matches(dotted, GROUPED_BY_POINTS).all():
        return False
    never_drops_zeros = values.matches(dotted, "0$").any() or len(dotted) >= MIN_DOTTED
    has_bare_numbers = values.matches(texts, r"^-?[1-9]\d{1,2}$").any()
    return bool((never_drops_zeros and has_bare_numbers) or values.matches(dotted, r"\..*\.").any())


def _bare(texts: pa.Array) -> pa.Array:
    """Without currency signs and spaces, and with a plain minus."""
    texts = pc.if_else(values.matches(texts, "[０-９]"), pc.utf8_normalize(texts, "NFKD"), texts)
    texts = pc.replace_substring_regex(texts, r"[$€£¥%\s\x{a0}\x{202f}'’]", "")
    texts = pc.replace_substring_regex(pc.replace_substring(texts, "−", "-"), r"^\((.+)\)$", r"-\1")
    return pc.replace_substring_regex(pc.replace_substring_regex(texts, "^(?i)true$", "1"), "^(?i)false$", "0")
