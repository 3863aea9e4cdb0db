"""Logistic regression: one weight for each value, summed."""

from torch import Tensor

from autoctr.model.operations.base import Operation


class LR(Operation):
    d_own_table = 1
    d_out = 1

    def initial_weight(self, has_normalised_fields: bool) -> float:
        return 1

    def forward(self, weights: Tensor) -> Tensor:
        return weights.sum(1)
