"""The validation rows on which designs are compared."""

import torch

from autoctr.data.dataset import Dataset
from autoctr.metrics import Evaluator

MAX_COMPARED_ROWS = 200_000  # the first ones, which are shuffled. More would slow every check, and hardly rank better.


def compared_rows(dataset: Dataset) -> range:
    return dataset.rows("valid")[:MAX_COMPARED_ROWS]


def compared_evaluator(dataset: Dataset, device: torch.device | None = None) -> Evaluator:
    return Evaluator.of(dataset.arrays, compared_rows(dataset), device)
