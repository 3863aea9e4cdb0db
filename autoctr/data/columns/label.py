"""Finding the label column, and reading it as 0 and 1."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, values
from autoctr.data.columns.schema import Label
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.table import RawTable, sampled
from autoctr.errors import UserError

LABEL_NAMES = {
    *("label", "labels", "target", "y", "class", "outcome", "response"),
    *("click", "clicks", "clicked", "clk", "conversion", "converted", "attributed", "purchased", "installed"),
}
YES = {"1", "true", "t", "yes", "y", "click", "clicked", "positive", "pos"}
NO = {"0", "-1", "false", "f", "no", "n", "no click", "no_click", "not clicked", "not_clicked", "negative", "neg"}
PROBE_ROWS = 200_000
MAX_SPELLINGS = 20  # of two classes, with other letter cases and padding
N_USUAL_TEXTS, USUAL_SHARE = 3, 0.9  # a label's two values and a null make up nearly all of it


def find_column(table: RawTable) -> tuple[str, str]:
    """The label's column and why, or an error that lists the candidates."""
    rows = sampled(np.arange(table.n_rows), PROBE_ROWS)
    named = list(filter(is_label_name, table.names))
    if len(named) == 1 and _could_be_label(table.sample(named[0], rows)):
        return named[0], "its name"
    pairs = {name: classes for name in table.names if len(classes := _classes(table.sample(name, rows))) == 2}
    candidates = [name for name in named if name in pairs]
    if len(candidates) == 1:
        return candidates[0], "its name"
    if not named and (found := _by_position(table, pairs)):
        return found
    if not pairs:
        raise UserError(
            f"No column has exactly two values, as a label must. The columns are {names.listed(table.names)}. "
            "Add a label, or name it with --label."
        )
    raise UserError(f"Which column is the label? Pass --label. With two values: {names.listed(candidates or pairs)}.")


def _by_position(table: RawTable, pairs: dict[str, set[str]]) -> tuple[str, str] | None:
    """The first or the last column, unless another could as well be meant. `pairs` are those with two values."""
    first = table.names[0]
    last = [name for name in table.names if name not in table.partitions][-1]
    flags = {name for name, classes in pairs.items() if classes <= YES | NO}
    if table.headerless and first in flags:
        return first, "the first column of a file with no header, with two values"
    if last in pairs and flags <= {last}:
        return last, "the last column, with two values"
    if last not in pairs and flags == {first}:
        return first, "the first column, with two values"
    return None


def describe(column: Column, positive: str | None, reason: str) -> Label:
    """Which of its values is the positive one, and which the negative."""
    texts = _texts_by_count(column)
    yes = [text for text in texts if text in YES]
    no = [text for text in texts if text in NO]
    if positive is not None:
        chosen = _as_in_column(positive, texts, column.name)
    elif yes and no:
        chosen = yes[0]
    elif len(no) == 1:
        chosen = next(text for text in texts if text not in no)
    else:
        chosen = texts[1]
        reason += "; the rarer value is taken as positive (--positive changes that)"

    if yes and no:  # each class may then have several spellings
        others = [text for text in texts if not _same(text, chosen)]
    else:
        others = [text for text in texts if text != chosen] if len(texts) == 2 else []
    if not others:
        raise UserError(f"The label {column.name!r} holds only {names.listed(texts)}. It needs two classes.")
    return Label(column=column.name, positive=chosen, negative=others[0], reason=reason)


def _texts_by_count(column: Column) -> list[str]:
    """Commonest first. There are two, unless all are spellings of yes and no."""
    column = _normalised(column)
    _refuse_missing(column)
    counts = dict(zip(column.texts.to_pylist(), column.counts().tolist()))
    texts = sorted((text for text in counts if counts[text]), key=lambda text: (-counts[text], text))
    if len(texts) == 1:
        raise UserError(f"The label {column.name!r} is {texts[0]!r} in all {len(column):,} rows. It needs two values.")
    has_three_levels = {"0", "-1"} <= set(texts)
    are_spellings = set(texts) <= YES | NO and not has_three_levels
    if len(texts) > 2 and not are_spellings:
        usual = sorted(texts[:2])
        is_extra = ~pc.is_in(column.texts, pa.array(usual, column.texts.type)).to_numpy(zero_copy_only=False)
        raise UserError(
            f"The label {column.name!r} has {len(texts):,} values, and it needs two. Besides {usual[0]!r} and "
            f"{usual[1]!r} it has {column.example(is_extra)}. Mend those rows, or pick another column with --label."
        )
    return texts


def _as_in_column(positive: str, texts: list[str], name: str) -> str:
    wanted = _normalised(Column.of("", pa.array([positive]))).texts[0].as_py()
    if wanted in texts:
        return wanted
    for text in texts:
        if _same(text, wanted):
            return text
    raise UserError(f"--positive is {positive!r}, but the label {name!r} holds {names.listed(texts)}.")


def read(column: Column, label: Label) -> np.ndarray:
    column = _normalised(column)
    _refuse_missing(column)
    texts = column.texts.to_pylist()
    exact = _same(label.positive, label.negative)  # such as 0 and -1
    is_positive, is_negative = (
        np.array([text == value or (not exact and _same(text, value)) for text in texts])
        for value in (label.positive, label.negative)
    )
    if (neither := ~is_positive & ~is_negative)[column.codes].any():
        raise UserError(
            f"The label {column.name!r} should be {label.positive!r} or {label.negative!r}, "
            f"but it has {column.example(neither)}."
        )
    return is_positive.astype(np.uint8)[column.codes]


def _same(a: str, b: str) -> bool:
    return a == b or {a, b} <= YES or {a, b} <= NO


def is_label_name(name: str) -> bool:
    return names.key(name).removeprefix("is").removeprefix("has").removeprefix("did") in LABEL_NAMES


def _could_be_label(column: Column) -> bool:
    """Mostly two values: a few faulty rows should be reported, not send us to another column."""
    return np.sort(column.counts())[-N_USUAL_TEXTS:].sum() > USUAL_SHARE * len(column)


def _classes(column: Column) -> set[str]:
    if len(column.texts) > MAX_SPELLINGS:
        return set()
    texts = _normalised(column).texts
    return set(texts.filter(~values.is_missing(texts)).to_pylist())


def _normalised(column: Column) -> Column:
    return column.merged_by(pc.utf8_lower(ids.as_ids(pc.replace_substring_regex(column.texts, r"^\s*\+", ""))))


def _refuse_missing(column: Column) -> None:
    missing = values.is_missing(column.texts)
    if n_missing := int(column.counts()[missing].sum()):
        raise UserError(
            f"The label {column.name!r} is missing in {n_missing:,} of {len(column):,} rows, first "
            f"{column.example(missing)}. Fill or remove those rows."
        )
