"""Small layers that several stages share."""

import math
from typing import Any

import torch
from torch import Tensor, nn

N_BYTE_VALUES = 256
MIN_MASKS = 128  # in a batch. So many average out in the gradient, and stay in a CPU's cache.


class FieldLinear(nn.Module):
    """A linear layer for each of F fields, as one batched matmul: [F, B, d_in] → [F, B, d_out]."""

    def __init__(self, n_fields: int, d_in: int, d_out: int, gain: float = 1) -> None:
        super().__init__()
        bound = gain * d_in**-0.5
        self.weight = nn.Parameter(torch.empty(n_fields, d_in, d_out).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(n_fields, 1, d_out))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class BatchNorm(nn.Module):
    """It keeps the statistics of its last batch: the trainer shows it a large one before any scoring."""

    mean: Tensor
    variance: Tensor

    def __init__(self, d: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(d))
        self.bias = nn.Parameter(torch.zeros(d))
        self.register_buffer("mean", torch.zeros(d))
        self.register_buffer("variance", torch.ones(d))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.batch_norm(x, self.mean, self.variance, self.weight, self.bias, self.training, momentum=1)


class ReluDropout(nn.Module):
    """ReLU, then dropout, on [B, d]. Its input is overwritten.

    The masks come from random bytes, which cost a twentieth of Bernoulli draws on a CPU, so the rate is rounded to
    256ths. In a large batch, several rows share a mask. That leaves each row's chances as they are.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.n_dropped = round(rate * N_BYTE_VALUES)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.n_dropped:
            return x.relu_()
        draws = _random_bytes(_n_masks(len(x)), x.shape[1], x.device)
        is_kept = draws.clamp_(self.n_dropped - 1, self.n_dropped).sub_(self.n_dropped - 1)  # quicker than `>=`
        scale = N_BYTE_VALUES / (N_BYTE_VALUES - self.n_dropped)
        return _MaskedRelu.apply(x, is_kept.to(x.dtype).mul_(scale), scale)


def _n_masks(n_rows: int) -> int:
    """A divisor of the number of rows."""
    n_masks = n_rows
    while n_masks % 2 == 0 and n_masks // 2 >= MIN_MASKS:
        n_masks //= 2
    return n_masks


def _random_bytes(n_rows: int, d: int, device: torch.device) -> Tensor:
    words = torch.empty(math.ceil(n_rows * d / torch.int64.itemsize), dtype=torch.int64, device=device)
    words.random_(torch.iinfo(torch.int64).min, None)
    return words.view(torch.uint8)[: n_rows * d].view(n_rows, d)


class _MaskedRelu(torch.autograd.Function):
    """The output is positive exactly where a gradient passes, so the masks need not be kept."""

    @staticmethod
    def forward(context: Any, x: Tensor, masks: Tensor, scale: float) -> Tensor:
        x.relu_().view(-1, *masks.shape).mul_(masks)
        context.scale = scale
        context.mark_dirty(x)
        context.save_for_backward(x)
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (output,) = context.saved_tensors
        return torch.ops.aten.threshold_backward(gradient, output, 0).mul_(context.scale), None, None


class MLP(nn.Module):
    """Hidden layers only. It returns all their outputs, for the auxiliary losses."""

    def __init__(self, d_in: int, depth: int, width: int, batch_norm: bool, dropout: float) -> None:
        super().__init__()
        self.d_out = width if depth else d_in
        self.layers = nn.ModuleList()
        for index in range(depth):
            layer = nn.Sequential(nn.Linear(width if index else d_in, width, bias=not batch_norm))
            if batch_norm:
                layer.append(BatchNorm(width))
            layer.append(ReluDropout(dropout))
            self.layers.append(layer)

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = []
        for layer in self.layers:
            x = layer(x)
            outputs.append(x)
        return outputs


def cached_slices(length: int, size: int, device: torch.device) -> list[slice]:
    """Slices of `size` that cover `length`, for a CPU's cache. A GPU and an exported graph take all at once."""
    if device.type != "cpu" or torch.compiler.is_exporting():
        return [slice(None)]
    return [slice(start, start + size) for start in range(0, length, size)]


def join(tensors: list[Tensor], dim: int = 1) -> Tensor:
    """torch.cat, without the copy when there is one tensor."""
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)
