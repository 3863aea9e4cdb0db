"""How many trials and how much time a run has, and the study's clock."""

import math
import time
from dataclasses import dataclass

from autoctr.study.folder import TimeSpent

DEFAULT_TRIALS = 200
DEFAULT_SECONDS = 300
ROWS_IN_DEFAULT_SECONDS = 100_000  # a larger log gets more time
MAX_DEFAULT_SECONDS = 7200
MIN_SHARE_AFTER_READING = 1 / 2  # of a time budget, which the trials get however long the reading took


@dataclass(frozen=True)
class Budget:
    trials: int | None  # for the study in all
    seconds: float  # for this run. It may be infinite.
    started: float  # on time.monotonic, less what an interrupted run had used of the same budget
    asked_seconds: float | None = None
    earlier_seconds: float = 0  # of the runs before

    @classmethod
    def of(cls, n_trials: int | None, seconds: float | None, n_rows: int, started: float, spent: TimeSpent) -> "Budget":
        """The same time budget goes on where an interruption left it. Another one starts afresh."""
        if n_trials is None and seconds is None:
            n_trials = DEFAULT_TRIALS
            seconds = default_seconds(n_rows)
        used = spent.unfinished if spent.budget == seconds else 0
        allowed = math.inf
        if seconds is not None:
            reading_seconds = time.monotonic() - started
            allowed = max(seconds, reading_seconds + MIN_SHARE_AFTER_READING * seconds)
        return cls(n_trials, allowed, started - used, seconds, spent.total - used)

    @property
    def is_timed(self) -> bool:
        return self.seconds < math.inf

    @property
    def seconds_used(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds_left(self) -> float:
        return self.seconds - self.seconds_used

    @property
    def study_seconds(self) -> float:
        return self.earlier_seconds + self.seconds_used

    def allows_trial(self, n_trials: int) -> bool:
        return self.trials is None or n_trials < self.trials

    def time_spent(self, finished: bool) -> TimeSpent:
        unfinished = 0 if finished else self.seconds_used
        return TimeSpent(total=self.study_seconds, unfinished=unfinished, budget=self.asked_seconds)


def default_seconds(n_rows: int) -> float:
    """It grows with the square root of the training rows."""
    return min(DEFAULT_SECONDS * math.sqrt(max(n_rows / ROWS_IN_DEFAULT_SECONDS, 1)), MAX_DEFAULT_SECONDS)
