"""DCN's cross layers, over the flattened fields x_0. Depth L gives polynomials of degree L + 1.

vector: x_{l+1} = x_0 · (w_lᵀ x_l) + b_l + x_l
matrix: x_{l+1} = x_0 ∘ (W_l x_l + b_l) + x_l, where W_l may be the product of two matrices of low rank
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.operations.base import Operation


class CrossSettings(Config):
    depth: int = Field(2, ge=1, le=16)
    kind: Literal["vector", "matrix", "low_rank"] = "matrix"
    rank: int = Field(32, ge=1, le=4096)


class Cross(Operation):
    Settings = CrossSettings

    def __init__(self, settings: CrossSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.d_out = d = n_fields * d
        self.layers = nn.ModuleList()
        if settings.kind == "vector":
            self.weight = nn.Parameter(torch.empty(settings.depth, d).uniform_(-0.5 * d**-0.5, 0.5 * d**-0.5))
            self.bias = nn.Parameter(torch.zeros(settings.depth, d))
        for _ in range(settings.depth if settings.kind != "vector" else 0):
            if settings.kind == "matrix":
                self.layers.append(nn.Linear(d, d))
            else:
                self.layers.append(nn.Sequential(nn.Linear(d, settings.rank, bias=False), nn.Linear(settings.rank, d)))

    def forward(self, fields: Tensor) -> Tensor:
        x = x0 = fields.flatten(1)
        for layer in self.layers:
            x = torch.addcmul(x, x0, layer(x))
        return x if self.layers else self._vector(x0)

    def _vector(self, x0: Tensor) -> Tensor:
        """Every x_l is a_l · x_0 + Σ_{k<l} b_k for a scalar a_l, so one matmul serves all layers."""
        offsets = self.bias.cumsum(0)
        a = torch.ones_like(x0[:, 0])
        for projection, shift in zip(self.weight @ x0.T, (self.weight * (offsets - self.bias)).sum(1)):
            a = a + a * projection + shift
        return torch.addcmul(offsets[-1], x0, a.unsqueeze(1))
