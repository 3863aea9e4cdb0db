"""When each row of a timed log happened, and up to when its past was known."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from autoctr.config import Config
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.encode.channels import Channels, Columns
from autoctr.data.encode.ledger import Events
from autoctr.data.split import event_time

TIME, CUTOFF = "time", "cutoff"  # not channels of a network, but what a history's channels are worked out from
# A model that is never updated is taken to serve an eighth as many rows as it has learnt, as in validation.
N_STALE_PERIODS = 8
STRAY_SHARE = 0.01  # of the rows may have a wrong time, such as one in 1970 or in 2099

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timeline:
    events: Events
    rows: np.ndarray  # each event's place among the rows as they were given


class Clock(Config):
    column: str
    time_format: str | None = None  # None for plain numbers
    refresh: int | None = None  # the seconds in a period, counted from 1970 in UTC
    since: float  # the log's start
    until: float  # the time of the last row that was counted

    @classmethod
    def fit(
        cls, column: str, time_format: str | None, refresh: int | None, times: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Also returns the times that the training rows count at. One with no time comes first."""
        times = np.where(np.isfinite(times), times, np.nanmin(times))
        since = float(np.quantile(times, STRAY_SHARE, method="higher"))
        clock = cls(column=column, time_format=time_format, refresh=refresh, since=since, until=since)
        times = clock.without_strays(times)
        return clock.replace(until=float(times.max())), times

    def without_strays(self, times: np.ndarray) -> np.ndarray:
        """One row from 2099 would make every history look decades old, and every later row look counted."""
        usual_end = max(float(np.quantile(times, 1 - STRAY_SHARE, method="lower")), self.until)
        is_stray = times - usual_end > usual_end - self.since
        if not is_stray.any() or usual_end == self.since:
            return times
        end = float(times[~is_stray].max())
        logger.warning(
            "Column %r has %d times long after all others, such as %s. They count as %s.",
            *(self.column, is_stray.sum(), self.describe(times.max()), self.describe(end)),
        )
        return np.minimum(times, end)

    def times(self, columns: Columns) -> np.ndarray:
        return self.filled(event_time.read(columns[self.column], self.time_format))

    def filled(self, times: np.ndarray) -> np.ndarray:
        """A row with no time counts as happening at `until`."""
        return np.where(np.isfinite(times), times, self.until)

    def encode(self, columns: Columns) -> Channels:
        times = self.times(columns)
        return {TIME: times, CUTOFF: self.cutoffs(times)}

    def later(self, times: np.ndarray, outcomes: Outcomes) -> Timeline:
        """Rows that come after those that were counted."""
        return _timeline(times, self.cutoffs(times), outcomes)

    def training(self, times: np.ndarray, outcomes: Outcomes) -> Timeline:
        """Rows from the log's start on, each as long after its cutoff as later rows will be."""
        if self.refresh:
            return _timeline(times, times // self.refresh * self.refresh, outcomes)
        ends = np.quantile(times, np.arange(1, N_STALE_PERIODS) / N_STALE_PERIODS, method="lower")
        cutoffs = np.r_[-np.inf, ends][np.searchsorted(ends, times)]
        return _timeline(times, cutoffs, outcomes)

    def describe(self, time: float) -> str:
        return event_time.describe(time, self.time_format)

    def cutoffs(self, times: np.ndarray) -> np.ndarray:
        if not self.refresh:
            return np.full_like(times, self.until)
        return np.maximum(times // self.refresh * self.refresh, self.until)


def _timeline(times: np.ndarray, cutoffs: np.ndarray, outcomes: Outcomes) -> Timeline:
    rows = np.argsort(times, kind="stable").astype(np.int32)
    ordered = outcomes.select(rows)
    return Timeline(Events(times[rows], cutoffs[rows], ordered.labels, ordered.impressions), rows)
