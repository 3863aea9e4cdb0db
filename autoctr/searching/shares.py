"""How the cores, the GPUs and their memory are divided among the trials."""

import math
from dataclasses import dataclass

from autoctr.data.cross_validation import N_FOLDS
from autoctr.devices import GPU_SCORING_ROWS
from autoctr.errors import UserError
from autoctr.searching.gpus import MAX_TRIALS_PER_GPU, Gpu
from autoctr.training.cost import Cost
from autoctr.training.feed import BLOCK_BYTES, RESIDENT_SHARE

MAX_CPU_WORKERS = 16  # more would leave the sampler nothing to learn from, so further cores become threads
HEADROOM = 3  # later designs may be this much larger than the first
PROCESS_BYTES = 1 << 30  # of the host's memory, for a worker that has no trial yet
GPU_PROCESS_BYTES = 3 << 30  # the same, with CUDA's libraries loaded
CONTEXT_BYTES = 1 << 30  # of the GPU's memory, which CUDA takes for each process beside PyTorch's tensors
N_DATA_COPIES = 2 + N_FOLDS  # for the trials, the refit and each fold


@dataclass(frozen=True)
class Share:
    """One trial's part of the hardware."""

    n_cores: float
    design_bytes: float  # the most that a design may need, by `Cost.memory_bytes`
    n_gpus: float = 0
    tensor_bytes: int = 0  # on a GPU: the worker's cap
    resident_bytes: int = 0  # of those, for the data
    scoring_rows: int = 0  # that `design_bytes` must hold at once


def n_cpu_workers(typical: Cost, n_cores: int, memory_bytes: float) -> int:
    n_fitting = int(memory_bytes // (PROCESS_BYTES + HEADROOM * typical.memory_bytes()))
    return max(1, min(n_cores, MAX_CPU_WORKERS, n_fitting))


def of_gpu(gpu: Gpu, n_cores: float, typical: Cost, data_bytes: int, n_trials: int | None) -> Share:
    """As many trials on the GPU as were asked for, or else as many as have room. `n_cores` are this GPU's part."""
    if n_trials is None:
        wanted_bytes = HEADROOM * typical.memory_bytes(GPU_SCORING_ROWS)
        counts = range(1, min(MAX_TRIALS_PER_GPU, math.floor(n_cores)) + 1)
        with_room = [count for count in counts if _one_of(count, gpu, n_cores, data_bytes).design_bytes > wanted_bytes]
        n_trials = max(with_room, default=1)
    share = _one_of(n_trials, gpu, n_cores, data_bytes)
    if share.design_bytes <= 0:
        free = f"{gpu.free_bytes / 1e9:.1f} GB free, and its machine {gpu.free_host_bytes / 1e9:.1f} GB"
        mend = "Pass fewer --workers" if n_trials > 1 else "Free some, or pass --device cpu"
        raise UserError(f"There is too little memory for a trial: the {gpu.name} has {free}. {mend}.")
    return share


def _one_of(n_trials: int, gpu: Gpu, n_cores: float, data_bytes: int) -> Share:
    tensor_bytes = gpu.free_bytes // n_trials - CONTEXT_BYTES
    resident_bytes = min(int(RESIDENT_SHARE * tensor_bytes), N_DATA_COPIES * data_bytes)
    if resident_bytes < data_bytes:
        resident_bytes = 0
    # A network is built on the host, and its checkpoints pass through it.
    host_bytes = gpu.free_host_bytes / (n_trials * gpu.n_on_host) - GPU_PROCESS_BYTES
    return Share(
        n_cores=min(1, n_cores / n_trials),
        design_bytes=min(tensor_bytes - resident_bytes - BLOCK_BYTES, host_bytes),
        n_gpus=1 / n_trials,
        tensor_bytes=tensor_bytes,
        resident_bytes=resident_bytes,
        scoring_rows=GPU_SCORING_ROWS,
    )
