"""xDeepFM's compressed interaction network: X^k_h = Σ_ij W^k_hij (X^{k−1}_i ∘ X^0_j), each layer summed over D."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.layers import join
from autoctr.model.operations.base import Operation

PRODUCTS_AT_ONCE = 1024  # for each row
# A product of three small embeddings is tiny. From PyTorch's usual start, the DNN takes the embeddings over first.
WEIGHT_GAIN = 3
UNNORMALISED_WEIGHT = 0.3


class CINSettings(Config):
    depth: int = Field(2, ge=1, le=8)
    n_maps: int = Field(8, ge=1, le=512)


class CIN(Operation):
    Settings = CINSettings

    def __init__(self, settings: CINSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.d_out = settings.depth * settings.n_maps
        n_inputs = [n_fields] + [settings.n_maps] * (settings.depth - 1)
        layers = [nn.Linear(n_in * n_fields, settings.n_maps, bias=False) for n_in in n_inputs]
        for layer in layers:
            layer.weight.data *= WEIGHT_GAIN
        self.layers: Any = nn.ModuleList(layers)

    def initial_weight(self, has_normalised_fields: bool) -> float:
        """Products of normalised fields are large from the start, and would drown the logit in noise."""
        return 0.0 if has_normalised_fields else UNNORMALISED_WEIGHT

    def forward(self, fields: Tensor) -> Tensor:
        *inner, last = self.layers
        x, pooled = fields, []
        x0 = maps = fields.permute(1, 2, 0).contiguous() if inner else fields  # [F, D, B]
        for layer in inner:
            maps = _compress(layer.weight, maps, x0)
            x = maps.permute(2, 0, 1).contiguous()
            pooled.append(x.sum(2))
        # The last layer is only ever summed over D, so sum first: the same function for a D-th of the work.
        return torch.cat([*pooled, last((x @ fields.mT).flatten(1))], dim=1)


def _compress(weight: Tensor, maps: Tensor, x0: Tensor) -> Tensor:
    """A few of the D coordinates at a time, so that their outer products stay in the cache."""
    size = max(PRODUCTS_AT_ONCE // weight.shape[1], 1)
    products = ((a.unsqueeze(1) * b).flatten(0, 1) for a, b in zip(maps.split(size, 1), x0.split(size, 1)))
    return join([(weight @ part.flatten(1)).unflatten(1, part.shape[1:]) for part in products])
