"""The time for a request, through Python and through ONNX Runtime, beside default CatBoost. All use one thread.

Each FOLDER has past.csv and future.csv, or train.csv, valid.csv and test.csv. Every request has other rows, and no
column of it is shared. The three take turns, and a figure is the median of the rounds' medians.
"""

import argparse
import json
import logging
import statistics
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch

import autoctr
from autoctr.files import scratch_folder
from benchmarks import common

SIZES = (1, 200)
N_REQUESTS, N_ROUNDS = 100, 3


def exports(folder, kept):
    """The default export, and its leading trial alone. A study that is already in `kept` is not searched again."""
    study = kept / f"{folder.name}-never-300"
    if not study.exists():
        dataset = folder / "past.csv" if (folder / "past.csv").exists() else folder
        common.autoctr("search", "--dataset", dataset, "--study", study, "--time-budget", 300)
    found = autoctr.open_study(study)
    paths = {name: kept / f"{folder.name}-{name}-onnx" for name in ("default", "single")}
    found.export(paths["default"], onnx=True)
    found.export(paths["single"], trial=found.summary()["best_trial"], onnx=True)
    return paths


def as_input(cells, kind):
    if kind == "time":
        return (pd.to_datetime(cells) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    if kind == "number":
        return cells.to_numpy(float)
    return cells.astype(str).fillna("").to_numpy(object)


def median_seconds(work, requests):
    return statistics.median(common.timed(work, request)[1] for request in requests)


class Contestant:
    def __init__(self, path, rows):
        self.model = autoctr.load(path, device="cpu")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path / "model.onnx", options)
        self._inputs, self._rows = json.loads((path / "inputs.json").read_text()), rows

    def seconds(self, size):
        starts = range(0, len(self._rows) - size + 1, size)[:N_REQUESTS]
        frames = [self._rows[start : start + size] for start in starts]
        dicts = [frame.to_dict("list") for frame in frames]
        feeds = [
            {name: as_input(frame[about["column"]], about["kind"]) for name, about in self._inputs.items()}
            for frame in frames
        ]
        np.testing.assert_allclose(self._run(feeds[0]), self.model.predict(dicts[0]), atol=1e-5)
        return {"python": median_seconds(self.model.predict, dicts), "onnx": median_seconds(self._run, feeds)}

    def _run(self, feeds):
        return self._session.run(None, feeds)[0]


def compare(folder, kept):
    is_timed = (folder / "past.csv").exists()
    rows = pd.read_csv(folder / ("future.csv" if is_timed else "test.csv"))
    reading = json.dumps(common.autoctr("inspect", "--dataset", folder / ("past.csv" if is_timed else "train.csv")))
    contestants = {name: Contestant(path, rows) for name, path in exports(folder, kept).items()}
    torch.set_num_threads(1)
    peer = (common.peers_python(), "benchmarks.peers.latency", folder, reading, kept / f"{folder.name}.cbm")
    for size in SIZES:
        theirs, ours = [], {name: [] for name in contestants}
        for _ in range(N_ROUNDS):
            theirs.append(min(by_size[str(size)] for by_size in common.call(*peer, size).values()))
            for name, contestant in contestants.items():
                ours[name].append(contestant.seconds(size))
        catboost = statistics.median(theirs)
        for name, rounds in ours.items():
            medians = (statistics.median(own[way] for own in rounds) for way in ("python", "onnx"))
            cells = (f"{1000 * seconds:.2f} ({seconds / catboost:.1f}×)" for seconds in medians)
            n_networks = len(contestants[name].model.config.networks)
            common.row(folder.name, size, name, n_networks, f"{1000 * catboost:.2f}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--keep", type=Path, help="an existing folder for the studies and the models")
    arguments = parser.parse_args()
    logging.getLogger("autoctr").setLevel(logging.ERROR)  # later rows do shift
    common.header("Set", "Rows", "Export", "Networks", "CatBoost ms", "`predict` ms", "ONNX Runtime ms")
    with scratch_folder() as scratch:
        for folder in arguments.folders:
            compare(folder.resolve(), arguments.keep or scratch)
