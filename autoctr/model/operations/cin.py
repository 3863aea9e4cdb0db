"""xDeepFM's compressed interaction network: X^k_h = Σ_ij W^k_hij (X^{k−1}_i ∘ X^0_j), each layer summed over D."""

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.operations.base import Operation


class CINSettings(Config):
    depth: int = Field(2, ge=1, le=8)
    n_maps: int = Field(8, ge=1, le=512)


class CIN(Operation):
    Settings = CINSettings

    def __init__(self, settings: CINSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.d_out = settings.depth * settings.n_maps
        self.layers = nn.ModuleList(
            nn.Linear(n_in * n_fields, settings.n_maps, bias=False)
            for n_in in [n_fields] + [settings.n_maps] * (settings.depth - 1)
        )

    def forward(self, fields: Tensor) -> Tensor:
        *inner, last = self.layers
        x, pooled = fields, []
        x0 = maps = fields.transpose(0, 1).flatten(1) if inner else fields  # [F, B · D]
        for layer in inner:
            maps = compress(layer.weight, maps, x0)
            x = maps.unflatten(1, (-1, fields.shape[2])).transpose(0, 1)
            pooled.append(x.sum(2))
        # The last layer is only ever summed over D, so sum first: the same function for a D-th of the work.
        return torch.cat([*pooled, last((x @ fields.mT).flatten(1))], dim=1)


def compress(weight: Tensor, maps: Tensor, x0: Tensor) -> Tensor:
    return weight @ (maps.unsqueeze(1) * x0).flatten(0, 1)
