"""A training step as a CUDA graph: one launch in place of hundreds."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

from autoctr import devices
from autoctr.training.feed import Batch


class Graphed:
    """Captures a step on its first call, and replays it from then on. `state` is all that the step changes."""

    def __init__(self, step: Callable[[Batch], None], state: Sequence[Tensor]) -> None:
        self._step = step
        self._state = state
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch) -> None:
        if self._graph is None:
            self._batch = Batch(*(tensor.clone() for tensor in batch))
            self._warm_up()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=_side_stream()):
                self._step(self._batch)
        for fixed, tensor in zip(self._batch, batch):
            fixed.copy_(tensor)
        self._graph.replay()

    def _warm_up(self) -> None:
        """Capture needs a real step first. It is undone, so that a resumed trial takes no extra one."""
        saved = [tensor.to("cpu", copy=True) for tensor in self._state]
        stream = _side_stream()
        stream.wait_stream(torch.cuda.current_stream())
        with devices.own_generators(self._batch.ids.device), torch.cuda.stream(stream):
            self._step(self._batch)
        torch.cuda.current_stream().wait_stream(stream)
        for tensor, before in zip(self._state, saved):
            tensor.copy_(before)


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for all trials, as cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream()
