"""What the trials suggest about each architectural choice.

The sampler tries good choices together and pruning cuts poor trials short, so a plain average by choice misleads.
These figures come from a regression that holds the other choices fixed. They are still not an experiment.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from autoctr.study import trials

MIN_TRIALS = 3  # with a choice, and without it
N_RESAMPLES = 200
RIDGE = 0.5
DETAILS = {"gate": ("fieldwise", "gate"), "cross depth": ("cross", "depth"), "FGCNN depth": ("fgcnn", "depth")}
COLUMNS = ["group", "choice", "trials", "effect", "low", "high"]


def estimate(known: Sequence[FrozenTrial]) -> pd.DataFrame:
    """For each part, gate and depth: the change in validation AUC against trials without that part."""
    finished = [trial for trial in known if trial.state.is_finished() and trial.intermediate_values]
    if not finished:
        return pd.DataFrame(columns=COLUMNS)
    designs = [trials.record(trial)["member"] for trial in finished]
    parts = pd.DataFrame([dict.fromkeys(t.user_attrs["operations"].split(" + ")[1:], 1.0) for t in finished])
    parts = parts.reindex(range(len(finished))).fillna(0).sort_index(axis=1)
    aucs = np.array([trials.best_auc(trial) for trial in finished])
    aucs = aucs.clip(np.quantile(aucs, 0.1))  # a few wrecks would drown the rest
    others = _recipe_columns(designs)
    tables = [_fit("part", parts, others, aucs)]
    for group, (part, key) in DETAILS.items():
        if part in parts:
            stages = [design["architecture"] | design["architecture"]["operations"] for design in designs]
            levels = pd.get_dummies(pd.Series([s[part][key] if part in s else None for s in stages], dtype=object))
            tables.append(_fit(group, levels.astype(float), others.join(parts.drop(columns=part)), aucs))
    return pd.concat(tables, ignore_index=True)


def _recipe_columns(designs: list[dict]) -> pd.DataFrame:
    columns = pd.DataFrame(
        {
            "statistics": design["encoding"]["label_statistics"],
            "norm": design["architecture"]["embedding_norm"],
            "min_count": np.log(design["encoding"]["min_count"]),
            "rate": np.log(design["recipe"]["learning_rate"]),
            "l2": np.log1p(design["recipe"]["embedding_l2"]),
        }
        for design in designs
    ).astype(float)
    return (columns / (2 * columns.std().clip(lower=1e-6))).fillna(0)


def _fit(group: str, choices: pd.DataFrame, others: pd.DataFrame, aucs: np.ndarray) -> pd.DataFrame:
    """Ridge regression, with a bootstrap over the trials for its 95% intervals."""
    features = np.column_stack([choices.to_numpy(), others.to_numpy()])

    def coefficients(rows: np.ndarray) -> np.ndarray:
        x = features[rows] - features[rows].mean(0)
        return np.linalg.solve(x.T @ x + RIDGE * np.eye(x.shape[1]), x.T @ aucs[rows])[: choices.shape[1]]

    resamples = np.random.default_rng(0).integers(len(aucs), size=(N_RESAMPLES, len(aucs)))
    figures = np.vstack(
        [coefficients(np.arange(len(aucs))), np.quantile(list(map(coefficients, resamples)), [0.025, 0.975], axis=0)]
    )
    counts = choices.sum().to_numpy(int)
    figures[:, np.minimum(counts, len(aucs) - counts) < MIN_TRIALS] = np.nan
    return pd.DataFrame(dict(zip(COLUMNS, [group, choices.columns.astype(str), counts, *figures])))
