"""The keyword arguments that say how to read a click log."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from autoctr.data.columns.schema import MIN_REFRESH, Overrides, Schema
from autoctr.data.log import DataRequest
from autoctr.data.read.source import Rows, open_source
from autoctr.durations import seconds
from autoctr.errors import UserError

PathLike = str | os.PathLike[str]
LISTS = ("categorical", "numeric", "multi", "datetime", "ignore", "keep")


class DataOptions(TypedDict, total=False):
    """Each has the meaning of the command-line flag of its name. docs/commands.md lists those as the data flags."""

    valid: Rows | None
    test: Rows | None
    label: str | None
    positive: str | int | bool | None
    time: str | None
    refresh: str | float | None
    shuffle: bool | None
    group: str | None
    weight: str | None
    impressions: str | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    multi: Sequence[str] | None
    datetime: Sequence[str] | None
    ignore: Sequence[str] | None
    keep: Sequence[str] | None
    time_format: str | None
    schema: PathLike | None


def data_request(dataset: Rows, seed: int, options: Mapping[str, Any]) -> DataRequest:
    if unknown := sorted(set(options) - set(DataOptions.__annotations__)):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    if seed < 0:
        raise UserError(f"--seed can't be negative, as {seed} is.")
    given: dict = {name: value for name, value in options.items() if value is not None}
    train = _portable(dataset)
    valid = _portable(given.pop("valid")) if "valid" in given else None
    test = _portable(given.pop("test")) if "test" in given else None
    shuffle = True if given.pop("shuffle", None) else None
    refresh = _refresh(given.pop("refresh")) if "refresh" in given else None
    schema = Schema.read(Path(given.pop("schema"))) if "schema" in given else None
    for name, value in given.items():
        given[name] = _names(value) if name in LISTS else str(value)
    overrides = Overrides.parse(given).replace(schema_file=schema, shuffle=shuffle, refresh=refresh)
    return DataRequest(train, valid, test, overrides, seed)


def _names(one_or_more: str | Sequence[object]) -> list[str]:
    return [one_or_more] if isinstance(one_or_more, str) else list(map(str, one_or_more))


def _refresh(duration: str | float) -> int:
    length = seconds(duration, "--refresh")
    if length is None or not MIN_REFRESH <= length < math.inf:
        raise UserError(f"--refresh must be a minute or more, such as 1h or 1d, not {duration!r}.")
    return round(length)


def _portable(rows: Rows) -> Rows:
    """A search runs in another process, to which a stream or a lazy frame can't be sent."""
    return Path(rows) if isinstance(rows, str | os.PathLike) else open_source(rows)
