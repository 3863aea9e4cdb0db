"""NON's field-wise network and its gate."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.layers import FieldLinear


class FieldwiseSettings(Config):
    depth: int = Field(1, ge=1, le=8)  # hidden layers
    width: int = Field(16, ge=1, le=1024)
    gate: Literal["concat", "product", "sum", "learned"] = "sum"


class Fieldwise(nn.Module):
    """h_i = MLP_i(e_i), joined with e_i by the gate: [B, F, D] → [B, F, d_out]."""

    def __init__(self, settings: FieldwiseSettings, n_fields: int, d: int) -> None:
        super().__init__()
        self.gate = settings.gate
        self.d_out = 2 * d if self.gate == "concat" else d
        self.mlp = nn.Sequential()
        for d_in in [d] + [settings.width] * (settings.depth - 1):
            self.mlp.extend([FieldLinear(n_fields, d_in, settings.width), nn.ReLU(inplace=True)])
        self.mlp.append(last := FieldLinear(n_fields, settings.width, d))
        if self.gate == "product":
            nn.init.ones_(last.bias)  # starts by letting e through
        if self.gate == "learned":
            self.chooser = FieldLinear(n_fields, 2 * d, d)

    def forward(self, fields: Tensor) -> Tensor:
        e = fields.transpose(0, 1)
        h = self.mlp(e)
        if self.gate == "concat":
            return torch.cat([h.transpose(0, 1), fields], dim=2)
        if self.gate == "learned":  # g·h + (1 − g)·e, with g = σ(W_i[h; e])
            g = self.chooser(torch.cat([h, e], dim=2)).sigmoid()
            return torch.addcmul(fields, g.transpose(0, 1), h.transpose(0, 1) - fields)
        return fields * h.transpose(0, 1) if self.gate == "product" else fields + h.transpose(0, 1)
