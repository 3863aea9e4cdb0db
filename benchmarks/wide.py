"""How long after its time budget a search of a wide file ends, report included."""

import argparse

import numpy as np
import pandas as pd

from autoctr.files import scratch_folder
from benchmarks import common

N_TELLING = 10  # of the ids, and of the numbers


def write(path, n_rows, n_columns):
    """Half of the columns are ids with up to 1,000 values, and half are numbers."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(n_columns // 2, n_rows)).round(4)
    ids = [rng.integers(size, size=n_rows) for size in np.geomspace(3, 1000, n_columns // 2).astype(int)]
    effects = [rng.normal(size=own.max() + 1)[own] for own in ids[:N_TELLING]]
    logits = 0.4 * (numbers[:N_TELLING].sum(0) + sum(effects)) - 1
    columns = {f"x{place}": own for place, own in enumerate(numbers)}
    columns |= {f"c{place}": np.char.add("v", own.astype(str)) for place, own in enumerate(ids)}
    pd.DataFrame(columns | {"click": (rng.logistic(size=n_rows) < logits).astype(int)}).to_csv(path, index=False)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[400, 1500])
    parser.add_argument("--seconds", type=int, nargs="+", default=[60, 300])
    arguments = parser.parse_args()
    common.header("Columns", "Budget", "Seconds", "Trials", "Test AUC")
    with scratch_folder() as scratch:
        for n_columns in arguments.columns:
            file = write(scratch / "rows.csv", arguments.rows, n_columns)
            for budget in arguments.seconds:
                flags = ["--dataset", file, "--study", scratch / f"{n_columns}-{budget}", "--time-budget", budget]
                found, seconds = common.timed(common.autoctr, "search", *flags)
                n_trials = sum(found["trials"].values())
                common.row(n_columns, budget, f"{seconds:.0f}", n_trials, f"{found['test_auc']:.4f}")
