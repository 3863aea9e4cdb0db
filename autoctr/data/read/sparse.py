"""libffm (`label field:id:value`) and libsvm or libfm (`label id:value`, one entry per field)."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.read import names
from autoctr.errors import UserError

BATCH_BYTES = 16 << 20
ENTRY = r"^(?:(?P<field>\d{1,9}):)?(?P<id>\d+):(?P<value>[-+\d.eE]+)$"


def first_entry(head: list[str]) -> str | None:
    """An entry of the first row, if the file is in one of these formats."""
    rows = (tokens for line in head if (tokens := _without_comment(line.removeprefix("\ufeff")).split()))
    label, *entries = next(rows, [""])
    if any(entry.startswith("qid:") for entry in entries):
        raise UserError("It is in SVMlight's ranking format, with qid. Save it as CSV, with the qid as a column.")
    if entries and re.fullmatch(r"[-+\d.:eE]+", label) and all(re.match(ENTRY, entry) for entry in entries):
        return entries[0]
    return None


def names_its_field(entry: str) -> bool:
    return entry.count(":") == 2


def read(path: Path) -> Iterator[pa.RecordBatch]:
    """Field f becomes `field_f`, its ids, and `field_f_value`. Whichever is constant is later ignored."""
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as stream:
        while lines := stream.readlines(BATCH_BYTES):
            yield _batch([line for line in map(_without_comment, lines) if line])


def _without_comment(line: str) -> str:
    return line.partition("#")[0].strip()


def _batch(lines: list[str]) -> pa.RecordBatch:
    tokens = pc.ascii_split_whitespace(pa.array(lines, pa.string()))
    columns = {}
    if lines and ":" not in lines[0].split()[0]:
        columns["label"] = pc.list_element(tokens, 0)
        tokens = pc.list_slice(tokens, 1)
    entries = pc.extract_regex(tokens.flatten(), ENTRY)
    rows = pc.list_parent_indices(tokens).to_numpy()
    if entries.null_count:
        bad = tokens.flatten().filter(entries.is_null())[0].as_py()
        raise UserError(f"{bad!r} is neither field:id:value (libffm) nor id:value (libsvm).")
    if pc.any(pc.equal(entries.field("field"), "")).as_py():
        lengths = np.bincount(rows, minlength=len(lines))
        if lengths.min() != lengths.max():
            raise UserError(
                f"Its libsvm rows have {lengths.min()} to {lengths.max()} entries, so their fields can't be told "
                "apart. Write one entry per field, or use libffm or CSV."
            )
        fields = np.tile(np.arange(lengths[0]), len(lines))
    else:
        fields = entries.field("field").cast(pa.int64()).to_numpy()
    ids = pc.binary_join_element_wise("#", entries.field("id"), "")  # so that they can't pass for quantities
    present = np.unique(fields)
    names.tidy([str(field) for field in present])
    for field in present:
        chosen = fields == field
        lengths = np.bincount(rows[chosen], minlength=len(lines))
        offsets = pa.array(np.r_[0, lengths.cumsum()], pa.int32())
        values = entries.field("value").filter(chosen).cast(pa.float64()).to_numpy()
        columns[f"field_{field}"] = pa.ListArray.from_arrays(offsets, ids.filter(chosen))
        columns[f"field_{field}_value"] = pa.array(np.bincount(rows[chosen], values, len(lines)), mask=lengths == 0)
    return pa.record_batch(columns)
