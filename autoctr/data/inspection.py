"""What `inspect` tells: how each column will be read, and why."""

from pathlib import Path
from typing import Any, Self

from autoctr.config import Config, read_mapping
from autoctr.data.columns.schema import Schema
from autoctr.data.log import ClickLog
from autoctr.errors import UserError
from autoctr.outputs import writing


class Inspection(Config):
    reading: Schema
    rows: dict[str, int]
    cut_roles: tuple[str, ...]
    periods: dict[str, tuple[str, str]]
    n_copies: int
    positive_rate: float  # in the training rows
    leaks: dict[str, str]

    @classmethod
    def of(cls, log: ClickLog) -> Self:
        return cls(
            reading=log.schema,
            rows={role: len(rows) for role, rows in log.split.rows.items()},
            cut_roles=tuple(log.split.cut_roles),
            periods=log.split.periods,
            n_copies=0 if log.split.is_copy is None else int(log.split.is_copy.sum()),
            positive_rate=log.outcomes.select(log.split.rows["train"]).click_rate,
            leaks=log.leaks,
        )

    def write_schema(self, output: Path) -> None:
        with writing(output, "a schema", _is_schema) as draft:
            self.reading.write(draft)

    def summary(self) -> dict[str, Any]:
        label = self.reading.label
        return {
            "label": label.column,
            "positive": label.positive,
            "positive_rate": self.positive_rate,
            "impressions": self.reading.impressions,
            "rows": sum(self.rows.values()),
            "split": self.rows,
            "time": self.reading.time,
            "periods": {role: list(period) for role, period in self.periods.items()},
            "requests": list(self.reading.requests or ()),
            "copies": self.n_copies,
            "columns": {name: spec.content() for name, spec in self.reading.columns.items()},
            "leaks": self.leaks,
        }


def _is_schema(path: Path) -> bool:
    try:
        return {"label", "columns"} <= set(read_mapping(path)) <= set(Schema.model_fields)
    except UserError:
        return False
