"""How each column is read, and what a user may say about it."""

from typing import Any, Literal

from pydantic import Field, model_validator

from autoctr.config import FORMAT_VERSION, Config

Kind = Literal["categorical", "numeric", "multi", "datetime", "ignored"]

MIN_REFRESH = 60


class ColumnSpec(Config):
    kind: Kind
    also: Literal["categorical", "numeric"] | None = None  # a second reading, for what may be an id or a quantity
    reason: str = ""
    separator: str | None = Field(None, min_length=1)  # between the items of a multi column
    items_of: str | None = None  # the column whose ids a multi column lists. They then share a vocabulary.
    length: int | None = Field(None, ge=1)  # of a numeric column's lists
    time_format: str | None = None
    measured_from: str | None = None  # the event time, for another date
    trend: bool | None = None  # false leaves out a date's own value, as for the time that the rows are split by
    verbatim: bool | None = None  # null and boolean spellings are ids of their own, and only [ ] enclose a list
    keep: bool | None = None  # though it gives the label away

    @property
    def is_read_both_ways(self) -> bool:
        return {self.kind, self.also} == {"categorical", "numeric"}

    @property
    def has_ids(self) -> bool:
        return self.kind == "categorical" or self.is_read_both_ways


class Label(Config, coerce_numbers_to_str=True):
    column: str
    positive: str
    negative: str
    reason: str = ""


class Schema(Config):
    format_version: int = FORMAT_VERSION
    label: Label
    time: str | None = None  # the rows are split by it
    refresh: int | None = Field(None, ge=MIN_REFRESH)  # the model is updated every so many seconds
    shuffle: bool | None = None  # they are split at random, though they may have an event time
    requests: tuple[str, ...] | None = None  # rows that share a value in one stay together. By default they are found.
    independent_rows: bool | None = None  # no rows are kept together, not even copies
    group: str | None = None
    weight: str | None = None
    impressions: str | None = None  # then the label counts the clicks among them
    columns: dict[str, ColumnSpec]
    headerless: list[str] | None = None  # every column in order, when they are known by position only

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, content: Any) -> Any:
        """Version 1 left unsaid what it always did. Saying it keeps the same split and the same encoding."""
        if not isinstance(content, dict) or content.get("format_version") != 1:
            return content
        changes: dict[str, Any] = {"format_version": FORMAT_VERSION, "requests": (), "independent_rows": True}
        if content.get("time") is None:
            changes["shuffle"] = True
        if isinstance(columns := content.get("columns"), dict):
            changes["columns"] = {name: _migrated(spec, "shuffle" not in changes) for name, spec in columns.items()}
        return content | changes

    @property
    def features(self) -> dict[str, ColumnSpec]:
        return {name: spec for name, spec in self.columns.items() if spec.kind != "ignored"}

    @property
    def ignored(self) -> list[str]:
        return [name for name, spec in self.columns.items() if spec.kind == "ignored"]

    @property
    def needed_columns(self) -> list[str]:
        """To encode rows, and to put them in time order."""
        return list(dict.fromkeys([*self.features, *([self.time] if self.time else [])]))

    def is_date(self, name: str) -> bool:
        return name in self.columns and self.columns[name].kind == "datetime"

    def reading(self) -> dict[str, object]:
        """All that decides how rows are read, without the explanations."""
        reasons = {"label": {"reason"}, "columns": {"__all__": {"reason"}}}
        return self.model_dump(exclude=reasons)  # type: ignore[arg-type]


def _migrated(spec: object, is_timed: bool) -> object:
    if isinstance(spec, dict) and spec.get("kind") in ("categorical", "multi"):
        return spec | {"verbatim": True}
    if isinstance(spec, dict) and spec.get("kind") == "datetime" and is_timed:
        return spec | {"trend": False}
    return spec


class Overrides(Config):
    """The user's word on the columns. Whatever is left out comes from `schema_file`, or else is inferred."""

    label: str | None = None
    positive: str | None = None
    time: str | None = None
    refresh: int | None = None
    shuffle: bool | None = None
    group: str | None = None
    weight: str | None = None
    impressions: str | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    multi: tuple[str, ...] = ()
    datetime: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    time_format: str | None = None
    schema_file: Schema | None = None
