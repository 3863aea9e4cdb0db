"""How each column is read, and what a user may say about it."""

from typing import Literal

from pydantic import Field

from autoctr.config import FORMAT_VERSION, Config

Kind = Literal["categorical", "numeric", "multi", "datetime", "ignored"]


class ColumnSpec(Config):
    kind: Kind
    reason: str = ""
    separator: str | None = Field(None, min_length=1)  # between the items of a multi column
    time_format: str | None = None
    keep: bool | None = None  # though it gives the label away


class Label(Config, coerce_numbers_to_str=True):
    column: str
    positive: str
    negative: str
    reason: str = ""


class Schema(Config):
    format_version: int = FORMAT_VERSION
    label: Label
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    columns: dict[str, ColumnSpec]
    headerless: list[str] | None = None  # every column in order, when they are known by position only

    @property
    def features(self) -> dict[str, ColumnSpec]:
        return {name: spec for name, spec in self.columns.items() if spec.kind != "ignored"}

    def reading(self) -> dict[str, object]:
        """All that decides how rows are read, without the explanations."""
        reasons = {"label": {"reason"}, "columns": {"__all__": {"reason"}}}
        return self.model_dump(exclude=reasons)  # type: ignore[arg-type]


class Overrides(Config):
    """The user's word on the columns. Whatever is left out comes from `schema_file`, or else is inferred."""

    label: str | None = None
    positive: str | None = None
    time: str | None = None
    group: str | None = None
    weight: str | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    multi: tuple[str, ...] = ()
    datetime: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    time_format: str | None = None
    schema_file: Schema | None = None
