"""AutoInt's interacting layers: x ← ReLU(concat_h[softmax(Q_h K_hᵀ / √d_head) V_h] + W_res x), over the fields."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.operations.base import Operation


class AttentionSettings(Config):
    depth: int = Field(1, ge=1, le=8)
    n_heads: int = Field(2, ge=1, le=32)
    d_head: int = Field(8, ge=1, le=256)


class SelfAttention(Operation):
    Settings = AttentionSettings

    def __init__(self, settings: AttentionSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.n_heads, self.d_head = settings.n_heads, settings.d_head
        width = self.n_heads * self.d_head
        self.d_out = n_fields * width
        self.layers: Any = nn.ModuleList(  # each holds the queries, keys, values and residual
            nn.Linear(d_in, 4 * width, bias=False) for d_in in [d] + [width] * (settings.depth - 1)
        )

    def forward(self, fields: Tensor) -> Tensor:
        # Fields go last. A head is only a few numbers wide, and matmuls are slow when that is their inner stride.
        n_fields = fields.shape[1]
        x = fields.permute(2, 0, 1)  # [width, B, F]
        for layer in self.layers:
            x, (queries, *others) = x.flatten(1), layer.weight.chunk(4)
            q, k, v, residual = (
                (weight @ x).view(self.n_heads, self.d_head, -1, n_fields).transpose(1, 2).flatten(0, 1)
                for weight in (queries * self.d_head**-0.5, *others)
            )  # each [heads · B, d_head, F]
            x = torch.baddbmm(residual, v, (q.mT @ k).softmax(2).mT).relu_()
            x = x.unflatten(0, (self.n_heads, -1)).transpose(1, 2).flatten(0, 1)
        return x.transpose(0, 1).flatten(1)
