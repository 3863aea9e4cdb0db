"""DCN's cross layers and their successors, over the flattened fields x_0.

vector: x_{l+1} = x_0 · (w_lᵀ x_l) + b_l + x_l
matrix: x_{l+1} = x_0 ∘ (W_l x_l + b_l) + x_l, where W_l may be the product of two matrices of low rank
gated:  x_{l+1} = x_0 ∘ (W_l x_l + b_l) ∘ σ(G_l x_l + c_l) + x_l
qnn:    x_{l+1} = x_l ∘ Σ_r ReLU(W_lr x_l + b_lr) + x_l, for r = 1, 2
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.operations.base import Operation


class CrossSettings(Config):
    depth: int = Field(2, ge=1, le=16)
    kind: Literal["vector", "matrix", "low_rank", "gated", "qnn"] = "matrix"
    rank: int = Field(32, ge=1, le=4096)


class Cross(Operation):
    Settings = CrossSettings

    def __init__(self, settings: CrossSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.kind = settings.kind
        self.d_out = d_flat = n_fields * d
        if self.kind == "vector":
            bound = 0.5 * d_flat**-0.5
            self.weight = nn.Parameter(torch.empty(settings.depth, d_flat).uniform_(-bound, bound))
            self.bias = nn.Parameter(torch.zeros(settings.depth, d_flat))
        else:
            self.layers = nn.ModuleList(_projection(settings, d_flat) for _ in range(settings.depth))

    def forward(self, fields: Tensor) -> Tensor:
        x = x0 = fields.flatten(1)
        if self.kind == "vector":
            return self._vector(x0)
        for layer in self.layers:
            projected = layer(x)
            if self.kind == "gated":
                x = torch.addcmul(x, x0, nn.functional.glu(projected))
            elif self.kind == "qnn":
                first, second = projected.relu().chunk(2, dim=1)
                x = torch.addcmul(x, x, first + second)
            else:
                x = torch.addcmul(x, x0, projected)
        return x

    def _vector(self, x0: Tensor) -> Tensor:
        """Every x_l is a_l · x_0 + Σ_{k<l} b_k for a scalar a_l, so one matmul serves all layers."""
        offsets = self.bias.cumsum(0)
        a = torch.ones_like(x0[:, 0])
        for projection, shift in zip(self.weight @ x0.T, (self.weight * (offsets - self.bias)).sum(1)):
            a = a + a * projection + shift
        return torch.addcmul(offsets[-1], x0, a.unsqueeze(1))


def _projection(settings: CrossSettings, d: int) -> nn.Module:
    if settings.kind == "low_rank":
        return nn.Sequential(nn.Linear(d, settings.rank, bias=False), nn.Linear(settings.rank, d))
    n_matrices = 1 if settings.kind == "matrix" else 2
    return nn.Linear(d, n_matrices * d)
