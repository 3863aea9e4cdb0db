"""Judging a model's logits for labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.columns.schema import Overrides, Schema
from autoctr.data.dataset import group_numbers, judging_arrays
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.gaps import Shift
from autoctr.data.log import DataRequest, read_log
from autoctr.data.read.column import Column
from autoctr.data.read.source import Source
from autoctr.data.split import clusters
from autoctr.errors import UserError
from autoctr.serving.frozen import FrozenConfig
from autoctr.training.metrics import Judge, Scores


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    seen: bool = False  # the model was trained or chosen on some of these rows
    held_out: Scores | None = None  # then, on the others alone
    shifts: Sequence[Shift] = ()


def evaluate(
    config: FrozenConfig, source: Source, parts: Sequence[tuple[Tensor, dict[str, Column]]], shifts: Sequence[Shift]
) -> Evaluation:
    """`parts` has each batch's logits, and its columns that say how to judge them."""
    if not parts:
        raise UserError(f"{source.name} has no rows.")
    logits = torch.cat([part for part, _ in parts])
    columns = {
        name: Column.concatenate([part.get(name) or Column.empty(name, len(scores)) for scores, part in parts])
        for name in {name for _, part in parts for name in part}
    }
    scores = _judged(_judging_arrays(config.reading, columns), logits)
    roles = {digest: role for role, digest in config.data.fingerprints.items()}
    role = roles.get(source.fingerprint())
    held_out = _on_test_rows(config, source, logits) if role == "train" and "test" in config.data.cut_roles else None
    return Evaluation(scores, role in ("train", "valid"), held_out, shifts)


def _judging_arrays(schema: Schema, columns: dict[str, Column]) -> Channels:
    """A model that was trained on counts may be judged on single impressions too."""
    impressions = schema.impressions if schema.impressions in columns else None
    outcomes = Outcomes.read(columns, schema.label, impressions, schema.weight)
    outcomes.check_classes("evaluated")
    arrays = outcomes.arrays()
    if schema.group:
        arrays["group"] = group_numbers(columns[schema.group])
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
    return _judged({name: array[rows] for name, array in judging_arrays(log).items()}, logits[rows.astype(np.int64)])


def _judged(arrays: Channels, logits: Tensor) -> Scores:
    return Judge.of(arrays, range(len(logits))).scores(logits)
