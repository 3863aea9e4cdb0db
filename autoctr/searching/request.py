"""What a search is asked for, and what it tells whoever is watching. Quick to import."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.errors import UserError

if TYPE_CHECKING:
    from autoctr.data.inspection import Inspection
    from autoctr.data.log import DataRequest

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class SearchRequest:
    data: "DataRequest"
    study: Path | None = None
    space: str | Path = "default"
    trials: int | None = None
    time_budget: float | None = None
    max_params: int | None = None
    max_latency: float | None = None
    workers: int | None = None
    address: str | None = None
    storage: str | None = field(default=None, repr=False)
    device: str = "auto"
    started: float = field(default_factory=time.monotonic)  # the time budget includes reading the data

    def __post_init__(self) -> None:
        for name in ("trials", "time_budget", "max_params", "max_latency", "workers"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise UserError(f"--{name.replace('_', '-')} must be above 0, not {value}.")
        if self.device not in DEVICES:
            raise UserError(f"--device must be auto, cpu or cuda, not {self.device!r}.")


@dataclass(frozen=True)
class Progress:
    counts: dict[str, int]  # trials by state
    running: list[str]
    best: str | None
    limit: int | None
    seconds_left: float | None
    finished: str | None = None  # the trial that has just ended


class Notice(str):
    """A line that stays on the screen. A plain string is a status, which the next one replaces."""


type Event = str | Notice | Progress | Inspection
type OnEvent = Callable[[Event], None]
