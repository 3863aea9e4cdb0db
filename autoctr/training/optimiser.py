"""Adam on one flat buffer, and a touched-rows rule for tables too large to sweep on every step.

Nothing here waits for the device or changes shape on a GPU, so a step can be captured in a CUDA graph.
"""

import math
from typing import Any

import torch
from torch import Tensor

from autoctr import devices

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam's usual ones
MIN_LOG_SHRINK = -30  # a row that shrinks so much is as good as zero, and less would make denormal numbers
# Sweeping a table is as quick as picking out its rows, up to this size or so many rows for each look-up.
MAX_SWEPT_ROWS = 50_000
SWEPT_ROWS_PER_LOOKUP = 2


class Adam:
    """torch.optim.Adam's fused kernel, without the second of imports and the overhead on each step. L2 is coupled."""

    def __init__(self, weights: Tensor, learning_rate: float, l2: float) -> None:
        self.weights = weights
        self._settings: dict[str, Any] = {"lr": learning_rate, "weight_decay": l2, "eps": EPSILON}
        self.gradient = torch.zeros_like(weights)
        self.mean = torch.zeros_like(weights)
        self.square = torch.zeros_like(weights)
        self._count = weights.new_zeros((), dtype=torch.float32)  # as the GPU kernel reads it, whatever the weights are
        self.state = [self.mean, self.square, self._count]

    def step(self) -> None:
        self._count += 1
        tensors: Any = [self.weights], [self.gradient], [self.mean], [self.square], [], [self._count]
        torch._fused_adam_(*tensors, beta1=BETA1, beta2=BETA2, amsgrad=False, maximize=False, **self._settings)


class WholeTable(Adam):
    def gather(self, ids: Tensor) -> Tensor:
        self._ids = ids.flatten().long()
        return self.weights.index_select(0, self._ids).view(*ids.shape, -1)

    def scatter(self, gradient: Tensor) -> None:
        _add_rows(self.gradient.zero_(), self._ids, gradient)
        self.step()

    def catch_up(self) -> None:
        """Every row is always up to date."""


class TouchedRows:
    """Adam without momentum and with one second moment for each row, applied only to the rows in the batch.

    Between a row's visits Adam would only shrink it by its L2 term, so that is made up for when it is next read.
    """

    def __init__(self, weights: Tensor, learning_rate: float, l2: float) -> None:
        self.weights = weights
        self._learning_rate = learning_rate
        self._l2 = l2
        self._square = weights.new_zeros(len(weights))
        self._visited = torch.zeros(len(weights), dtype=torch.int32, device=weights.device)
        self._count = self._visited.new_zeros(())
        self._keeps_repeats = devices.replays_steps(weights.device)  # they all write the same values
        self._claims = torch.empty_like(self._visited)
        self.state = [self._square, self._visited, self._count]

    def gather(self, ids: Tensor) -> Tensor:
        # Of the slots that read a row, one claims it: distinct rows without a sort.
        rows = ids.flatten().long()
        slots = torch.arange(len(rows), dtype=torch.int32, device=ids.device)
        self._owners = self._claims.scatter_(0, rows, slots).index_select(0, rows)
        if not self._keeps_repeats:
            claimed = self._owners == slots
            rows = rows[claimed]
            self._owners = (claimed.cumsum(0) - 1).index_select(0, self._owners)
        self._rows = rows
        self._current = self._caught_up(*(t.index_select(0, rows) for t in (self.weights, self._square, self._visited)))
        return self._current[0].index_select(0, self._owners).view(*ids.shape, -1)

    def scatter(self, gradient: Tensor) -> None:
        weights, square = self._current
        total = _add_rows(torch.zeros_like(weights), self._owners.long(), gradient)
        if self._keeps_repeats:
            total = total.index_select(0, self._owners)
        total.add_(weights, alpha=self._l2)
        self._count += 1
        square.lerp_(total.square().mean(1), 1 - BETA2)
        weights.addcdiv_(total, self._deviation(square).unsqueeze(1), value=-self._learning_rate)
        self.weights.scatter_(0, self._rows.unsqueeze(1).expand_as(weights), weights)
        self._square.scatter_(0, self._rows, square)
        self._visited.scatter_(0, self._rows, self._count.expand(len(square)))

    def catch_up(self) -> None:
        self._caught_up(self.weights, self._square, self._visited)
        self._visited.copy_(self._count)

    def _caught_up(self, weights: Tensor, square: Tensor, visited: Tensor) -> tuple[Tensor, Tensor]:
        n_missed = (self._count - visited).float()
        if self._l2:
            log_shrink = n_missed * (-self._learning_rate * self._l2) / self._deviation(square)
            weights.mul_(log_shrink.clamp_(min=MIN_LOG_SHRINK).exp_().unsqueeze(1))
        square.mul_(n_missed.mul_(BETA2 - 1).exp_())
        return weights, square

    def _deviation(self, square: Tensor) -> Tensor:
        bias_correction = -(self._count.clamp(min=1) * math.log(BETA2)).expm1()  # 1 − β₂ᵗ
        return (square / bias_correction).sqrt_().add_(EPSILON)


def for_table(table: Tensor, n_lookups: int, learning_rate: float, l2: float) -> WholeTable | TouchedRows:
    rule = WholeTable if sweeps_table(len(table), n_lookups) else TouchedRows
    return rule(table, learning_rate, l2)


def sweeps_table(n_rows: int, n_lookups: int) -> bool:
    return n_rows <= max(SWEPT_ROWS_PER_LOOKUP * n_lookups, MAX_SWEPT_ROWS)


def _add_rows(total: Tensor, rows: Tensor, gradient: Tensor) -> Tensor:
    return total.index_add_(0, rows, gradient.flatten(0, 1))
