"""Small layers that several stages share."""

from typing import Any

import torch
from torch import Tensor, nn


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
        self.weight, self.bias = nn.Parameter(torch.ones(d)), nn.Parameter(torch.zeros(d))
        self.register_buffer("mean", torch.zeros(d))
        self.register_buffer("variance", torch.ones(d))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.batch_norm(x, self.mean, self.variance, self.weight, self.bias, self.training, momentum=1)


class ReluDropout(nn.Module):
    """ReLU, then dropout with a mask from random bytes, which cost a twentieth of Bernoulli draws on a CPU.

    The rate is rounded to 256ths. Its input is overwritten.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.n_dropped = round(rate * 256)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.n_dropped:
            return x.relu_()
        return _MaskedRelu.apply(x, self.n_dropped)


class _MaskedRelu(torch.autograd.Function):
    """The output is positive exactly where a gradient passes, so the mask need not be kept."""

    @staticmethod
    def forward(context: Any, x: Tensor, n_dropped: int) -> Tensor:
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: x.numel()].view(x.shape)
        kept = draws.clamp_(n_dropped - 1, n_dropped).sub_(n_dropped - 1)
        context.scale = 256 / (256 - n_dropped)
        context.mark_dirty(x)
        context.save_for_backward(x.relu_().mul_(kept).mul_(context.scale))
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(gradient, context.saved_tensors[0], 0).mul_(context.scale), None


class MLP(nn.Module):
    """Hidden layers only. It returns all their outputs, for the auxiliary losses."""

    def __init__(self, d_in: int, depth: int, width: int, batch_norm: bool, dropout: float) -> None:
        super().__init__()
        self.d_out = width if depth else d_in
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Linear(width if index else d_in, width, bias=not batch_norm),
                *[BatchNorm(width)] * batch_norm,
                ReluDropout(dropout),
            )
            for index in range(depth)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := layer(x) for layer in self.layers]


def join(tensors: list[Tensor], dim: int = 1) -> Tensor:
    """torch.cat, without the copy when there is one tensor."""
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)
