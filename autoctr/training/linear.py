"""A logistic regression on the ids and the numbers' bins: the plain model that a search has to beat."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from autoctr.data.dataset import Dataset, Role
from autoctr.data.encode.fields import Encoding, make_fields
from autoctr.training.feed import Feed, Store
from autoctr.training.metrics import Judge

ENCODING = Encoding(min_count=1, numeric="binned")
MAX_CELLS = 10_000_000  # of the training rows, which keeps a fit to a few seconds
STRENGTHS = (100.0, 10.0, 1.0)  # λ in λ/2·‖w‖² beside the summed loss. Each fit starts from the one before.
N_ITERATIONS = 25


@dataclass(frozen=True)
class Linear:
    weights: Tensor  # for each table row. Row 0 is padding, and stays 0.
    bias: Tensor
    n_rows: int  # that it was fitted on


class LinearFitter:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        fields = make_fields(dataset.catalog, ENCODING)
        self._feed = Feed(Store(dataset, torch.device("cpu")), fields)
        self._n_table_rows = 1 + sum(field.n_rows for field in fields)
        n_rows = MAX_CELLS // sum(field.width for field in fields)
        self._train = self._feed.read(dataset.rows("train")[:n_rows])  # they are stored shuffled
        self._used, self._places = self._train.ids.unique(return_inverse=True)

    def best_strength(self) -> tuple[float, Linear]:
        """By the validation AUC."""
        judge = Judge.of(self._dataset.arrays, self._dataset.rows("valid"))
        fits: dict[float, Linear] = {}
        fit = None
        for strength in STRENGTHS:
            fits[strength] = fit = self.fit(strength, start=fit)
        return max(fits.items(), key=lambda item: judge.auc(self.logits(item[1], "valid")))

    def fit(self, strength: float, start: Linear | None = None) -> Linear:
        """By L-BFGS, with each weight scaled by its curvature, as common and rare ids differ a millionfold in that."""
        labels, row_weights = self._train.labels, self._train.weights / self._train.weights.mean()
        rate = (labels @ row_weights / row_weights.sum()).clamp(1e-6, 1 - 1e-6)
        counts = self._places.flatten().bincount(row_weights.repeat_interleave(self._places.shape[1])).float()
        scales = (counts * rate * (1 - rate) + strength).rsqrt() * (self._used > 0)
        bias_scale = (len(labels) * rate * (1 - rate)).rsqrt()
        scaled = torch.zeros_like(scales) if start is None else (start.weights[self._used] / scales).nan_to_num()
        scaled_bias = (rate.logit() if start is None else start.bias) / bias_scale
        parameters = [scaled.requires_grad_(), scaled_bias.requires_grad_()]
        optimiser = torch.optim.LBFGS(parameters, max_iter=N_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            weights = scaled * scales
            logits = weights.index_select(0, self._places.flatten()).view_as(self._places).sum(1)
            losses = nn.functional.binary_cross_entropy_with_logits(
                logits + scaled_bias * bias_scale, labels, row_weights, reduction="none"
            )
            total = losses.double().sum() + strength / 2 * weights.double().square().sum()
            total.backward()
            return total

        optimiser.step(loss)
        weights = torch.zeros(self._n_table_rows).index_put_((self._used,), (scaled * scales).detach())
        return Linear(weights, (scaled_bias * bias_scale).detach(), len(labels))

    def logits(self, fit: Linear, role: Role) -> Tensor:
        rows, size = self._dataset.rows(role), self._feed.block_rows
        blocks = (self._feed.read(rows[start : start + size]).ids for start in range(0, len(rows), size))
        return torch.cat([fit.weights[ids].sum(1) + fit.bias for ids in blocks])
