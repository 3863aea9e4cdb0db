"""The `dnn` preset with inferred column kinds, and with kinds set by hand, on a folder with past.csv and future.csv."""

import argparse
import statistics
from pathlib import Path

import autoctr
from autoctr.files import scratch_folder
from benchmarks import common

N_SEEDS = 3


def measure(name, folder, scratch, **kinds):
    figures = []
    for seed in range(N_SEEDS):
        model, seconds = common.timed(
            lambda seed=seed: autoctr.train("dnn", folder / "past.csv", scratch / "m", seed=seed, quiet=True, **kinds)
        )
        figures.append((model.config.scores["test"].auc, model.evaluate(folder / "future.csv").scores.auc, seconds))
    test_auc, later_auc, seconds = map(statistics.mean, zip(*figures))
    common.row(name, f"{test_auc:.4f}", f"{later_auc:.4f}", f"{seconds:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--numeric", nargs="+", default=[], help="the quantities. Other whole numbers are ids.")
    arguments = parser.parse_args()
    columns = autoctr.inspect(arguments.folder / "past.csv").reading.columns
    ids = [name for name, spec in columns.items() if spec.is_read_both_ways and name not in arguments.numeric]
    common.header("Kinds", "Test AUC", "On the future", "Seconds")
    with scratch_folder() as scratch:
        measure("Inferred", arguments.folder, scratch)
        measure("Set by hand", arguments.folder, scratch, categorical=ids, numeric=arguments.numeric)
