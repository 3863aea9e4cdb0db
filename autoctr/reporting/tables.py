"""A study's trials and its ablation as data frames."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from optuna.trial import FrozenTrial
from scipy import special

from autoctr.errors import Damaged, UserError
from autoctr.outputs import writing
from autoctr.study import trials
from autoctr.study.folder import WHOLE, Ablation
from autoctr.study.results import Results
from autoctr.text import as_cells

SHOWN = ("operations", "origin", "logloss", "parameters", "latency_ms", "seconds", "reason")
COLUMNS = ("trial", "state", "valid_auc", *SHOWN, "checks", "finished_at")
HEADER_BYTES = 1000  # more than its first names take
UPPER_END = 0.975  # of a 95% interval


def of_trials(known: Sequence[FrozenTrial]) -> pd.DataFrame:
    """A pruned or running trial has the best AUC that it reached."""
    rows = [
        {
            "trial": trial.number,
            "state": trial.state.name.lower(),
            "valid_auc": trials.best_auc(trial) if trial.intermediate_values else math.nan,
            **{name: trial.user_attrs.get(name, math.nan) for name in SHOWN},
            "checks": len(trial.intermediate_values),
            "finished_at": trials.record(trial).finished_at or math.nan,
            **trial.params,
        }
        for trial in known
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, *sorted({name for trial in known for name in trial.params})])


def of_ablation(results: Results) -> pd.DataFrame:
    """The whole winner, then the removals, costliest first. The margin covers the seeds, not the choice of rows."""
    rows = []
    if ablation := _read_ablation(results):
        removals = sorted(ablation.without.items(), key=lambda removal: sum(removal[1]))
        for name, aucs in [(WHOLE, ablation.whole), *removals]:
            n_seeds = len(aucs)
            changes = np.subtract(aucs, ablation.whole)
            margin = special.stdtrit(n_seeds - 1, UPPER_END) * changes.std(ddof=1) / math.sqrt(n_seeds)  # Student's t
            rows.append((name, np.mean(aucs), changes.mean(), margin, n_seeds))
    return pd.DataFrame(rows, columns=["removed", "auc", "change", "margin", "seeds"])


def _read_ablation(results: Results) -> Ablation | None:
    """None if there is none for the present winner."""
    file = results.folder.ablation
    if not file.exists() or not results.finalists:
        return None
    try:
        ablation = Ablation.read(file)
    except UserError as error:
        raise Damaged(file, error, "Delete it, or run `autoctr ablate` again.") from None
    return ablation if ablation.trial == results.winner.number else None


def write_csv(table: pd.DataFrame, output: Path) -> None:
    safe = table.map(lambda cell: as_cells(pa.array([cell]))[0].as_py() if _may_be_formula(cell) else cell)
    with writing(output, "a trials table", _is_trials_table) as draft:
        draft.write_text(safe.to_csv(index=False), "utf-8")


def _is_trials_table(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.readline(HEADER_BYTES).startswith(",".join(COLUMNS[:3]).encode())


def _may_be_formula(cell: object) -> bool:
    return isinstance(cell, str) and not cell[:1].isalnum()
