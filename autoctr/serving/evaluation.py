"""Judging a model's logits for labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from autoctr.data import dataset
from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.columns.schema import Overrides, Schema
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.clock import Clock
from autoctr.data.encode.gaps import Shift
from autoctr.data.log import DataRequest, read_log
from autoctr.data.read.column import Column
from autoctr.data.read.source import Source
from autoctr.data.split import clusters
from autoctr.metrics import Evaluator, Scores
from autoctr.serving import segments
from autoctr.serving.frozen import FrozenConfig
from autoctr.serving.segments import ModelComparison, Segment


@dataclass(frozen=True)
class Scored:
    """Labelled rows after a model has scored them."""

    source: Source
    logits: Tensor
    columns: dict[str, Column]  # those that say how to judge the rows
    has_new_id: np.ndarray
    shifts: Sequence[Shift]


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    seen: bool | None  # whether the model was trained or chosen on some of these rows. None if it can't tell.
    held_out: Scores | None  # then, on the others alone
    shifts: Sequence[Shift]
    refresh: int | None  # the rows were replayed, with the histories brought up to date every so many seconds
    novelty: Sequence[Segment]  # the rows with known ids only, and those with a new one
    segments: Sequence[Segment]
    against: ModelComparison | None


def evaluate(config: FrozenConfig, catalog: Catalog, rows: Scored, by: str | None, against: str | None) -> Evaluation:
    arrays = judging_arrays(config.reading, rows.columns)
    Outcomes(arrays["label"], arrays.get("weight")).check_classes("evaluated")
    roles = {digest: role for role, digest in config.data.fingerprints.items()}
    role = roles.get(rows.source.fingerprint())
    held_out = None
    if role == "train" and config.learns_test_rows:
        held_out = config.scores.get("test")
    elif role == "train" and "test" in config.data.cut_roles:
        held_out = _on_test_rows(config, rows.source, rows.logits)
    evaluator = Evaluator.of(arrays, range(len(rows.logits)))
    return Evaluation(
        scores=evaluator.scores(rows.logits),
        seen=_is_seen(config, catalog.clock, role, rows.columns),
        held_out=held_out,
        shifts=rows.shifts,
        refresh=config.reading.refresh if catalog.replays else None,
        novelty=segments.by_novelty(rows.has_new_id, arrays, rows.logits),
        segments=segments.by_value(rows.columns[by], arrays, rows.logits) if by else [],
        against=segments.compare(rows.columns[against], evaluator, rows.logits) if against else None,
    )


def _is_seen(config: FrozenConfig, clock: Clock | None, role: str | None, columns: dict[str, Column]) -> bool | None:
    """A model keeps no rows. It knows its own files again and, in a timed log, which rows come after them."""
    has_been_updated = config.covers is not None and config.covers.updates > 0
    if role and not (role == "test" and has_been_updated):
        return role != "test"
    if clock is None or clock.column not in columns:
        return None
    first = clock.times(columns).min()
    return None if first == clock.until else bool(first < clock.until)


def judging_arrays(schema: Schema, columns: dict[str, Column]) -> Channels:
    """Rows without the model's weights or impressions count once each."""
    impressions, weight = (name if name in columns else None for name in (schema.impressions, schema.weight))
    outcomes = Outcomes.read(columns, schema.label, impressions, weight)
    arrays = outcomes.arrays()
    if schema.group and schema.group in columns:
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
    arrays = {name: array[rows] for name, array in dataset.judging_arrays(log).items()}
    return Evaluator.of(arrays, range(len(rows))).scores(logits[rows.astype(np.int64)])
