"""Σ_{i<j} e_i ∘ e_j = ½[(Σe_i)² − Σe_i²]. Its sum is the second-order term of a factorisation machine."""

from torch import Tensor

from autoctr.config import Config
from autoctr.model.operations.base import Operation


class BiInteraction(Operation):
    def __init__(self, settings: Config, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.d_out = d
        self.scale = 0.5 / n_fields  # keeps the output's size independent of F

    def forward(self, fields: Tensor) -> Tensor:
        return (fields.sum(1).square() - fields.square().sum(1)) * self.scale
