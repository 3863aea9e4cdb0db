"""autoctr's own loop on one workload, with its shuffling, value dropout, L2, clipping and weight averaging."""

import sys
from functools import partial

import numpy as np
import torch

from autoctr import devices
from autoctr.data.dataset import Dataset
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.serving.design import Design
from autoctr.training.feed import DeviceData
from autoctr.training.trainer import AVERAGES_PER_CHECK, Trainer
from benchmarks import workload
from benchmarks.peers import eager

MATMULS = ("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::addmv_", "mkldnn::_linear_pointwise")


def design(job):
    attention = {"depth": job.attention_depth, "n_heads": 2, "d_head": job.d // 2}
    fgcnn = {"depth": eager.FGCNN_DEPTH, "kernel": eager.KERNEL, "n_filters": eager.N_FILTERS}
    parts = {
        "dnn": {},
        "dcnv2": {"operations": {"cross": {"depth": job.cross_depth, "kind": "matrix"}}},
        "xdeepfm": {"operations": {"lr": {}, "cin": {"depth": len(job.cin), "n_maps": job.cin[0]}}},
        "autoint": {"operations": {"attention": attention}},
        "fgcnn": {"fgcnn": fgcnn | {"n_new_maps": eager.N_NEW_MAPS}, "operations": {"inner_product": {}}},
        "non": {
            "fieldwise": {"width": eager.D_FIELDWISE, "gate": "learned"},
            "operations": {"lr": {}, "bi_interaction": {}, "attention": attention | {"depth": 1}},
            "fusion": {"depth": 1, "width": eager.D_FUSION},
        },
    }[job.model]
    dnn = {"depth": job.depth, "width": job.width, "dropout": job.dropout}
    recipe = {"batch_size": job.batch_size, "auxiliary_weight": 0.1 * (job.model == "non")}
    architecture = {"d_embedding": job.d, "dnn": dnn, **parts}
    return Design.parse({"encoding": {"min_count": 1}, "architecture": architecture, "recipe": recipe})


def dataset(job):
    ids, labels = job.rows()
    keys = [f"c{i}" for i in range(len(job.sizes))]
    columns = [Categorical(key=k, column=k, folds_case=False, count_runs=[(1, n)]) for k, n in zip(keys, job.sizes)]
    arrays = {f"{key}.id": (column + 2).astype(np.int32) for key, column in zip(keys, ids.T)} | {"label": labels}
    arrays = {name: np.r_[array, array[: job.batch_size]] for name, array in arrays.items()}
    return Dataset(Catalog(columns=columns), arrays, {"train": len(labels), "valid": job.batch_size, "test": 0})


def prepare(job):
    devices.tune_memory()
    torch.set_flush_denormal(True)  # as `devices.cpu_settings` does
    data = dataset(job)
    trainer = Trainer(design(job), DeviceData(data, workload.DEVICE), seed=0, max_steps=sys.maxsize)
    # Averaging sweeps the table. It comes as often as on a real log of this shape, and at least once in an epoch.
    trainer.steps_per_check = min(trainer.recipe.steps_per_check(job.log_rows), AVERAGES_PER_CHECK * job.n_batches)
    rows = trainer.feed.read(data.rows("train"))

    def train():
        for _ in range(job.n_batches):
            trainer.advance(pause_at=0)

    def score():
        trainer.score(rows)

    shares = {"train share": partial(matmul_share, train), "score share": partial(matmul_share, score)}
    return {"train": train, "score": score} | shares


def matmul_share(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        work()
    seconds = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
    return sum(seconds.get(name, 0) for name in MATMULS) / sum(seconds.values())


if __name__ == "__main__":
    workload.serve(prepare)
