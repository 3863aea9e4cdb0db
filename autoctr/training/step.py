"""One training step: forward, loss, backward, clipping, update."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from autoctr import devices
from autoctr.model.network import Network
from autoctr.serving.design import Recipe
from autoctr.training import optimiser
from autoctr.training.feed import Batch
from autoctr.training.flat import FlatParameters


def dense_parameters(network: Network) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter is not network.embedding.table]


class Step:
    def __init__(self, network: Network, recipe: Recipe, n_rows: int) -> None:
        self.network = network
        self.recipe = recipe
        table = network.embedding.table.detach()
        # NON's auxiliary losses: a linear head on every hidden layer, in training only.
        widths = network.hidden_widths if recipe.auxiliary_weight else []
        self.heads: Any = nn.ModuleList(nn.Linear(width, 1) for width in widths).to(table.device)
        self.parameters = [*dense_parameters(network), *self.heads.parameters()]
        self.flat = FlatParameters(self.parameters)
        self.dense = optimiser.Adam(self.flat.values, recipe.learning_rate, recipe.dense_l2 / n_rows)
        n_lookups = recipe.rows_per_batch(n_rows) * sum(network.embedding.n_slots)
        self.table = optimiser.for_table(table, n_lookups, recipe.learning_rate, recipe.embedding_l2 / n_rows)
        self._precision = devices.mixed_precision(table.device)

    @property
    def state(self) -> list[Tensor]:
        """All that a step changes and the next one reads."""
        return [self.dense.weights, self.table.weights, *self.dense.state, *self.table.state]

    def start_at(self, click_rate: float) -> None:
        """Adam would take thousands of steps to move a bias to the logit of a rare click."""
        for head in (self.network.head, *self.heads):
            nn.init.constant_(head.bias, math.log(click_rate / (1 - click_rate)))

    def __call__(self, batch: Batch) -> None:
        rows = self.table.gather(batch.ids).requires_grad_()
        with self._precision:
            loss = self.loss(rows, batch)
        of_rows, *of_dense = torch.autograd.grad(loss, [rows, *self.parameters], materialize_grads=True)
        gradient = self.flat.join(of_dense, out=self.dense.gradient)
        of_rows = of_rows.contiguous()
        norm = (gradient @ gradient + of_rows.view(-1) @ of_rows.view(-1)).sqrt()
        scale = (self.recipe.clip_norm / norm).clamp_(max=1)
        gradient.mul_(scale)
        self.dense.step()
        self.table.scatter(of_rows.mul_(scale))

    def loss(self, rows: Tensor, batch: Batch) -> Tensor:
        logits, hidden = self.network.from_rows(rows, batch.ids, batch.numbers)
        loss = _log_loss(logits, batch)
        if self.heads:
            guesses = torch.stack([h @ head.weight[0] + head.bias for head, h in zip(self.heads, hidden)])
            loss = loss + self.recipe.auxiliary_weight * len(guesses) * _log_loss(guesses, batch)
        return loss


def _log_loss(logits: Tensor, batch: Batch) -> Tensor:
    labels = batch.labels.expand_as(logits)
    return nn.functional.binary_cross_entropy_with_logits(logits.to(labels.dtype), labels, batch.weights)
