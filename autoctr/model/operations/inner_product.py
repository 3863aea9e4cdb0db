"""IPNN's ⟨e_i, e_j⟩ for all i < j."""

import torch
from torch import Tensor

from autoctr.config import Config
from autoctr.model.operations.base import Operation


class InnerProduct(Operation):
    feeds_dnn = True
    pairs: Tensor

    def __init__(self, settings: Config, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        # A lone field has only its product with itself.
        i, j = torch.triu_indices(n_fields, n_fields, offset=int(n_fields > 1), device="cpu")
        self.register_buffer("pairs", i * n_fields + j, persistent=False)
        self.d_out = len(self.pairs)

    def forward(self, fields: Tensor) -> Tensor:
        products = (fields @ fields.mT).flatten(1)
        return products.gather(1, self.pairs.expand(fields.shape[0], -1))
