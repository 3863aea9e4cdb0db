"""The keyword arguments that say how to read a click log."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias, TypedDict

import pandas as pd

from autoctr.data.columns.schema import Overrides, Schema
from autoctr.data.log import DataRequest
from autoctr.errors import UserError

PathLike = str | os.PathLike[str]
Rows: TypeAlias = PathLike | pd.DataFrame
LISTS = ("categorical", "numeric", "multi", "datetime", "ignore", "keep")


class DataOptions(TypedDict, total=False):
    """Each has the meaning of the command-line flag of its name."""

    valid: Rows | None
    test: Rows | None
    label: str | None
    positive: str | int | bool | None
    time: str | None
    group: str | None
    weight: str | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    multi: Sequence[str] | None
    datetime: Sequence[str] | None
    ignore: Sequence[str] | None
    keep: Sequence[str] | None
    time_format: str | None
    schema: PathLike | None


def data_request(dataset: Rows, seed: int, options: DataOptions) -> DataRequest:
    if unknown := sorted(set(options) - set(DataOptions.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if seed < 0:
        raise UserError(f"--seed can't be negative, as {seed} is.")
    given: dict = {name: value for name, value in options.items() if value is not None}
    sources = [dataset, given.pop("valid", None), given.pop("test", None)]
    train, valid, test = (s if s is None or isinstance(s, pd.DataFrame) else Path(s) for s in sources)
    schema = Schema.read(Path(given.pop("schema"))) if "schema" in given else None
    for name, value in given.items():
        given[name] = str(value) if name not in LISTS else [value] if isinstance(value, str) else list(map(str, value))
    assert train is not None
    return DataRequest(train, valid, test, Overrides.parse(given).replace(schema_file=schema), seed)
