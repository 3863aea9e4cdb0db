"""Checks the GPU path against the CPU, runs a real search, and times the peers. It needs no network.

The peers must be importable here or in AUTOCTR_PEERS. Without a GPU it still runs, which checks only this script.
"""

import argparse
import json
import os
import sys
import traceback
from contextlib import closing

import numpy as np
import pandas as pd

import autoctr
from autoctr.files import scratch_folder
from benchmarks import agreement, common, own_step, speed
from benchmarks.workload import MODELS, SHAPES, Workload

SEARCH_SECONDS = 45
N_SEARCHED_ROWS = 200_000
N_EPOCHS = 20
MAX_SCORE_GAP = 1e-4


def peers_python():
    return common.peers_python() if "AUTOCTR_PEERS" in os.environ else sys.executable


def default_search(scratch):
    """From a raw file to a model, which must score the same on the CPU."""
    rows = scratch / "clicks.csv"
    best_auc = autoctr.sample(rows, N_SEARCHED_ROWS)
    flags = ["--dataset", rows, "--study", scratch / "study", "--time-budget", SEARCH_SECONDS]
    found, seconds = common.timed(common.autoctr, "search", *flags)
    study = autoctr.open_study(scratch / "study")
    on_gpu = study.export(scratch / "model").predict(rows)
    on_cpu = autoctr.load(scratch / "model", device="cpu").predict(rows)
    gap = np.abs(on_gpu - on_cpu).max()
    verdicts = [summary["verdict"] for summary in found["evidence"].values()]
    common.header("Seconds", "Trials", "Untested parts", "Test AUC", "Best possible", "Score gap to the CPU")
    aucs = (f"{auc:.4f}" for auc in (found["test_auc"], best_auc))
    common.row(f"{seconds:.0f}", sum(found["trials"].values()), verdicts.count("untested"), *aucs, f"{gap:.0e}")
    _refuse_failures(study.trials)
    assert gap < MAX_SCORE_GAP


def trials_per_hour(scratch):
    """One DCNv2 over and over, against FuxiCTR training on as many rows with no validation and no start-up."""
    shape = SHAPES["frappe"] | {"model": "dcnv2"}
    job = Workload(**shape)
    ids, labels = job.rows()
    pd.DataFrame(ids).add_prefix("f").add_suffix("_id").assign(label=labels).to_csv(scratch / "rows.csv", index=False)
    space = own_step.design(job).content() | {"extends": None}
    space["recipe"] |= {"max_epochs": N_EPOCHS, "learning_rate": {"low": 1e-3, "high": 1e-2}}
    (scratch / "space.json").write_text(json.dumps(space))
    options = {"study": scratch / "study", "space": scratch / "space.json", "time_budget": SEARCH_SECONDS}
    study = autoctr.search(scratch / "rows.csv", quiet=True, **options)
    recipe, table = study.winner.networks[0].recipe, study.trials
    _refuse_failures(table)
    n_rows = table["checks"].sum() * recipe.steps_per_check(study.winner.data.rows["train"]) * job.batch_size
    command = [peers_python(), "-m", "benchmarks.peers.networks", "FuxiCTR", json.dumps(shape)]
    with closing(speed.Contestant(command)) as fuxictr:
        fuxictr.answer()
        peer = max(fuxictr.ask("train")["rate"] for _ in range(speed.N_ROUNDS))
    print(f"{len(table) * 3600 / SEARCH_SECONDS:,.0f} trials an hour: {n_rows / SEARCH_SECONDS / peer:.1f}× FuxiCTR")


def step_speed(_):
    speed.table(["criteo-1m"], MODELS, Workload.n_batches, peers_python())


def _refuse_failures(trials):
    failed = trials[trials["state"] == "fail"]
    assert failed.empty, list(failed["reason"])


STAGES = {"agreement": agreement.check, "search": default_search, "trials": trials_per_hour, "speed": step_speed}


def passes(name):
    """Time on a GPU host is dear, so a stage that fails does not stop the others."""
    print(f"\n## {name}\n", flush=True)
    try:
        with scratch_folder() as scratch:
            _, seconds = common.timed(STAGES[name], scratch)
    except Exception:
        traceback.print_exc()
        return False
    print(f"\nThis stage took {seconds:.0f} s.", flush=True)
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    failed = [name for name in parser.parse_args().stages if not passes(name)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
