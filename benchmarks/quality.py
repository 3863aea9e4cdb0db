"""Test AUC of a search beside CatBoost and LightGBM, on folders that hold train.csv, valid.csv and test.csv."""

import argparse
import json
import statistics
from pathlib import Path

import autoctr
from autoctr.files import scratch_folder
from benchmarks import common


def compare(folder, flags, scratch, python):
    """The trees get the column kinds that autoctr infers."""
    data = ["--dataset", folder / "train.csv", "--valid", folder / "valid.csv", "--test", folder / "test.csv"]
    data += flags[flags.index("--label") :][:2] if "--label" in flags else []
    reading = json.dumps(common.autoctr("inspect", *data))
    trees = [common.call(python, "benchmarks.peers.trees", name, folder, reading) for name in ("catboost", "lightgbm")]
    found, seconds = common.timed(common.autoctr, "search", *data, "--study", scratch / "study", *flags)
    ensemble = autoctr.open_study(scratch / "study").export(scratch / "ensemble", ensemble=True).config.scores["test"]
    common.row(
        folder.name,
        *(f"{tree['auc']:.4f} ({tree['seconds']:.0f} s)" for tree in trees),
        f"{found['test_auc']:.4f} ({seconds:.0f} s)",
        f"{ensemble.auc:.4f}",
        f"{ensemble.auc_error:.4f}",
        sum(found["trials"].values()),
        found["operations"],
    )
    return found["test_auc"] - trees[0]["auc"], ensemble.auc - trees[0]["auc"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `autoctr search`.")
    parser.add_argument("folders", nargs="+", type=Path)
    arguments, flags = parser.parse_known_args()
    python, leads = common.peers_python(), []
    common.header("Set", "CatBoost", "LightGBM", "Winner", "Ensemble", "Standard error", "Trials", "Winner's parts")
    for folder in arguments.folders:
        with scratch_folder() as scratch:
            leads.append(compare(folder.resolve(), flags, scratch, python))
    print("\nMean lead over CatBoost: winner {:+.4f}, ensemble {:+.4f}".format(*map(statistics.mean, zip(*leads))))
