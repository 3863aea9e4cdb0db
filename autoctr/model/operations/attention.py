"""AutoInt's interacting layers: x ← ReLU(concat_h[softmax(Q_h K_hᵀ / √d_head) V_h] + W_res x), over the fields."""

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
        self.layers = nn.ModuleList(  # each holds the queries, keys, values and residual
            nn.Linear(d_in, 4 * width, bias=False) for d_in in [d] + [width] * (settings.depth - 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            q, k, v, residual = layer(x).unflatten(2, (4, self.n_heads, -1)).transpose(1, 3).unbind(2)
            attention = (q @ k.mT * self.d_head**-0.5).softmax(3)
            x = (attention @ v + residual).transpose(1, 2).flatten(2).relu()
        return x.flatten(1)
