"""Σ_{i<j} e_i ∘ e_j = ½[(Σe_i)² − Σe_i²]. Its sum is the second-order term of a factorisation machine."""

import math

from torch import Tensor

from autoctr.config import Config
from autoctr.model.operations.base import Operation

NORMALISED_WEIGHT = 0.85  # fields of unit variance then start with a sum of about 0.6 logits


class BiInteraction(Operation):
    def __init__(self, settings: Config, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.d_out = d
        self.scale = 0.5 / n_fields  # keeps the output's size independent of F

    def initial_weight(self, has_normalised_fields: bool) -> float:
        """A factorisation machine adds its outputs up. With weights of random signs it takes many epochs to start."""
        return NORMALISED_WEIGHT / math.sqrt(self.d_out) if has_normalised_fields else 0.5 / self.scale

    def forward(self, fields: Tensor) -> Tensor:
        return (fields.sum(1).square() - fields.square().sum(1)) * self.scale
