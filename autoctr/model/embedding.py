"""One table for all fields. A field's vector is its row (pooled, for a list) plus a small network of its numbers."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from autoctr.model.layers import FieldLinear, join
from autoctr.model.target_attention import TargetAttention, TargetAttentionSettings

D_NUMBERS = 2  # of a numeric field: a value and its rank, or a count and a click rate
D_HIDDEN = 16  # enough to bend two numbers, and cheap beside the DNN
D_HISTORY_HIDDEN = 32  # a history has six times as many numbers
INITIAL_BOUND = 0.01  # a rare id gets few updates, and should start by saying nearly nothing
OUTPUT_GAIN = 0.2  # so that the numbers don't drown the ids at the start


class FieldShape(Protocol):
    """Fields come in this order: plain ones, those with two numbers, histories (which have more), lists."""

    @property
    def n_rows(self) -> int: ...
    @property
    def width(self) -> int: ...
    @property
    def numbers(self) -> Sequence[object]: ...
    @property
    def candidate(self) -> int | None: ...


class Embedding(nn.Module):
    """ids [B, slots] index the table, whose row 0 is padding. numbers is [B, all the fields' pairs of numbers, 2]."""

    def __init__(
        self, fields: Sequence[FieldShape], d: int, pooling: str, attention: TargetAttentionSettings | None = None
    ) -> None:
        super().__init__()
        n_numeric = sum(len(field.numbers) == D_NUMBERS for field in fields)
        histories = [field for field in fields if len(field.numbers) > D_NUMBERS]
        lists = [field for field in fields if field.width > 1]
        n_plain = len(fields) - n_numeric - len(histories) - len(lists)
        self.n_plain = n_plain
        self.n_numeric = n_numeric
        self.n_histories = len(histories)
        self.n_slots = [n_plain, n_numeric, len(histories), *(field.width for field in lists)]
        self.n_pairs = sum(len(field.numbers) for field in fields) // D_NUMBERS
        self.averages = pooling == "mean"
        n_rows = 1 + sum(field.n_rows for field in fields)
        self.table = nn.Parameter(torch.empty(n_rows, d).uniform_(-INITIAL_BOUND, INITIAL_BOUND))
        self.from_numbers = _from_numbers(n_numeric, D_NUMBERS, D_HIDDEN, d) if n_numeric else None
        self.from_histories = None
        if histories:
            self.from_histories = _from_numbers(len(histories), len(histories[0].numbers), D_HISTORY_HIDDEN, d)
        self.candidates = [field.candidate if attention else None for field in lists]
        self.attentions: Any = nn.ModuleDict()
        for index, candidate in enumerate(self.candidates):
            if attention and candidate is not None:
                self.attentions[str(index)] = TargetAttention(attention, d)

    def look_up(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.table)

    def forward(self, rows: Tensor, ids: Tensor, numbers: Tensor) -> Tensor:
        """The looked-up rows [B, slots, d] → fields [B, F, d]."""
        if self.n_plain == rows.shape[1]:
            return rows
        plain, numeric, histories, *lists = rows.split(self.n_slots, dim=1)
        _, _, _, *ids_of_lists = ids.split(self.n_slots, dim=1)
        fields = [plain] if self.n_plain else []
        if self.from_numbers is not None:
            fields.append(numeric + _by_field(self.from_numbers, numbers[:, : self.n_numeric]))
        if self.from_histories is not None:
            own_numbers = numbers[:, self.n_numeric :].flatten(1).unflatten(1, (self.n_histories, -1))
            fields.append(histories + _by_field(self.from_histories, own_numbers))
        for index, (items, item_ids) in enumerate(zip(lists, ids_of_lists)):
            is_item = (item_ids > 0).to(rows.dtype)
            shares = is_item / is_item.sum(1, keepdim=True) if self.averages else is_item
            pooled = shares.unsqueeze(1) @ items
            if (slot := self.candidates[index]) is not None:
                query = plain.narrow(1, slot, 1) if slot < self.n_plain else numeric.narrow(1, slot - self.n_plain, 1)
                pooled = pooled + self.attentions[str(index)](query, items, is_item)
            fields.append(pooled)
        return join(fields)


def _by_field(layers: nn.Module, numbers: Tensor) -> Tensor:
    """[B, F, d_in] → [B, F, d], through layers that take the fields first."""
    return layers(numbers.transpose(0, 1)).transpose(0, 1)


def _from_numbers(n_fields: int, d_in: int, d_hidden: int, d: int) -> nn.Module:
    hidden = FieldLinear(n_fields, d_in, d_hidden)
    nn.init.uniform_(hidden.bias, -1, 1)  # spreads the kinks over the numbers' range
    return nn.Sequential(hidden, nn.ReLU(inplace=True), FieldLinear(n_fields, d_hidden, d, OUTPUT_GAIN))
