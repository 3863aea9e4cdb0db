"""Trains the same designs on the CPU and on the GPU, and compares them."""

import safetensors.torch
import torch

import autoctr
from autoctr import devices
from autoctr.metrics import Evaluator
from autoctr.serving.design import Design
from autoctr.training.feed import DeviceData
from autoctr.training.trainer import Trainer
from benchmarks import common, criteo_shaped
from tests.designs import encoded, random_design

N_DESIGNS = 6
N_STEPS = 150
MAX_THREADS = 4  # more only slow such small batches down
MAX_LOGIT_GAP = 1e-3  # scoring is in float32 on both
MAX_AUC_GAP = 0.03  # the devices draw other batches and masks, so their runs differ as two seeds do
MAX_RESUMED_AUC_GAP = 0.005  # a GPU adds up a row's gradients in no fixed order
LARGE_TABLE = Design.parse({"encoding": {"min_count": 1}, "recipe": {"batch_size": 256}})


def trained(design, store, checkpoint=None):
    """The finished trainer, and a checkpoint from its first check."""
    trainer = Trainer(design, store, seed=0, max_steps=N_STEPS)
    if checkpoint is None:
        trainer.advance()
        checkpoint = trainer.checkpoint()
    else:
        trainer.restore(checkpoint)
    while not trainer.done:
        trainer.advance()
    return trainer, checkpoint


def agrees(name, design, dataset, room=None):
    """Prints one row. With no room on the GPU, the rows are streamed."""
    valid = dataset.rows("valid")
    evaluator = Evaluator.of(dataset.arrays, valid)
    gpu_store = DeviceData(dataset, devices.best(), room)
    on_cpu, _ = trained(design, DeviceData(dataset, torch.device("cpu")))
    on_gpu, checkpoint = trained(design, gpu_store)
    resumed, _ = trained(design, gpu_store, checkpoint)
    results = [trainer.result() for trainer in (on_cpu, on_gpu, resumed)]
    cpu_auc, gpu_auc, resumed_auc = (evaluator.auc(result.logits) for result in results)

    on_cpu.averaged.load_state_dict(safetensors.torch.load(results[1].weights))
    logit_gap = float((on_cpu.score(on_cpu.feed.read(valid)) - results[1].logits).abs().max())
    is_close = (
        logit_gap < MAX_LOGIT_GAP
        and abs(cpu_auc - gpu_auc) < MAX_AUC_GAP
        and abs(gpu_auc - resumed_auc) < MAX_RESUMED_AUC_GAP
    )
    aucs = (f"{auc:.4f}" for auc in (cpu_auc, gpu_auc, resumed_auc))
    common.row(name, *aucs, f"{logit_gap:.0e}", "yes" if is_close else "NO")
    return is_close


def check(scratch):
    autoctr.sample(scratch / "small.csv", 30_000)
    small = encoded(scratch / "small.csv", scratch / "small")
    criteo_shaped.write(scratch / "large.csv", 100_000)
    large = encoded(scratch / "large.csv", scratch / "large")

    common.header("Design", "CPU AUC", "GPU AUC", "Resumed", "Logit gap, same weights", "Agrees")
    designs = [random_design(seed) for seed in range(N_DESIGNS)]
    with devices.cpu_settings(min(torch.get_num_threads(), MAX_THREADS)):
        verdicts = [agrees(design.architecture.summary(), design, small) for design in designs]
        verdicts.append(agrees("The last, streamed", designs[-1], small, room=0))
        verdicts.append(agrees("A large table", LARGE_TABLE, large))
    assert all(verdicts), "the GPU disagrees with the CPU"
