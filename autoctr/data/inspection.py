"""What `inspect` tells: how each column will be read, and why."""

from typing import Any, Self

from autoctr.config import Config
from autoctr.data.columns.schema import Schema
from autoctr.data.log import ClickLog


class Inspection(Config):
    reading: Schema
    rows: dict[str, int]
    positive_rate: float  # in the training rows
    leaks: dict[str, str]

    @classmethod
    def of(cls, log: ClickLog) -> Self:
        sizes = {role: len(rows) for role, rows in log.rows.items()}
        rate = float(log.labels[log.rows["train"]].mean())
        return cls(reading=log.schema, rows=sizes, positive_rate=rate, leaks=log.leaks)

    def summary(self) -> dict[str, Any]:
        label = self.reading.label
        return {
            "label": label.column,
            "positive": label.positive,
            "positive_rate": self.positive_rate,
            "rows": sum(self.rows.values()),
            "split": self.rows,
            "columns": {name: spec.content() for name, spec in self.reading.columns.items()},
            "leaks": self.leaks,
        }
