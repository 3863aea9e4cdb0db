"""Times autoctr's own loop on one workload, with its L2, clipping, batching and weight averaging all on."""

import itertools
import time

import numpy as np
import torch

from autoctr.data.dataset import Dataset
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.categorical import Categorical
from autoctr.training import devices
from autoctr.training.cost import Probe
from autoctr.training.feed import Store
from autoctr.training.recipe import MAX_ROWS_PER_CHECK, Design
from autoctr.training.trainer import AVERAGES_PER_CHECK, Trainer
from benchmarks import workload
from benchmarks.peers import eager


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
    recipe = {"batch_size": job.batch_size, "auxiliary_weight": 0.1 * (job.model == "non"), "value_dropout": 0}
    architecture = {"d_embedding": job.d, "dnn": dnn, **parts}
    return Design.parse({"encoding": {"min_count": 1}, "architecture": architecture, "recipe": recipe})


def dataset(job):
    ids, labels = job.rows()
    keys = [f"c{i}" for i in range(len(job.sizes))]
    columns = [Categorical(key=k, column=k, folds_case=False, count_runs=[(1, n)]) for k, n in zip(keys, job.sizes)]
    arrays = {f"{key}.id": (column + 2).astype(np.int32) for key, column in zip(keys, ids.T)} | {"label": labels}
    arrays = {name: np.r_[array, array[: job.batch_size]] for name, array in arrays.items()}
    return Dataset(Catalog(columns=columns), arrays, {"train": len(labels), "valid": job.batch_size, "test": 0})


def measure(job):
    devices.tune_memory()
    data = dataset(job)
    with devices.cpu_settings(torch.get_num_threads()):
        trainer = Trainer(design(job), Store(data, workload.DEVICE), seed=0)
        for _ in range(2):
            trainer.step()
        step = workload.seconds_each(lambda _: trainer.step(), itertools.count())
        averaging = workload.seconds_each(lambda _: trainer.average(1), itertools.count())
        rows_per_check = MAX_ROWS_PER_CHECK if sum(job.sizes) > 100_000 else 100_000  # as on logs of these shapes
        step += averaging * AVERAGES_PER_CHECK * job.batch_size / rows_per_check
        batch = trainer.feed.read(data.rows("valid"))
        score = workload.seconds_each(trainer.score, itertools.repeat(batch))
    multiplications = Probe(design(job), data.catalog).cost(data.sizes["train"]).multiplications
    return {"train": step, "score": score, "matmuls": 3 * multiplications * job.batch_size / _multiplication_rate()}


def _multiplication_rate():
    """Of one large matmul, in the precision that training uses."""
    a, timings = torch.randn(2048, 2048, device=workload.DEVICE), []
    for _ in range(4):
        start = time.perf_counter()
        with devices.mixed_precision(workload.DEVICE):
            (a @ a)[0, 0].item()
        timings.append(time.perf_counter() - start)
    return 2048**3 / min(timings)


if __name__ == "__main__":
    workload.main(measure)
