"""Telling lists from other text, and splitting them into ids or numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, numbers, values
from autoctr.data.read.column import LIST_SEPARATOR, Column
from autoctr.errors import UserError

MAX_LENGTH = 10_000
SEPARATORS = "|^\x02;\t,# "  # Hive writes \x02
USUAL_SEPARATOR = "|"
SAMPLE_TEXTS = 5000
MIN_SHARE_SPLIT = 0.05  # of the distinct texts must have a mark for it to be a separator
MOST, NEARLY_ALL = 0.5, 0.9
SPACES_PER_MARK = 10  # that weigh as much as one other separator
# Items trade places if so many come both first and later, as a number and as shares of the later and the first ones.
MIN_TRADED, TRADED_SHARE_OF_LATERS, TRADED_SHARE_OF_FIRSTS = 2, 0.5, 0.3
# Words recur if, in so many texts, the distinct ones are at most this share of all.
MIN_TEXTS, MAX_DISTINCT_SHARE = 20, 0.4
# To tell 39,43 from a number:
MIN_LONG_LATERS = 10  # of which none starts with 0
MIN_DIGIT_LATERS, MIN_SINGLE_SHARE = 4, 0.25

IN_SQUARE_BRACKETS = r"^\s*\[.*\]\s*$"  # JSON, Python, NumPy and Spark
IN_ANY_BRACKETS = r"(?s)^\s*(\[.*\]|\{.*\}|\(.*\))\s*$"  # also PostgreSQL, sets and tuples
ONE_NUMBER = {
    ",": f"{numbers.GROUPED_BY_COMMAS}|{numbers.DECIMAL_COMMA}",
    " ": r"^[-+]?[1-9]\d{0,2}( \d{3})+(\.\d+)?$",
}


def find_separator(column: Column) -> str | None:
    """What separates the items, or None if the column holds no lists."""
    if values.holds_any(column.texts, LIST_SEPARATOR.encode()) and holds(column.texts, LIST_SEPARATOR):
        return USUAL_SEPARATOR  # typed lists need none
    texts = pc.utf8_trim_whitespace(column.spread(SAMPLE_TEXTS).texts)
    if not values.holds_any(texts, f"[{SEPARATORS}".encode()):
        return None
    texts = texts.filter(~values.is_missing(texts))
    if not len(texts):
        return None
    is_bracketed = values.matches(texts, IN_ANY_BRACKETS)
    if is_bracketed.mean() > MOST and values.matches(texts, r"^\[|[, ]").any():
        has_commas = values.matches(texts, r"""[,'"]""").any()
        return "," if has_commas else " "
    return next((mark for mark in SEPARATORS if _separates(mark, texts, column)), None)


def holds(texts: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(texts, mark)).as_py())


def commonest_mark(column: Column) -> str:
    """For a column that the user calls a list. Spaces also occur inside items, so they weigh little."""
    text = "".join(column.spread(SAMPLE_TEXTS).texts.to_pylist())
    return max(SEPARATORS, key=lambda mark: text.count(mark) / (SPACES_PER_MARK if mark == " " else 1))


def split(column: Column, separators: list[str], verbatim: bool = False) -> tuple[pa.Array, np.ndarray]:
    """The ids in all the texts, in order, and for each the text that it came from."""
    items, owners = split_as_written(column, separators, verbatim)
    items = ids.as_ids(items)
    is_filled = pc.binary_length(items).to_numpy() > 0
    return items.filter(is_filled), owners[is_filled]


def split_as_written(column: Column, separators: list[str], verbatim: bool) -> tuple[pa.Array, np.ndarray]:
    """Some items may be empty, or padded."""
    texts = _unbracketed(column.texts, verbatim)
    marks = values.marks_in(texts, [*separators, LIST_SEPARATOR])
    for other in marks[1:]:
        texts = pc.replace_substring(texts, other, marks[0])
    lists = pc.split_pattern(texts, marks[0] if marks else LIST_SEPARATOR)
    offsets = lists.offsets.to_numpy()
    lengths = offsets[1:] - offsets[:-1]
    if (too_long := lengths > MAX_LENGTH).any():
        raise UserError(
            f"Column {column.name!r} has a list of more than {MAX_LENGTH:,} items, the limit: "
            f"{column.example(too_long)}. Shorten the lists or pass --ignore."
        )
    return lists.values, np.arange(len(texts)).repeat(lengths)


