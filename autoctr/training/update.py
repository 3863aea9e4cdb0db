"""Bringing a model of a timed log up to date with later rows, which is all that it needs."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from autoctr import devices, memory
from autoctr.data.dataset import JUDGING_ARRAYS, Dataset
from autoctr.data.encode import updating
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.fields import make_fields
from autoctr.data.encode.regression import click_rate
from autoctr.data.encode.tables import LookupTables
from autoctr.data.labelled import LabelledRows
from autoctr.data.read.table import OnProgress
from autoctr.data.split import event_time
from autoctr.errors import UserError
from autoctr.metrics import MIN_CASES, Calibration, Evaluator, Scores
from autoctr.serving.contents import Contents
from autoctr.serving.frozen import FrozenConfig
from autoctr.training import continuing
from autoctr.training.calibration import calibrate, intercept_for, logloss_gain
from autoctr.training.cost import count_parameters
from autoctr.training.feed import DeviceData

CHECKED_SHARE = 0.2  # the latest of the new rows, which tell whether training on the others has helped
CALIBRATION_CASES = 200  # the old calibration weighs as much as so many new rows of the rarer class


@dataclass(frozen=True)
class Counted:
    """A model that has counted some later rows, and has yet to learn from them."""

    model: Contents
    arrays: Channels  # the rows as they would have been scored, with their labels
    in_time_order: np.ndarray


@dataclass(frozen=True)
class Learnt:
    model: Contents
    logits_before: Tensor  # the old weights'
    has_new_weights: bool


@dataclass(frozen=True)
class Update:
    """What `update` did."""

    config: FrozenConfig  # of the new model
    rows: int
    before: Scores | None  # the old model's on the new rows. None if they have only one class.
    n_new_ids: int
    has_new_weights: bool


def update(
    model: Contents, reader: Catalog, rows: LabelledRows, output: Path, with_onnx: bool, on_progress: OnProgress
) -> Update:
    """`reader` is the model's catalog, for these rows' spelling of dates."""
    _refuse_counted(reader, model.tables, rows)
    learnt = learn(count(replace(model, catalog=reader), rows, on_progress), on_progress)
    catalog = learnt.model.catalog.with_time_formats_of(model.catalog)
    clock = catalog.clock
    covers = model.config.covers
    assert clock and covers
    covers = covers.replace(last=clock.describe(clock.until), rows=covers.rows + len(rows), updates=covers.updates + 1)
    config = learnt.model.config.replace(covers=covers)
    replace(learnt.model, config=config, catalog=catalog).write(output, with_onnx)
    evaluator = Evaluator.of(rows.judging, range(len(rows)))
    before = evaluator.scores(learnt.logits_before) if min(evaluator.count_cases()) else None
    return Update(config, len(rows), before, catalog.n_values - model.catalog.n_values, learnt.has_new_weights)


def _refuse_counted(catalog: Catalog, tables: LookupTables, rows: LabelledRows) -> None:
    clock = catalog.clock
    assert clock
    column = rows.columns[clock.column]
    event_time.refuse_any_undated(column, clock.time_format)
    if (is_counted := updating.already_counted(catalog, tables, rows)).any():
        raise UserError(
            f"The model has counted the rows up to {clock.describe(clock.until)}, and {is_counted.sum():,} of these "
            f"{len(rows):,} are no later, first data row {is_counted.argmax() + 1:,}. Nothing was changed. "
            "Pass only later rows."
        )


def count(model: Contents, rows: LabelledRows, on_progress: OnProgress) -> Counted:
    """Add the rows to the histories, and give new ids their embeddings."""
    assert model.catalog.clock
    on_progress(f"Counting {len(rows):,} later rows")
    replayed, new_ids = updating.recount(updating.replay(model.catalog, model.tables, rows))
    catalog = _within_max_params(replayed.catalog, model.config)
    weights = []
    for member, own in zip(model.config.networks, model.weights):
        old_fields = make_fields(model.catalog, member.encoding)
        new_fields = make_fields(catalog, member.encoding)
        weights.append(continuing.grown(own, old_fields, new_fields, new_ids))
    in_time_order = np.argsort(model.catalog.clock.times(rows.columns), kind="stable")
    grown = Contents(model.config, catalog, replayed.tables, weights)
    return Counted(grown, replayed.channels | rows.judging, in_time_order)


def learn(counted: Counted, on_progress: OnProgress) -> Learnt:
    """Train on where that helps, and calibrate again."""
    memory.release_freed()
    model = counted.model
    arrays = counted.arrays
    logits_before = _logits(model, arrays)
    evaluator = _tempered(Evaluator.of(arrays, range(len(logits_before))), logits_before)
    if trained := _trained_if_it_helps(counted, logits_before, on_progress):
        model, slope = trained
        logits_after = _logits(model, arrays)
    else:
        slope = calibrate(evaluator, logits_before).slope
        logits_after = logits_before
    config = model.config.replace(calibration=_recalibrated(model.config.calibration, slope, evaluator, logits_after))
    return Learnt(replace(model, config=config), logits_before, has_new_weights=trained is not None)


def _within_max_params(catalog: Catalog, config: FrozenConfig) -> Catalog:
    """The rarest ids do without embeddings, as far as it takes."""
    max_params = config.max_params
    if max_params is None:
        return catalog

    def fits(min_count: int) -> bool:
        smaller = _with_min_count(catalog, min_count)
        return sum(count_parameters(member.design, smaller) for member in config.networks) <= max_params

    counts = {count for encoder in catalog.id_encoders for count, _ in encoder.count_runs}
    min_counts = [1, *sorted(count + 1 for count in counts)]
    first_fitting = bisect_left(min_counts, True, hi=len(min_counts) - 1, key=fits)  # or else the last
    return _with_min_count(catalog, min_counts[first_fitting])


def _with_min_count(catalog: Catalog, min_count: int) -> Catalog:
    encoders = []
    for encoder in catalog.columns:
        if isinstance(encoder, Categorical):
            encoder = encoder.replace(min_count=max(encoder.min_count, min_count))
        encoders.append(encoder)
    return catalog.replace(columns=tuple(encoders))


def _trained_if_it_helps(counted: Counted, logits: Tensor, on_progress: OnProgress) -> tuple[Contents, float] | None:
    """The model after training on, and the slope that its logits need on rows that it has not seen."""
    arrays = counted.arrays
    earlier, latest = np.split(counted.in_time_order, [round((1 - CHECKED_SHARE) * len(logits))])
    judging = {name: array for name, array in arrays.items() if name in JUDGING_ARRAYS}
    earlier_evaluator = Evaluator.of(_picked(judging, earlier), range(len(earlier)))
    evaluator = Evaluator.of(_picked(judging, latest), range(len(latest)))
    if not len(latest) or min(*earlier_evaluator.count_cases(), *evaluator.count_cases()) < MIN_CASES:
        return None
    trained = _trained(counted.model, arrays, earlier, on_progress)
    unseen_logits = _logits(trained, _picked(arrays, latest))
    gain, error = logloss_gain(evaluator, unseen_logits, logits[latest])
    if gain <= error:
        return None
    slope = calibrate(_tempered(evaluator, unseen_logits), unseen_logits).slope
    return _trained(trained, arrays, latest, on_progress), slope


def _trained(model: Contents, arrays: Channels, rows: np.ndarray, on_progress: OnProgress) -> Contents:
    n_rows = len(rows)
    shuffled = _picked(arrays, np.random.default_rng(0).permutation(rows))
    data = DeviceData(_as_training_rows(model.catalog, shuffled), devices.best())
    weights = []
    for place, (member, own) in enumerate(zip(model.config.networks, model.weights)):
        on_progress(f"Training network {place + 1} of {len(model.weights)} on {n_rows:,} later rows")
        design = member.design.with_batch_size_for(model.config.data.rows["train"])
        with devices.cpu_settings(member.n_threads or torch.get_num_threads()):
            weights.append(continuing.trained_on(design, own, data, member.seed + place))
    return replace(model, weights=weights)


def _tempered(evaluator: Evaluator, logits: Tensor) -> Evaluator:
    """With the labels pulled towards the predictions, so that a few rows move a calibration little."""
    predicted = logits.double().sigmoid()
    rate = float(click_rate(predicted.numpy()))
    n_old_rows = CALIBRATION_CASES / min(rate, 1 - rate)
    n_rows = int(evaluator.weights.count_nonzero())
    labels = predicted.lerp(evaluator.labels, n_rows / (n_rows + n_old_rows))
    return Evaluator(labels, evaluator.weights if n_rows else None)


def _recalibrated(old: Calibration, slope: float, evaluator: Evaluator, logits: Tensor) -> Calibration:
    """`logits` are calibrated by `old`, which `slope` corrects."""
    shift = intercept_for(evaluator, slope * logits.double())
    return Calibration(slope=slope * old.slope, intercept=slope * old.intercept + shift).rounded()


def _logits(model: Contents, arrays: Channels) -> Tensor:
    return model.new_scorer().to(devices.best()).logits(arrays, range(len(arrays["label"])))


def _picked(arrays: Channels, rows: np.ndarray) -> Channels:
    return {name: array[rows] for name, array in arrays.items()}


def _as_training_rows(catalog: Catalog, arrays: Channels) -> Dataset:
    return Dataset(catalog, arrays, {"train": len(arrays["label"]), "valid": 0, "test": 0})
