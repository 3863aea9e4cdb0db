"""Test AUC of the default export beside CatBoost and AutoGluon, on folders of train.csv, valid.csv and test.csv."""

import argparse
import json
import statistics
from pathlib import Path

import psutil
import torch

import autoctr
from autoctr.files import scratch_folder
from autoctr.metrics import Evaluator
from benchmarks import common

PEERS = {"catboost": "CatBoost", "autogluon": "AutoGluon"}
COLUMNS = ["Set", *PEERS.values(), "autoctr", "Lead", "Paired error", "Busy", "Trials", "Untested", "Parts that help"]


def data_flags(folder):
    return ["--dataset", folder / "train.csv", "--valid", folder / "valid.csv", "--test", folder / "test.csv"]


def peer_scores(library, folder, seconds, kept):
    """The peers get the column kinds that autoctr infers. A run that is already in `kept` is not repeated."""
    file = kept / f"{folder.name}-{library}-{seconds}.json"
    if not file.exists():
        reading = json.dumps(common.autoctr("inspect", *data_flags(folder)))
        python = common.autogluon_python() if library == "autogluon" else common.peers_python()
        file.write_text(json.dumps(common.call(python, "benchmarks.peers.tabular", library, folder, reading, seconds)))
    return json.loads(file.read_text())


def compare(folder, arguments, scratch):
    """Prints the set's row, and returns the lead over the better peer."""
    peers = [peer_scores(library, folder, arguments.peer_seconds, arguments.keep or scratch) for library in PEERS]
    study = (arguments.keep or scratch) / f"{folder.name}-{arguments.seconds}"
    flags = [*data_flags(folder), "--study", study, "--time-budget", arguments.seconds]
    assert not study.exists(), f"{study} would be extended"
    found, seconds = common.timed(common.autoctr, "search", *flags)
    own = torch.tensor(autoctr.open_study(study).export(scratch / "model").predict(folder / "test.csv"))

    evaluator = Evaluator(torch.tensor(peers[0]["labels"]))
    theirs = [torch.tensor(peer["scores"], dtype=torch.float64) for peer in peers]
    better = max(theirs, key=evaluator.auc)
    lead = evaluator.auc(own) - evaluator.auc(better)
    verdicts = {part: summary["verdict"] for part, summary in found["evidence"].items()}
    common.row(
        folder.name,
        *(f"{evaluator.auc(scores):.4f} ({peer['seconds']:.0f} s)" for scores, peer in zip(theirs, peers)),
        f"{evaluator.auc(own):.4f} ({seconds:.0f} s)",
        f"{lead:+.4f}",
        f"{evaluator.paired_auc_error(own, better):.4f}",
        f"{found['training_seconds'] / psutil.cpu_count() / arguments.seconds:.0%}",
        sum(found["trials"].values()),
        list(verdicts.values()).count("untested"),
        ", ".join(part for part, verdict in verdicts.items() if verdict == "helps") or "none",
    )
    return lead


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seconds", type=int, default=300, help="autoctr's time budget")
    parser.add_argument("--peer-seconds", type=int, default=300, help="AutoGluon's time limit")
    parser.add_argument("--keep", type=Path, help="an existing folder for the studies and the peers' scores")
    arguments = parser.parse_args()
    common.header(*COLUMNS)
    leads = []
    for folder in arguments.folders:
        with scratch_folder() as scratch:
            leads.append(compare(folder.resolve(), arguments, scratch))
    print(f"\nLead over the better peer: mean {statistics.mean(leads):+.4f}, median {statistics.median(leads):+.4f}")
