"""Trains the same designs on the CPU and on the GPU, and compares them.

Two runs of one design can end far apart, as each device draws its own batches and masks, and a GPU adds in no fixed
order. So each comparison either takes that chance away, or measures it over several seeds.
"""

import copy
import os
from contextlib import contextmanager
from itertools import islice

import numpy as np
import safetensors.torch
import scipy.stats
import torch

import autoctr
from autoctr import devices
from autoctr.data.encode.fields import make_fields
from autoctr.metrics import Evaluator
from autoctr.model.network import Network
from autoctr.serving.design import Design
from autoctr.training.feed import Batch, DeviceData, Feed
from autoctr.training.graph import Graphed
from autoctr.training.step import Step
from autoctr.training.trainer import Trainer
from benchmarks import common, criteo_shaped
from tests.designs import encoded, random_design

CPU = torch.device("cpu")
N_DESIGNS = 6
N_SEEDS = 5
N_STEPS = 150
N_EXACT_STEPS = 10  # enough for Adam's state and a row's missed steps to matter
MAX_THREADS = 4  # more only slow such small batches down
MAX_STEP_GAP = 1e-6  # the touched-rows rule has a few float32 factors, even for float64 weights
MAX_LOGIT_GAP = 1e-3  # scoring is in float32 on both, and an unstable design loses three of its seven digits
MIN_P_VALUE = 0.005  # so that all designs together raise a false alarm in one run of 30
LARGE_TABLE = Design.parse({"encoding": {"min_count": 1}, "recipe": {"batch_size": 256}})


def step_gap(design, dataset):
    """The largest gap between the devices' weights after the same steps, in float64 and with no dropout masks."""
    architecture = design.architecture.replace(dnn=design.architecture.dnn.replace(dropout=0))
    recipe = design.recipe
    n_rows = dataset.sizes["train"]
    feed = Feed(DeviceData(dataset, CPU), make_fields(dataset.catalog, design.encoding))
    batches = list(islice(feed.batches(recipe.rows_per_batch(n_rows), recipe.value_dropout, seed=0), N_EXACT_STEPS))
    devices.seed(CPU, 0)
    start = Network(architecture, feed.fields).double()

    def weights_on(device):
        devices.seed(CPU, 0)
        step = Step(copy.deepcopy(start).to(device), recipe, n_rows)
        run = Graphed(step, step.state) if devices.replays_steps(device) else step
        for ids, *floats in batches:
            run(Batch(ids.to(device), *(tensor.to(device, torch.float64) for tensor in floats)))
        step.table.catch_up()
        return torch.cat([step.dense.weights, step.table.weights.flatten()]).cpu()

    with default_dtype(torch.float64):  # for the auxiliary heads, which each step draws for itself
        on_cpu = weights_on(CPU)
        on_gpu = weights_on(devices.best())
    return float((on_cpu - on_gpu).abs().max())


@contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def sums_in_fixed_order():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def finished(trainer):
    while not trainer.done:
        trainer.advance()
    return trainer.result()


def trainer_for(design, data, seed=0):
    return Trainer(design, data, seed, max_steps=N_STEPS)


def repeats_exactly(design, dataset):
    """Whether a resumed run and one on streamed rows end with the very weights of a plain run."""
    resident = DeviceData(dataset, devices.best())
    with sums_in_fixed_order():
        plain = trainer_for(design, resident)
        plain.advance()
        checkpoint = plain.checkpoint()
        weights = finished(plain).weights

        resumed = trainer_for(design, resident)
        resumed.restore(checkpoint)
        resumes = finished(resumed).weights == weights

        streamed = trainer_for(design, DeviceData(dataset, devices.best(), room=0))
        streams = finished(streamed).weights == weights
    return resumes, streams


def logit_gap(design, dataset, trained):
    """The largest gap between the devices' validation logits from the same weights, as a share of the largest logit."""
    on_cpu = trainer_for(design, DeviceData(dataset, CPU))
    on_cpu.averaged.load_state_dict(safetensors.torch.load(trained.weights))
    logits = on_cpu.score(on_cpu.feed.read(dataset.rows("valid")))
    return float((logits - trained.logits).abs().max() / logits.abs().max())


def over_seeds(design, dataset, device):
    data = DeviceData(dataset, device)
    return [finished(trainer_for(design, data, seed)) for seed in range(N_SEEDS)]


def agrees(name, design, dataset):
    """Prints one row."""
    evaluator = Evaluator.of(dataset.arrays, dataset.rows("valid"))
    on_cpu = over_seeds(design, dataset, CPU)
    on_gpu = over_seeds(design, dataset, devices.best())
    aucs = [[evaluator.auc(trained.logits) for trained in runs] for runs in (on_cpu, on_gpu)]
    p_value = scipy.stats.ttest_ind(*aucs, equal_var=False).pvalue
    steps = step_gap(design, dataset)
    logits = logit_gap(design, dataset, on_gpu[0])
    resumes, streams = repeats_exactly(design, dataset)

    is_close = steps < MAX_STEP_GAP and logits < MAX_LOGIT_GAP and resumes and streams and p_value > MIN_P_VALUE
    common.row(
        name,
        *(f"{gap:.0e}" for gap in (steps, logits)),
        *("same" if is_same else "OTHER" for is_same in (resumes, streams)),
        *(f"{np.mean(own):.4f} ± {np.std(own, ddof=1):.4f}" for own in aucs),
        "yes" if is_close else "NO",
    )
    return is_close


def check(scratch):
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # without it, PyTorch refuses matmuls in a fixed order
    autoctr.sample(scratch / "small.csv", 30_000)
    small = encoded(scratch / "small.csv", scratch / "small")
    criteo_shaped.write(scratch / "large.csv", 100_000)
    large = encoded(scratch / "large.csv", scratch / "large")

    common.header("Design", "Step gap", "Logit gap", "Resumed", "Streamed", "CPU AUC", "GPU AUC", "Agrees")
    designs = [random_design(seed) for seed in range(N_DESIGNS)]
    with devices.cpu_settings(min(torch.get_num_threads(), MAX_THREADS)):
        verdicts = [agrees(design.architecture.summary(), design, small) for design in designs]
        verdicts.append(agrees("A large table", LARGE_TABLE, large))
    assert all(verdicts), "the GPU disagrees with the CPU"
