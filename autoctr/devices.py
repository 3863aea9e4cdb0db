"""What differs between a CPU and a GPU. All of it is applied from outside the model and the loop."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from autoctr import memory

GPU_SCORING_ROWS = 16_384  # enough to hide the launches
CPU_SCORING_ROWS = 1024  # few enough to stay in the cache
# A smaller matmul doesn't repay the cost of calling oneDNN.
MIN_ONEDNN_ROWS = 256
MIN_ONEDNN_WEIGHTS = 8192

logger = logging.getLogger(__name__)


@cache
def best() -> torch.device:
    """The GPU, if it can be used."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if problem := gpu_problem():
        logger.warning("Using the CPU, as %s.", problem)
        return torch.device("cpu")
    return torch.device("cuda")


def gpu_problem() -> str | None:
    """Why PyTorch can't compute on a GPU here. Only a kernel tells: a build may have none for an older GPU."""
    if not torch.backends.cuda.is_built():
        return "this PyTorch is built without CUDA"
    try:
        with warnings.catch_warnings(action="ignore"):  # they repeat the error at length
            torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        return f"PyTorch can't use the GPU ({str(error).strip().splitlines()[0].rstrip('.')})"
    return None


def seed(device: torch.device, number: int) -> None:
    """Only the generators that training on this device draws from. Weights always start on the CPU."""
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        torch.cuda.manual_seed(number)


def own_generators(device: torch.device) -> AbstractContextManager[None]:
    """Puts back what `seed` changes."""
    return torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else [])


def replays_steps(device: torch.device) -> bool:
    """Such a step must neither wait for the device nor have a shape that depends on the data."""
    return device.type != "cpu"


def scoring_rows(device: torch.device) -> int:
    return GPU_SCORING_ROWS if device.type == "cuda" else CPU_SCORING_ROWS


@contextmanager
def scoring(device: torch.device, n_rows: int) -> Iterator[None]:
    """No gradients, and the quickest float32 matmuls that there are."""
    has_wide_vectors = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    repays = device.type == "cpu" and has_wide_vectors and n_rows >= MIN_ONEDNN_ROWS
    with torch.inference_mode(), _OneDnnLinear() if repays else nullcontext():
        yield


class _OneDnnLinear(TorchFunctionMode):
    """PyTorch's usual library leaves AVX-512 unused on AMD processors, which halves its speed."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if function is torch.nn.functional.linear and len(args) == 3 and args[1].numel() >= MIN_ONEDNN_WEIGHTS:
            return torch.ops.mkldnn._linear_pointwise(args[0].contiguous(), *args[1:], "none", [], "")
        return function(*args, **kwargs or {})


def has_bfloat16(device: torch.device) -> bool:
    """In its hardware. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    wanted = has_bfloat16(device) and os.environ.get("AUTOCTR_PRECISION") != "float32"
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted, cache_enabled=False)


@contextmanager
def cpu_settings(n_threads: int) -> Iterator[None]:
    """Strong L2 drives unused weights into denormal numbers, which many processors are very slow at."""
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@cache
def one_thread_after_fork() -> None:
    """OpenMP's threads don't survive a fork, and the child would wait for them for ever."""
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def tune_memory() -> None:
    """These settings last for the life of the process, so they are for autoctr's own processes only."""
    # oneDNN keeps a kernel for each shape, which over many trials adds up to a gigabyte.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
    memory.keep_freed()
