"""Judging a model's logits for labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from autoctr.data import dataset
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.columns.schema import Overrides, Schema
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.gaps import Shift
from autoctr.data.log import DataRequest, read_log
from autoctr.data.read.column import Column
from autoctr.data.read.source import Source
from autoctr.data.split import clusters
from autoctr.serving.frozen import FrozenConfig
from autoctr.training.metrics import Judge, Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    seen: bool = False  # the model was trained or chosen on some of these rows
    held_out: Scores | None = None  # then, on the others alone
    shifts: Sequence[Shift] = ()
    refresh: int | None = None  # the rows were replayed, with the histories brought up to date every so many seconds


def evaluate(
    config: FrozenConfig, source: Source, arrays: Channels, logits: Tensor, shifts: Sequence[Shift], is_replayed: bool
) -> Evaluation:
    Outcomes(arrays["label"], arrays.get("weight")).check_classes("evaluated")
    roles = {digest: role for role, digest in config.data.fingerprints.items()}
    role = roles.get(source.fingerprint())
    held_out = None
    if role == "train" and config.learns_test_rows:
        held_out = config.scores.get("test")
    elif role == "train" and "test" in config.data.cut_roles:
        held_out = _on_test_rows(config, source, logits)
    refresh = config.reading.refresh if is_replayed else None
    return Evaluation(_judged(arrays, logits), role in ("train", "valid"), held_out, shifts, refresh)


def judging_arrays(schema: Schema, columns: dict[str, Column]) -> Channels:
    """A model that was trained on counts may be judged on single impressions too."""
    impressions = schema.impressions if schema.impressions in columns else None
    outcomes = Outcomes.read(columns, schema.label, impressions, schema.weight)
    arrays = outcomes.arrays()
    if schema.group:
        arrays["group"] = dataset.group_numbers(columns[schema.group])
    requests = [clusters.of_column(columns[name]) for name in schema.requests or () if name in columns]
    if (joined := clusters.joined(requests)) is not None:
        arrays["cluster"] = joined
    return arrays


def _on_test_rows(config: FrozenConfig, source: Source, logits: Tensor) -> Scores | None:
    """Split the training file again, as it was split for this model."""
    request = DataRequest(source, overrides=Overrides(schema_file=config.reading), seed=config.data.seed)
    log = read_log(request, cut_roles=config.data.cut_roles)
    rows = log.split.rows["test"]
    if len(rows) != config.data.rows["test"]:
        return None
    return _judged(
        {name: array[rows] for name, array in dataset.judging_arrays(log).items()}, logits[rows.astype(np.int64)]
    )


def _judged(arrays: Channels, logits: Tensor) -> Scores:
    return Judge.of(arrays, range(len(logits))).scores(logits)
