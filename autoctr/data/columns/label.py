"""Finding the label column, and reading it as 0 and 1."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, values
from autoctr.data.columns.schema import Label
from autoctr.data.read import names
from autoctr.data.read.column import Column
from autoctr.data.read.table import Table, sampled
from autoctr.errors import UserError

LABEL_NAMES = {
    *("label", "labels", "target", "y", "class", "outcome", "response"),
    *("click", "clicks", "clicked", "clk", "conversion", "converted", "attributed", "purchased", "installed"),
}
YES = {"1", "true", "t", "yes", "y", "click", "clicked", "positive", "pos"}
NO = {"0", "-1", "false", "f", "no", "n", "no click", "no_click", "not clicked", "not_clicked", "negative", "neg"}
PROBE_ROWS = 200_000


def find_column(table: Table) -> tuple[str, str]:
    """The label's column and why, or an error that lists the candidates."""
    rows = sampled(np.arange(table.n_rows), PROBE_ROWS)
    named = list(filter(is_label_name, table.names))
    if len(named) == 1 and _could_be_label(table.sample(named[0], rows)):
        return named[0], "its name"
    pairs = {name: classes for name in table.names if len(classes := _classes(table.sample(name, rows))) == 2}
    candidates = [name for name in named if name in pairs]
    if len(candidates) == 1:
        return candidates[0], "its name"
    first, last = table.names[0], [name for name in table.names if name not in table.partitions][-1]
    if not named and first in pairs and table.headerless and pairs[first] <= YES | NO:
        return first, "the first column of a file with no header, with two values"
    flags = {name for name, classes in pairs.items() if classes <= YES | NO}
    ends = [name for name in dict.fromkeys((first, last)) if name in flags or (name == last and name in pairs)]
    if not named and len(ends) == 1 and flags <= set(ends):
        return ends[0], f"the {'last' if ends[0] == last else 'first'} column, with two values"
    if not pairs:
        raise UserError(
            f"No column has exactly two values, as a label must. The columns are {names.listed(table.names)}. "
            "Add a label, or name it with --label."
        )
    raise UserError(f"Which column is the label? Pass --label. With two values: {names.listed(candidates or pairs)}.")


def describe(column: Column, positive: str | None, reason: str) -> Label:
    column = _normalised(column)
    _refuse_missing(column)
    counts = dict(zip(column.texts.to_pylist(), column.counts().tolist()))
    by_count = sorted((text for text in counts if counts[text]), key=lambda text: (-counts[text], text))
    if len(by_count) == 1:
        raise UserError(
            f"The label {column.name!r} is {by_count[0]!r} in all {len(column):,} rows. It needs two values."
        )
    usual = sorted(by_count[:2])
    if len(by_count) > 2 and not (set(by_count) <= YES | NO and not {"0", "-1"} <= set(by_count)):
        extra = ~pc.is_in(column.texts, pa.array(usual, column.texts.type)).to_numpy(False)
        raise UserError(
            f"The label {column.name!r} has {len(by_count):,} values, and it needs two. Besides {usual[0]!r} and "
            f"{usual[1]!r} it has {column.example(extra)}. Mend those rows, or pick another column with --label."
        )
    yes, no = ([text for text in by_count if text in side] for side in (YES, NO))
    if positive is not None:
        chosen = _normalised(Column.of("", pa.array([positive]))).texts[0].as_py()
        chosen = chosen if chosen in by_count else next((text for text in by_count if _same(text, chosen)), None)
        if chosen is None:
            raise UserError(
                f"--positive is {positive!r}, but the label {column.name!r} holds {names.listed(by_count)}."
            )
    elif yes and no:
        chosen = yes[0]
    elif len(no) == 1:
        chosen = next(text for text in by_count if text not in no)
    else:
        chosen, reason = by_count[1], f"{reason}; the rarer value is taken as positive (--positive changes that)"
    other = next((text for text in by_count if text != chosen and not (yes and no and _same(text, chosen))), None)
    if other is None or (len(by_count) > 2 and not (yes and no)):
        raise UserError(f"The label {column.name!r} holds only {names.listed(by_count)}. It needs two classes.")
    return Label(column=column.name, positive=chosen, negative=other, reason=reason)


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
    return np.sort(column.counts())[-3:].sum() > 0.9 * len(column)


def _classes(column: Column) -> set[str]:
    if len(column.texts) > 20:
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
