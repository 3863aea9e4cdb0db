"""The default export on later rows, beside CatBoost and, with an hourly refresh, beside LightGBM on hand-built history.

Each LOG is a folder with past.csv and future.csv, then a colon and LightGBM's keys: DATA/news:user,item,user+item
"""

import argparse
import json
import statistics
from pathlib import Path

import torch

import autoctr
from autoctr.files import scratch_folder
from autoctr.metrics import Evaluator
from benchmarks import common

MODES = {"never": ("catboost", "CatBoost", []), "1h": ("lightgbm", "LightGBM on history", ["--refresh", "1h"])}
COLUMNS = ["autoctr", "Lead", "Printed test AUC", "Predicted ÷ real clicks", "Trials", "Networks"]


def peer_auc(library, folder, keys, kept):
    """A run that is already in `kept` is not repeated."""
    file = kept / f"{folder.name}-{library}.json"
    if not file.exists():
        reading = json.dumps(common.autoctr("inspect", "--dataset", folder / "past.csv"))
        python = common.peers_python()
        file.write_text(json.dumps(common.call(python, "benchmarks.peers.timed", library, folder, reading, *keys)))
    found = json.loads(file.read_text())
    return Evaluator(torch.tensor(found["labels"])).auc(torch.tensor(found["scores"])), found["seconds"]


def compare(log, mode, seconds, kept):
    """Prints the log's row, and returns the lead."""
    path, _, keys = log.partition(":")
    folder = Path(path).resolve()
    library, _, flags = MODES[mode]
    theirs, their_seconds = peer_auc(library, folder, keys.split(","), kept)
    study = kept / f"{folder.name}-{mode}-{seconds}"
    assert not study.exists(), f"{study} would be extended"
    search = ["search", "--dataset", folder / "past.csv", "--study", study, "--time-budget", seconds, *flags]
    found, search_seconds = common.timed(common.autoctr, *search)
    model, export_seconds = common.timed(autoctr.open_study(study).export, f"{study}-model")
    later = model.evaluate(folder / "future.csv").scores
    common.row(
        folder.name,
        f"{theirs:.4f} ({their_seconds:.0f} s)",
        f"{later.auc:.4f} ({search_seconds:.0f} + {export_seconds:.0f} s)",
        f"{later.auc - theirs:+.4f}",
        f"{found['test_auc']:.4f}",
        f"{later.calibration_ratio:.2f}",
        sum(found["trials"].values()),
        found["networks"],
    )
    return later.auc - theirs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", metavar="LOG")
    parser.add_argument("--refresh", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--seconds", type=int, default=300, help="autoctr's time budget")
    parser.add_argument("--keep", type=Path, help="an existing folder for the studies, models and the peers' scores")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        for mode in arguments.refresh:
            common.header("Log", MODES[mode][1], *COLUMNS)
            leads = [compare(log, mode, arguments.seconds, arguments.keep or scratch) for log in arguments.logs]
            print(f"\nMean lead: {statistics.mean(leads):+.4f}\n")
