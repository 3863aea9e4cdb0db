"""The time from raw files to FuxiCTR's best validation AUC, for FuxiCTR and for a search.

Each FOLDER has train.csv, valid.csv and test.csv, or a past.csv whose rows are in time order. The search's time ends
with the first check that reaches that AUC, and includes its start-up.
"""

import argparse
import json
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd

from autoctr.files import scratch_folder
from benchmarks import common
from benchmarks.resources import Command

ROLES, SHARES = ("train", "valid", "test"), (0.8, 0.9)
SEARCH_SECONDS = 300


def in_three_files(folder, scratch):
    if not (folder / "past.csv").exists():
        return folder
    rows = pd.read_csv(folder / "past.csv", dtype=str, keep_default_na=False)
    for role, part in zip(ROLES, np.split(np.arange(len(rows)), [round(share * len(rows)) for share in SHARES])):
        rows.iloc[part].to_csv(scratch / f"{role}.csv", index=False)
    return scratch


def seconds_to(auc, files, label_statistics, scratch):
    """None if the search ends first. Also returns the best AUC so far."""
    space = scratch / "space.json"
    space.write_text(json.dumps({} if label_statistics else {"encoding": {"label_statistics": False}}))
    flags = ["--valid", files / "valid.csv", "--test", files / "test.csv", "--space", space]
    search = Command.search(files / "train.csv", scratch / "study", *flags, "--time-budget", SEARCH_SECONDS)
    best = 0
    while best < auc and search.process.poll() is None:
        time.sleep(0.5)
        best = max((own for trial in search.trials() for own in trial.intermediate_values.values()), default=0)
    seconds = time.time() - search.started
    if search.process.poll() is None:
        search.process.send_signal(signal.SIGINT)
        search.process.wait()
    return seconds if best >= auc else None, best


def compare(folder, label_statistics, scratch):
    files = in_three_files(folder, scratch)
    reading = json.dumps(common.autoctr("inspect", "--dataset", files / "train.csv"))
    peer = common.call(common.peers_python(), "benchmarks.peers.to_best_auc", files, reading)
    seconds, best = seconds_to(peer["auc"], files, label_statistics, scratch)
    ours = (f"{seconds:.0f}", f"{peer['seconds'] / seconds:.1f}×") if seconds else (f"only {best:.4f}", "")
    common.row(folder.name, f"{peer['auc']:.4f}", f"{peer['seconds']:.0f}", *ours)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--no-label-statistics", dest="label_statistics", action="store_false")
    arguments = parser.parse_args()
    common.header("Set", "FuxiCTR's best AUC", "Its seconds", "autoctr's seconds", "Ratio")
    for folder in arguments.folders:
        with scratch_folder() as scratch:
            compare(folder.resolve(), arguments.label_statistics, scratch)