def vector_length(column: Column) -> int | None:
    """The length of lists that all have one, and hold numbers with fractions."""
    sample = column.spread(SAMPLE_TEXTS // 10)
    lists = _elements(sample.texts.filter(~values.is_missing(sample.texts)))
    lengths = pc.list_value_length(lists).to_numpy()[~values.matches(pc.list_element(lists, 0), "^$")]
    if not len(lengths):
        return None
    usual = int(np.bincount(lengths).argmax())
    elements = Column.of(column.name, lists.flatten()[:SAMPLE_TEXTS])
    parsed = numbers.parse(elements.texts)
    are_numbers = not values.strays(elements, parsed).any() and (parsed[np.isfinite(parsed)] % 1).any()
    return usual if are_numbers and (lengths != usual).mean() <= values.STRAY_SHARE else None


def as_vectors(texts: pa.Array, length: int) -> np.ndarray:
    """[texts, length]. A list of another length is all NaN."""
    lists = _elements(texts)
    fits = pc.list_value_length(lists).to_numpy() == length
    vectors = np.full((len(texts), length), np.nan)
    vectors[fits] = numbers.parse(lists.filter(fits).flatten()).reshape(-1, length)
    return vectors


def _elements(texts: pa.Array) -> pa.Array:
    """Unlike `split`, this keeps the place of an empty item."""
    texts = pc.ascii_trim_whitespace(_unbracketed(texts, verbatim=False))
    if values.holds_any(texts, SEPARATORS.encode()):
        texts = pc.replace_substring_regex(texts, r"\s*[|^\x02;,#]\s*|\s+", LIST_SEPARATOR)
    return pc.split_pattern(texts, LIST_SEPARATOR)


def _unbracketed(texts: pa.Array, verbatim: bool) -> pa.Array:
    """Brackets and quotes go. What lay between quotes is split off as an item."""
    if not values.holds_any(texts, b"[{("):
        return texts
    is_bracketed = values.matches(texts, IN_SQUARE_BRACKETS if verbatim else IN_ANY_BRACKETS)
    items = texts if verbatim else pc.replace_substring_regex(texts, r"np\.\w+\(([^()]*)\)", r"\1")  # np.int64(3)
    items = pc.replace_substring_regex(items, r"""^\s*[\[{(]\s*['"]?|['"]?\s*[\]})]\s*$""", "")
    commas = r"""['"]?\s*,\s*['"]?""" if verbatim else r"""['"]\s*,\s*['"]?|,\s*['"]"""
    items = pc.replace_substring_regex(items, rf"""{commas}|['"]\s+['"]""", LIST_SEPARATOR)
    return pc.if_else(is_bracketed, items, texts)


def _separates(mark: str, texts: pa.Array, column: Column) -> bool:
    lists = pc.split_pattern(texts, mark)
    lengths = pc.list_value_length(lists).to_numpy()
    if (lengths > 1).mean() < MIN_SHARE_SPLIT:
        return False
    if mark in "|^\x02":  # neither numbers nor sentences have these
        return True
    items = pc.utf8_trim_whitespace(lists.flatten())
    is_first = np.zeros(len(items), bool)
    is_first[lengths.cumsum() - lengths] = True
    firsts, laters = (set(items.filter(chosen).to_pylist()) - {""} for chosen in (is_first, ~is_first))
    n_shared = len(firsts & laters)
    items_trade_places = n_shared >= max(
        TRADED_SHARE_OF_LATERS * len(laters), TRADED_SHARE_OF_FIRSTS * len(firsts), MIN_TRADED
    )

    if mark in ONE_NUMBER and values.matches(texts.filter(lengths > 1), ONE_NUMBER[mark]).mean() > NEARLY_ALL:
        return items_trade_places and _are_not_digit_groups(laters, mark, column)
    if values.matches(items, rf"^$|{numbers.PLAIN}|^[A-Za-z_#-]*\d[\w-]*$").mean() >= 1 - values.STRAY_SHARE:
        return bool(firsts and laters)  # numbers or codes
    if np.isfinite(numbers.parse(texts)).mean() > MOST:
        return False  # such as $1,250.00
    # Words are items if they recur across the texts, as they do not in "Paris, France".
    recur = len(texts) > MIN_TEXTS and len(firsts | laters) < MAX_DISTINCT_SHARE * len(items)
    return (recur and len(np.unique(lengths)) > 2) or (items_trade_places and (recur or mark != " "))


def _are_not_digit_groups(laters: set[str], mark: str, column: Column) -> bool:
    """Is 39,43 two items, or one number? A tenth of a number's later groups start with 0, and no item does."""
    if any(len(item) > 1 and item.startswith("0") for item in laters):
        return False
    if sum(len(item) > 1 for item in laters) >= MIN_LONG_LATERS:
        return True
    # Single digits: a fraction is rarely absent, but many lists have one item.
    is_single = ~values.matches(column.texts, mark) & ~values.is_missing(column.texts)
    return len(laters) >= MIN_DIGIT_LATERS and column.counts()[is_single].sum() >= MIN_SINGLE_SHARE * len(column)
