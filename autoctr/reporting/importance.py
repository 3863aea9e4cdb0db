"""The AUC that a network loses when one column is shuffled."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from autoctr.data.dataset import JUDGING_ARRAYS, Dataset
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels, key_of
from autoctr.data.encode.counters import Counters
from autoctr.data.encode.statistics import Statistic
from autoctr.data.encode.tables import LookupTables
from autoctr.data.read.table import OnProgress
from autoctr.metrics import N_ERRORS, Evaluator
from autoctr.model.embedding import D_NUMBERS
from autoctr.serving.inputs import stack
from autoctr.serving.scorer import Scorer

MAX_COLUMNS = 25  # that are shuffled and shown. Each takes a pass over the rows.
MAX_CELLS = 600_000  # rows times fields in one pass, which keeps all passes to a few seconds
MIN_ROWS, MAX_ROWS = 1000, 50_000
ESTIMATE_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Importance:
    table: pd.DataFrame  # `column`, `loss` and its 95% `margin`, largest loss first
    n_rows: int
    n_valid_rows: int
    n_columns: int  # of which the table may have only those that an estimate put first


def measure(scorer: Scorer, dataset: Dataset, encoders: Path, on_progress: OnProgress) -> Importance:
    """For a scorer of one network. A column's statistics are looked up again, and its histories go with it."""
    catalog = dataset.catalog.narrowed_to(scorer.columns)
    statistics = [statistic for statistic in catalog.statistics if isinstance(statistic, Statistic)]
    tables = LookupTables()
    tables.read(encoders, [statistic.key for statistic in statistics])

    valid = dataset.rows("valid")  # they are stored shuffled
    rows = valid[: min(max(MAX_CELLS // len(scorer.fields[0]), MIN_ROWS), MAX_ROWS)]
    parts = (part.channel for statistic in statistics for part in statistic.parts)
    needed = {*scorer.columns, *parts, *JUDGING_ARRAYS} & set(dataset.arrays)
    arrays = {name: np.array(dataset.arrays[name][rows.start : rows.stop]) for name in needed}
    all_rows = range(len(rows))
    evaluator = Evaluator.of(arrays, all_rows)
    order = np.random.default_rng(0).permutation(len(rows))
    intact = scorer.logits(arrays, all_rows)

    columns = catalog.column_names
    if len(columns) > MAX_COLUMNS:
        changes = _estimated_changes(scorer, arrays, order, columns)
        columns = sorted(columns, key=lambda column: evaluator.logloss(intact + changes[column]), reverse=True)
    found = []
    for place, column in enumerate(columns[:MAX_COLUMNS]):
        on_progress(f"Writing the report: shuffling column {place + 1} of {min(len(columns), MAX_COLUMNS)}")
        logits = scorer.logits(_shuffled(arrays, column, order, catalog, tables), all_rows)
        margin = N_ERRORS * evaluator.paired_auc_error(intact, logits)
        found.append((column, evaluator.auc(intact) - evaluator.auc(logits), margin))
    table = pd.DataFrame(found, columns=["column", "loss", "margin"]).sort_values("loss", ascending=False)
    return Importance(table, len(rows), len(valid), len(columns))


def _shuffled(arrays: Channels, column: str, order: np.ndarray, catalog: Catalog, tables: LookupTables) -> Channels:
    reading = [own for own in catalog.statistics if any(part.column == column for part in own.parts)]
    keys = {encoder.key for encoder in catalog.columns if encoder.column == column} | {own.key for own in reading}
    changed = arrays | {name: array[order] for name, array in arrays.items() if key_of(name) in keys}
    for counters in Counters.of([own for own in reading if isinstance(own, Statistic)], tables):
        changed |= counters.encode(changed)
    return changed


def _estimated_changes(scorer: Scorer, arrays: Channels, order: np.ndarray, columns: list[str]) -> dict[str, Tensor]:
    """What shuffling each column would add to the logits, to first order. One backward pass gives it for all."""
    (network,) = scorer.networks
    (fields,) = scorer.fields
    ids, numbers = scorer.inputs(stack(arrays, scorer.columns, slice(None)))
    slot_changes = []
    pair_changes = []
    for rows in torch.arange(len(order)).split(ESTIMATE_ROWS_AT_ONCE):
        others = torch.from_numpy(order)[rows]
        embedded = network.embedding.look_up(ids[rows]).requires_grad_()
        own_numbers = numbers[rows].requires_grad_()
        logits = scorer.slopes * network.from_rows(embedded, ids[rows], own_numbers)[0]
        of_slots, of_pairs = torch.autograd.grad(logits.sum(), [embedded, own_numbers], materialize_grads=True)
        slot_changes.append((of_slots * (network.embedding.look_up(ids[others]) - embedded.detach())).sum(2))
        pair_changes.append((of_pairs * (numbers[others] - numbers[rows])).sum(2))

    by_slots = torch.cat(slot_changes).split([field.width for field in fields], dim=1)
    by_pairs = torch.cat(pair_changes).split([len(field.numbers) // D_NUMBERS for field in fields], dim=1)
    changes = {column: torch.zeros(len(order)) for column in columns}
    for field, slots, pairs in zip(fields, by_slots, by_pairs):
        for column in field.columns:
            changes[column] += slots.sum(1) + pairs.sum(1)
    return changes
