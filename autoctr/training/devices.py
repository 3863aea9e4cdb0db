"""What differs between a CPU and a GPU. All of it is applied from outside the model and the loop."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def best() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def scoring_rows(device: torch.device) -> int:
    """A CPU is quickest when a batch stays in its cache."""
    return 16_384 if device.type == "cuda" else 1024


@contextmanager
def scoring(device: torch.device, n_rows: int) -> Iterator[None]:
    """No gradients, and the quickest float32 matmuls that there are."""
    has_wide_vectors = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    repays = device.type == "cpu" and has_wide_vectors and n_rows >= 256
    with torch.inference_mode(), _OneDnnLinear() if repays else nullcontext():
        yield


class _OneDnnLinear(TorchFunctionMode):
    """PyTorch's usual library leaves AVX-512 unused on AMD processors, which halves its speed."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if function is torch.nn.functional.linear and len(args) == 3 and args[1].numel() >= 8192:
            return torch.ops.mkldnn._linear_pointwise(args[0].contiguous(), *args[1:], "none", [], "")
        return function(*args, **kwargs or {})


def mixed_precision(device: torch.device) -> torch.autocast:
    """Training uses bfloat16 where the hardware has it. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    wanted = native and os.environ.get("AUTOCTR_PRECISION") != "float32"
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


def tune_memory() -> None:
    """These settings last for the life of the process, so they are for autoctr's own processes only."""
    # oneDNN keeps a kernel for each shape, which over many trials adds up to a gigabyte.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
    # glibc would return each step's tensors to the system, only to fault them in again on the next step.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 28)


class Graphed:
    """Captures a step in a CUDA graph on its first call and replays it from then on: one launch, not hundreds."""

    def __init__(self, step: Callable[[Any], None], state: Sequence[Tensor]) -> None:
        self._step, self._state = step, state
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Any) -> None:
        if self._graph is None:
            self._batch = type(batch)(*(part.clone() for part in batch))
            self._graph = self._capture()
        for fixed, part in zip(self._batch, batch):
            fixed.copy_(part)
        self._graph.replay()

    def _capture(self) -> torch.cuda.CUDAGraph:
        # Capture needs a real step first, on a side stream. It is undone, so that a resumed trial takes no extra one.
        saved, stream = [tensor.cpu() for tensor in self._state], torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([torch.cuda.current_device()]), torch.cuda.stream(stream):
            self._step(self._batch)
        torch.cuda.current_stream().wait_stream(stream)
        for tensor, before in zip(self._state, saved):
            tensor.copy_(before)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            self._step(self._batch)
        return graph
