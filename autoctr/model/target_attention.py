"""DIN's attention over a list of earlier items, with the candidate as its query.

With q the candidate's row, k_i the items' rows, and q̂ and k̂_i those scaled to a root mean square of 1:
a_i = MLP([q̂, k̂_i, q̂ ∘ k̂_i]), and the list's field gains Σ_i a_i (k_i + b). DIN's q − k adds nothing to a linear layer.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config

EPSILON = 1e-6  # small beside the square of a new embedding. ONNX's optimiser would take 1e-8 for 0, and drop it.
SOLO_GAIN = 0.1  # of the usual start, for the query and the item by themselves
OFFSET_BOUND = 0.05


class TargetAttentionSettings(Config):
    width: int = Field(16, ge=1, le=1024)


class TargetAttention(nn.Module):
    def __init__(self, settings: TargetAttentionSettings, d: int) -> None:
        super().__init__()
        self.from_query = nn.Linear(d, settings.width)
        self.from_item = nn.Linear(d, settings.width, bias=False)
        self.from_product = nn.Linear(d, settings.width, bias=False)
        self.output = nn.Linear(settings.width, 1)
        # It starts as a weight that rises with the cosine of the two. From a random start it may never find that.
        self.from_query.weight.data *= SOLO_GAIN
        self.from_item.weight.data *= SOLO_GAIN
        nn.init.uniform_(self.from_product.weight, 1 / d, 3 / d)
        nn.init.uniform_(self.from_query.bias, -2, 0)  # each unit's threshold, on about twice the cosine
        nn.init.constant_(self.output.weight, 1 / settings.width)
        nn.init.zeros_(self.output.bias)
        # The weights are not normalised, and through this offset their sum says how well the list matches at all.
        self.offset = nn.Parameter(torch.empty(d).uniform_(-OFFSET_BOUND, OFFSET_BOUND))

    def forward(self, query: Tensor, items: Tensor, is_item: Tensor) -> Tensor:
        """[B, 1, d], [B, L, d] and [B, L] → [B, 1, d]"""
        q = _scaled(query)
        k = _scaled(items)
        hidden = self.from_query(q) + self.from_item(k) + self.from_product(q * k)
        weights = self.output(hidden.relu()) * is_item.unsqueeze(2)
        return (weights * (items + self.offset)).sum(1, keepdim=True)


def _scaled(rows: Tensor) -> Tensor:
    return rows * (rows.square().mean(2, keepdim=True) + EPSILON).rsqrt()
