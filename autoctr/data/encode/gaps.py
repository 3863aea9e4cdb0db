"""How much of each column the model can't use, as it is missing or unseen, and whether that has changed."""

import copy
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import MISSING, PADDING, UNSEEN, Channels
from autoctr.data.encode.columns import ColumnEncoder

MIN_ROWS = 20  # a request of a few rows shows nothing
MIN_CHANGE = 0.1  # in the share
MIN_ODDS_RATIO = 2.5
MIN_STANDARD_ERRORS = 4


@dataclass
class Gaps:
    rows: int = 0
    missing: int = 0
    values: int = 0  # ids that are filled in, of which a list has several
    unseen: int = 0


@dataclass(frozen=True)
class Shift:
    """A column whose share of missing or unseen values differs sharply from that of the held-out rows."""

    column: str
    kind: Literal["missing", "unseen"]
    share: float
    held_out_share: float

    def describe(self) -> str:
        return (
            f"Column {self.column!r} is {self.kind} in {self.share:.0%} of its values, against "
            f"{self.held_out_share:.0%} in the held-out rows. Check how it is written, or train on newer rows."
        )


class Tally:
    """Counts each column's gaps, by its first encoder."""

    def __init__(self, encoders: Sequence[ColumnEncoder]) -> None:
        firsts = {encoder.column: encoder for encoder in reversed(encoders)}
        self._n_ids = {column: own.n_ids() for column, own in firsts.items() if isinstance(own, Categorical)}
        self._channels = {name: f"{own.key}.{'id' if name in self._n_ids else 'bin'}" for name, own in firsts.items()}
        self.gaps = {encoder.column: Gaps() for encoder in encoders}

    def anew(self, without: Collection[str] = ()) -> "Tally":
        """An empty one, which is quicker to come by than from the encoders."""
        other = copy.copy(self)
        other.gaps = {column: Gaps() for column in self.gaps if column not in without}
        return other

    def add(self, channels: Channels) -> None:
        for column, gaps in self.gaps.items():
            codes = channels[self._channels[column]]
            n_missing = int(np.count_nonzero(codes == MISSING))
            gaps.rows += len(codes)
            gaps.missing += n_missing
            if column in self._n_ids:
                gaps.values += int(np.count_nonzero(codes != PADDING)) - n_missing
                gaps.unseen += int(np.count_nonzero(_is_unseen(codes, self._n_ids[column])))

    def shifts_from(self, held_out: dict[str, Gaps]) -> list[Shift]:
        """Fewer missing values count too, as they may have become zeros. Fewer unseen ones do no harm."""
        found = []
        for column, now in self.gaps.items():
            if (before := held_out.get(column)) is None or now.rows < MIN_ROWS:
                continue
            if _differ(now.missing, now.rows, before.missing, before.rows):
                found.append(Shift(column, "missing", now.missing / now.rows, before.missing / before.rows))
            if _differ(now.unseen, now.values, before.unseen, before.values):
                found.append(Shift(column, "unseen", now.unseen / now.values, before.unseen / before.values))
        return [shift for shift in found if shift.kind == "missing" or shift.share > shift.held_out_share]


def has_new_id(encoders: Sequence[ColumnEncoder], channels: Channels) -> np.ndarray:
    """For each row. A list's items and the values of a likely quantity don't count."""
    found = np.zeros(len(next(iter(channels.values()))), bool)
    for encoder in encoders:
        if type(encoder) is Categorical and not encoder.is_likelier_quantity:
            found |= _is_unseen(channels[f"{encoder.key}.id"], encoder.n_ids())
    return found


def _is_unseen(codes: np.ndarray, n_ids: int) -> np.ndarray:
    return (codes == UNSEEN) | (codes >= n_ids)


def _differ(count: int, total: int, other_count: int, other_total: int) -> bool:
    if not total or not other_total:
        return False
    change = abs(count / total - other_count / other_total)
    if change < MIN_CHANGE:
        return False
    pooled = (count + other_count) / (total + other_total)
    standard_error = math.sqrt(pooled * (1 - pooled) * (1 / total + 1 / other_total))
    is_large = abs(_log_odds(count, total) - _log_odds(other_count, other_total)) >= math.log(MIN_ODDS_RATIO)
    return is_large and change >= MIN_STANDARD_ERRORS * standard_error


def _log_odds(count: int, total: int) -> float:
    """Half a row on each side keeps it finite."""
    return math.log((count + 0.5) / (total - count + 0.5))
