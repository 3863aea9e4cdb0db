"""A stand-in for a CUDA graph on the CPU: it records a step's operations, and replays them on the same memory."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class NotCapturable(Exception):
    pass


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []
        self.overwritten = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in operation.tags:
            raise NotCapturable(f"{operation} waits for the device")
        if torch.Tag.dynamic_output_shape in operation.tags:
            raise NotCapturable(f"the shape of {operation} depends on the data")
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        self.overwritten += [(tensor, tensor.clone()) for tensor in tensors((args, kwargs))]
        result = operation(*args, **kwargs)
        self.calls.append((operation, args, kwargs, result))
        return result

    def replay(self):
        with torch.no_grad():
            for operation, args, kwargs, recorded in self.calls:
                for fixed, fresh in zip(tensors(recorded), tensors(operation(*args, **kwargs))):
                    if fixed.data_ptr() != fresh.data_ptr():
                        fixed.copy_(fresh)


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@contextmanager
def capturing(graph, stream):
    """A real capture runs nothing, so all that the recording did is undone."""
    with torch.random.fork_rng([]), graph:
        yield
    for tensor, before in reversed(graph.overwritten):
        if not torch.equal(tensor, before):
            tensor.data.copy_(before)
    graph.overwritten.clear()


def install(monkeypatch):
    """Returns the streams that were made."""
    streams = []

    def new_stream():
        streams.append(SimpleNamespace(wait_stream=lambda _: None))
        return streams[-1]

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capturing)
    monkeypatch.setattr(torch.cuda, "Stream", new_stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(wait_stream=lambda _: None))
    return streams
