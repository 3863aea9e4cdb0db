"""Checks the GPU path against the CPU, runs a real search, and prints the speed table. It needs no network.

The peers must be importable here or in AUTOCTR_PEERS. Without a GPU it still runs, which checks only this script.
"""

import json
import os
import sys

import pandas as pd
import torch

import autoctr
from autoctr.files import scratch_folder
from autoctr.training import devices
from autoctr.training.feed import Store
from autoctr.training.metrics import Judge
from autoctr.training.trainer import Trainer
from benchmarks import common, own_step, speed
from benchmarks.trials import encoded, random_design
from benchmarks.workload import MODELS, SHAPES, Workload

N_DESIGNS, N_STEPS, SEARCH_SECONDS, N_EPOCHS = 6, 150, 45, 20


def check_against_cpu(scratch):
    """The same weights must score the same. Training draws other random numbers, so it need only come out alike."""
    autoctr.sample(scratch / "synthetic.csv", 30_000)
    dataset = encoded(scratch / "synthetic.csv", scratch / "data")
    judge = Judge.of(dataset.arrays, dataset.rows("valid"))
    stores = [Store(dataset, device) for device in (torch.device("cpu"), devices.best())]
    common.header("Design", "CPU AUC", f"{devices.best()} AUC", "Largest logit gap, same weights")
    for seed in range(N_DESIGNS):
        cpu, other = (Trainer(random_design(seed), store, seed, N_STEPS) for store in stores)
        for trainer in (cpu, other):
            while not trainer.done:
                trainer.advance()
        cpu_auc, other_auc = (judge.auc(trainer.result().logits) for trainer in (cpu, other))
        cpu.averaged.load_state_dict(other.averaged.state_dict())
        logits = [trainer.score(trainer.feed.read(dataset.rows("valid"))).cpu() for trainer in (cpu, other)]
        gap = float((logits[0] - logits[1]).abs().max())
        common.row(random_design(seed).architecture.summary(), f"{cpu_auc:.4f}", f"{other_auc:.4f}", f"{gap:.1e}")
        assert gap < 1e-3 and abs(cpu_auc - other_auc) < 0.03


def trials_per_hour(scratch, python):
    """One DCNv2 over and over, against FuxiCTR training on as many rows with no validation and no start-up."""
    shape = SHAPES["frappe"] | {"model": "dcnv2"}
    ids, labels = (job := Workload(**shape)).rows()
    pd.DataFrame(ids).add_prefix("f").add_suffix("_id").assign(label=labels).to_csv(scratch / "rows.csv", index=False)
    space = own_step.design(job).content() | {"extends": None}
    space["recipe"] |= {"max_epochs": N_EPOCHS, "learning_rate": {"low": 1e-3, "high": 1e-2}}
    (scratch / "space.json").write_text(json.dumps(space))
    options = {
        "study": scratch / "study",
        "space": scratch / "space.json",
        "time_budget": SEARCH_SECONDS,
        "quiet": True,
    }
    study = autoctr.search(scratch / "rows.csv", **options)
    recipe, table = study.winner.networks[0].recipe, study.trials
    assert "fail" not in set(table["state"]), table["reason"]
    n_rows = table["checks"].sum() * recipe.steps_per_check(study.winner.data.rows["train"]) * job.batch_size
    peer = common.call(python, "benchmarks.peers.networks", "FuxiCTR", json.dumps(shape))["shipped"]
    print(
        f"\n{len(table) * 3600 / SEARCH_SECONDS:,.0f} trials an hour: {n_rows / SEARCH_SECONDS / peer:.1f}× FuxiCTR\n"
    )


if __name__ == "__main__":
    python = common.peers_python() if "AUTOCTR_PEERS" in os.environ else sys.executable
    with scratch_folder() as scratch:
        check_against_cpu(scratch)
        trials_per_hour(scratch, python)
    speed.compare(["criteo-1m"], MODELS, python)
