"""Logistic regression: one weight for each value, summed."""

from torch import Tensor

from autoctr.model.operations.base import Operation


class LR(Operation):
    d_own_table = 1
    d_out = 1

    def initial_weight(self, has_normalised_fields: bool) -> float:
        """Normalised fields go with a much stronger L2, which these weights share but can't undo by scaling."""
        return 4 if has_normalised_fields else 1

    def forward(self, weights: Tensor) -> Tensor:
        return weights.sum(1)
