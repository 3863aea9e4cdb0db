"""What a design will cost, found without training it. It works for any operation, as it watches one forward pass."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.fields import count_rows, make_fields
from autoctr.model.network import Network
from autoctr.serving.design import Design
from autoctr.serving.scorer import with_token_table
from autoctr.training.optimiser import SWEPT_ROWS_PER_LOOKUP, sweeps_table

# Seconds of one CPU core in a training step. Only their ratios matter.
PER_MULTIPLICATION = 7e-11  # in a matmul
PER_NUMBER = 1.2e-9  # that an operator makes
PER_CALL = 1.5e-5  # of an operator
PER_WEIGHT = 2e-9  # that the optimiser updates
BYTES_PER_PARAMETER = 24  # in training: the weight, its gradient, two moments, its average and the best average
TRAINING_BYTES_PER_NUMBER = 8  # it and its gradient
SCORING_BYTES_PER_NUMBER = 4
PRODUCTS = {"linear": 0, "matmul": 0, "__matmul__": 0, "bmm": 0, "mm": 0, "baddbmm": 1, "addmm": 1}  # the left factor


@dataclass(frozen=True)
class Cost:
    n_parameters: int
    multiplications: float  # in the matmuls of one row's forward pass
    seconds_per_row: float  # of training; an estimate that is the same on every machine
    numbers: float  # that one row's forward pass makes
    batch_size: int

    def memory_bytes(self, scoring_rows: int = 0) -> float:
        """Of training. A CUDA graph holds on to a step's memory, so on a GPU that of scoring comes on top."""
        bytes_per_number = TRAINING_BYTES_PER_NUMBER * self.batch_size + SCORING_BYTES_PER_NUMBER * scoring_rows
        return BYTES_PER_PARAMETER * self.n_parameters + bytes_per_number * self.numbers


def count_parameters(design: Design, catalog: Catalog) -> int:
    with torch.device("meta"):
        network = Network(design.architecture, make_fields(catalog, design.encoding))
    return sum(parameter.numel() for parameter in network.parameters())


class Probe:
    """The design's network with a token table."""

    def __init__(self, design: Design, catalog: Catalog) -> None:
        self._design = design
        self._fields = make_fields(catalog, design.encoding)
        self._network = with_token_table(design.architecture, self._fields).eval()

    def cost(self, n_rows: int) -> Cost:
        with torch.no_grad(), _Meter() as one:
            self._network(*self._inputs(1))
        with torch.no_grad(), _Meter() as two:
            self._network(*self._inputs(2))
        multiplications = two.multiplications - one.multiplications
        numbers = two.numbers - one.numbers

        batch_size = self._design.recipe.rows_per_batch(n_rows)
        token_table = self._network.embedding.table
        d_table = token_table.shape[1]
        n_table_rows = count_rows(self._fields)
        n_dense = sum(parameter.numel() for parameter in self._network.parameters()) - token_table.numel()
        n_lookups = batch_size * sum(field.width for field in self._fields)
        n_swept_rows = n_table_rows if sweeps_table(n_table_rows, n_lookups) else SWEPT_ROWS_PER_LOOKUP * n_lookups

        seconds_per_step = PER_CALL * one.calls + PER_WEIGHT * (n_dense + d_table * n_swept_rows)
        seconds_per_row = PER_MULTIPLICATION * multiplications + PER_NUMBER * numbers + seconds_per_step / batch_size
        return Cost(n_dense + d_table * n_table_rows, multiplications, seconds_per_row, numbers, batch_size)

    def _inputs(self, n_rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        embedding = self._network.embedding
        ids = torch.ones(n_rows, sum(embedding.n_slots), dtype=torch.int32)
        return ids, torch.zeros(n_rows, embedding.n_pairs, 2)


class _Meter(TorchFunctionMode):
    """torch's FlopCounterMode takes 1.6 s to start and is over ten times as slow, and each proposal needs several."""

    calls = multiplications = numbers = 0

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = function(*args, **kwargs or {})
        if not isinstance(result, torch.Tensor):
            return result
        self.calls += 1
        if function.__name__ in PRODUCTS:
            left_factor = args[PRODUCTS[function.__name__]]
            self.multiplications += result.numel() * left_factor.shape[-1]
            self.numbers += result.numel()
        elif not _is_view(result, args):
            self.numbers += result.numel()
        return result


def _is_view(result: torch.Tensor, args: tuple) -> bool:
    return bool(args) and isinstance(args[0], torch.Tensor) and result is not args[0] and result._base is not None
