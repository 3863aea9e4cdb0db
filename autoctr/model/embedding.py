"""One table for all fields. A field's vector is its row (pooled, for a list) plus a small network of its numbers."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from autoctr.model.layers import FieldLinear, join

D_NUMBERS = 2
D_HIDDEN = 16
INITIAL_BOUND = 0.01


class FieldShape(Protocol):
    """Fields come in this order: plain ones, those with numbers, lists."""

    @property
    def n_ids(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def numbers(self) -> object | None: ...


class Embedding(nn.Module):
    """ids [B, slots] index the table, whose row 0 is padding. numbers is [B, fields with numbers, 2]."""

    def __init__(self, fields: Sequence[FieldShape], d: int, pooling: str) -> None:
        super().__init__()
        n_numeric = sum(field.numbers is not None for field in fields)
        lists = [field.width for field in fields if field.width > 1]
        self.n_slots = [len(fields) - n_numeric - len(lists), n_numeric, *lists]
        self.averages = pooling == "mean"
        n_rows = 1 + sum(field.n_ids for field in fields)
        self.table = nn.Parameter(torch.empty(n_rows, d).uniform_(-INITIAL_BOUND, INITIAL_BOUND))
        self.from_numbers = None
        if n_numeric:
            hidden = FieldLinear(n_numeric, D_NUMBERS, D_HIDDEN)
            nn.init.uniform_(hidden.bias, -1, 1)  # spreads the kinks over the numbers' range
            self.from_numbers = nn.Sequential(hidden, nn.ReLU(inplace=True), FieldLinear(n_numeric, D_HIDDEN, d, 0.2))

    def look_up(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.table)

    def forward(self, rows: Tensor, ids: Tensor, numbers: Tensor) -> Tensor:
        """The looked-up rows [B, slots, d] → fields [B, F, d]."""
        if self.n_slots[0] == rows.shape[1]:
            return rows
        plain, numeric, *lists = rows.split(self.n_slots, dim=1)
        fields = [plain] if self.n_slots[0] else []
        if self.from_numbers is not None:
            fields.append(numeric + self.from_numbers(numbers.transpose(0, 1)).transpose(0, 1))
        for items, item_ids in zip(lists, ids.split(self.n_slots, dim=1)[2:]):
            shares = (item_ids > 0).to(rows.dtype)
            shares = shares / shares.sum(1, keepdim=True) if self.averages else shares
            fields.append((shares.unsqueeze(2) * items).sum(1, keepdim=True))
        return join(fields)
