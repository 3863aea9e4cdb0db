"""About how much a model that is never updated would gain from being refreshed."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from autoctr import durations
from autoctr.config import FORMAT_VERSION, Config
from autoctr.data.columns.times import DAY, HOUR
from autoctr.data.dataset import ENCODERS
from autoctr.data.encode import updating
from autoctr.data.encode.history_keys import as_features
from autoctr.data.encode.regression import Regression
from autoctr.data.encode.tables import LookupTables
from autoctr.metrics import N_ERRORS, Evaluator
from autoctr.training.calibration import calibrated
from autoctr.training.encoded_log import EncodedLog

PERIODS = (HOUR, DAY)
MIN_PERIODS = 2  # in the validation rows, or no refresh would fall among them
CHANNELS = ("rate", "count0")  # the click rate of all time, and the latest count. More would overfit.
CAUTION = 0.1  # makes the regression's L2 term a hundred times as strong, as one user's rows are not independent
MAX_ROWS = 100_000  # enough to see MIN_GAIN
MIN_GAIN = 0.002  # in AUC. Less is hardly worth a cron job.


class Gain(Config):
    effect: float  # on the validation AUC
    interval: tuple[float, float]

    @property
    def clearly_pays(self) -> bool:
        return self.interval[0] > 0 and self.effect >= MIN_GAIN


class RefreshGains(Config):
    format_version: int = FORMAT_VERSION
    by_period: dict[str, Gain] = {}  # noqa: RUF012


def estimate(encoded_log: EncodedLog, valid_logits: Tensor) -> RefreshGains:
    """A logistic regression corrects the logits by what a refresh would have changed in the histories."""
    dataset = encoded_log.dataset()
    histories = dataset.catalog.fading_histories
    counted = {part.column for history in histories for part in history.parts}
    columns = tuple(encoder for encoder in dataset.catalog.columns if encoder.column in counted)
    catalog = dataset.catalog.replace(columns=columns, statistics=tuple(histories))
    clock = catalog.clock
    if clock is None or clock.refresh or not clock.time_format or not catalog.statistics:
        return RefreshGains()
    tables = LookupTables()
    tables.read(encoded_log.folder / ENCODERS, catalog.table_keys)
    rows = encoded_log.later_rows("valid")
    times = clock.times(rows.columns)
    n_rows = min(len(rows), MAX_ROWS)
    evaluator = Evaluator.of(rows.judging, range(n_rows))
    is_early = times[:n_rows] < np.median(times[:n_rows])
    halves = (is_early, ~is_early)
    if not all(_has_both_classes(evaluator, half) for half in halves):
        return RefreshGains()

    logits = calibrated(evaluator, valid_logits[:n_rows])
    names = [f"{history.key}.{name}" for history in catalog.statistics for name in CHANNELS]

    def features(refresh: int | None) -> np.ndarray:
        channels = updating.replay(catalog.replace(clock=clock.replace(refresh=refresh)), tables, rows).channels
        return as_features({name: channels[name][:n_rows] for name in names})

    stale = features(None)
    gains = {}
    for period in PERIODS:
        if np.ptp(times) >= MIN_PERIODS * period:
            changes = features(period) - stale
            fresh = _out_of_half(logits, CAUTION * changes, evaluator, halves)
            effect = evaluator.auc(fresh) - evaluator.auc(logits)
            margin = N_ERRORS * evaluator.paired_auc_error(fresh, logits)
            gains[durations.describe(period)] = Gain(effect=effect, interval=(effect - margin, effect + margin))
    return RefreshGains(by_period=gains)


def _has_both_classes(evaluator: Evaluator, half: np.ndarray) -> bool:
    return bool(evaluator.positives[half].any() and evaluator.negatives[half].any())


def _out_of_half(logits: Tensor, features: np.ndarray, evaluator: Evaluator, halves: Iterable[np.ndarray]) -> Tensor:
    """Each half's logits, corrected by a regression on the other."""
    corrected = logits.float().numpy().copy()
    weights = (evaluator.weights / evaluator.weights.mean()).float().numpy()
    for half in halves:
        fit = Regression(evaluator.labels.numpy(), np.where(half, 0, weights))
        fit.start_at(logits.float().numpy())
        fit.add(features)
        corrected[half] = fit.logits[half]
    return torch.from_numpy(corrected)
