"""A logistic regression on the ids and the numbers' bins: the plain model that a search has to beat."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize, sparse, special
from torch import Tensor

from autoctr.data.dataset import Dataset, Role
from autoctr.data.encode.fields import Encoding, count_rows, make_fields
from autoctr.data.encode.regression import click_rate
from autoctr.metrics import Evaluator
from autoctr.training.feed import DeviceData, Feed

ENCODING = Encoding(min_count=1, numeric="binned")
MAX_CELLS = 10_000_000  # of the training rows, which keeps a fit to a few seconds
STRENGTHS = (100.0, 10.0, 1.0)  # λ in λ/2·‖w‖² beside the summed loss. Each fit starts from the one before.
N_ITERATIONS = 25  # of L-BFGS, for each fit


@dataclass(frozen=True)
class Linear:
    weights: Tensor  # for each table row. Row 0 is padding, and stays 0.
    bias: float
    n_rows: int  # that it was fitted on


class LinearFitter:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        fields = make_fields(dataset.catalog, ENCODING)
        self._feed = Feed(DeviceData(dataset, torch.device("cpu")), fields)
        self._n_table_rows = count_rows(fields)
        n_rows = MAX_CELLS // sum(field.width for field in fields)
        train = self._feed.read(dataset.rows("train")[:n_rows])  # they are stored shuffled
        self._labels = train.labels.numpy()
        self._row_weights = (train.weights / train.weights.mean()).numpy()

        # A column for each table row that these rows use, but for padding.
        ids = train.ids.numpy()
        is_used = np.zeros(self._n_table_rows, bool)
        is_used[ids] = True
        is_used[0] = False
        self._used = torch.from_numpy(np.flatnonzero(is_used))
        columns = (is_used.cumsum(dtype=np.int32) - 1)[ids[ids > 0]]
        row_starts = np.r_[0, np.count_nonzero(ids, axis=1).cumsum()].astype(np.int32)
        self._features = sparse.csr_array((np.ones(len(columns), np.float32), columns, row_starts))

    def best_strength(self) -> tuple[float, Linear]:
        """By the validation AUC."""
        evaluator = Evaluator.of(self._dataset.arrays, self._dataset.rows("valid"))
        fits: dict[float, Linear] = {}
        fit = None
        for strength in STRENGTHS:
            fits[strength] = fit = self.fit(strength, start=fit)
        best = max(fits, key=lambda strength: evaluator.auc(self.logits(fits[strength], "valid")))
        return best, fits[best]

    def fit(self, strength: float, start: Linear | None = None) -> Linear:
        """By L-BFGS, with each weight scaled by its curvature, as common and rare ids differ a millionfold in that."""
        rate = click_rate(self._labels, self._row_weights)
        curvatures = self._with_bias(self._row_weights) * rate * (1 - rate)
        curvatures[:-1] += strength
        scales = curvatures**-0.5

        def scaled_loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss(scaled * scales, strength)
            return loss, gradient * scales

        first = np.r_[np.zeros(len(self._used)), special.logit(rate)]
        if start:
            first = np.r_[start.weights[self._used].numpy(), start.bias]
        found = optimize.minimize(
            scaled_loss, first / scales, method="L-BFGS-B", jac=True, options={"maxiter": N_ITERATIONS}
        )
        parameters = torch.from_numpy(found.x * scales).float()
        weights = torch.zeros(self._n_table_rows).index_put_((self._used,), parameters[:-1])
        return Linear(weights, float(parameters[-1]), len(self._labels))

    def _loss(self, parameters: np.ndarray, strength: float) -> tuple[float, np.ndarray]:
        """And its gradient. The bias is the last parameter."""
        weights = parameters[:-1]
        bias = parameters[-1]
        logits = (self._features @ weights.astype(np.float32)).astype(float) + bias
        losses = np.logaddexp(0, logits) - self._labels * logits
        gradient = self._with_bias(self._row_weights * (special.expit(logits) - self._labels))
        gradient[:-1] += strength * weights
        return (self._row_weights * losses).sum() + strength / 2 * np.square(weights).sum(), gradient

    def _with_bias(self, by_row: np.ndarray) -> np.ndarray:
        """The sums over each feature's rows, and then over all rows."""
        return np.r_[by_row.astype(np.float32) @ self._features, by_row.sum()].astype(float)

    def logits(self, fit: Linear, role: Role) -> Tensor:
        blocks = self._feed.blocks(self._dataset.rows(role))
        return torch.cat([fit.weights[self._feed.read(block).ids].sum(1) + fit.bias for block in blocks])
