"""From a matrix of channels to what the network reads. It is a module, so that an ONNX graph includes it."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from autoctr.data.encode.channels import Channels
from autoctr.data.encode.fields import Field, first_rows

CELLS_PER_BLOCK = 1 << 24  # that are stacked at a time: 64 MB


def layout(fields: Sequence[Field]) -> dict[str, int]:
    """The channels that these fields read, and how many matrix columns each takes."""
    return {channel: field.width for field in fields for channel in field.channels}


def stack(arrays: Channels, columns: dict[str, int], rows: slice) -> Tensor:
    """Channels side by side, [rows, columns], with each column contiguous."""
    flat = [arrays[name][rows] if width == 1 else arrays[name][rows].T.ravel() for name, width in columns.items()]
    joined = np.concatenate(flat, axis=None, dtype=np.int32)
    return torch.from_numpy(joined.reshape(sum(columns.values()), -1).T)


class Inputs(nn.Module):
    """codes [B, columns] → table rows [B, slots] and numbers [B, pairs of numbers, 2]

    Given the fields of several networks, it puts theirs side by side.
    """

    slot_columns: Tensor
    steps: Tensor
    n_ids: Tensor
    overflows: Tensor
    first_rows: Tensor
    number_columns: Tensor
    scales: Tensor
    shifts: Tensor

    def __init__(self, columns: dict[str, int], *fields_of_each: Sequence[Field]) -> None:
        super().__init__()
        starts = dict(zip(columns, accumulate(columns.values(), initial=0)))
        slots = [
            (starts[field.channel] + place, field.step, field.n_ids, field.overflow, first_row)
            for fields in fields_of_each
            for field, first_row in zip(fields, first_rows(fields))
            for place in range(field.width)
        ]
        numbers = [number for fields in fields_of_each for field in fields for number in field.numbers]
        slot_columns, steps, n_ids, overflows, own_first_rows = torch.tensor(slots, dtype=torch.int32).T.contiguous()
        buffers = {
            "slot_columns": slot_columns,
            "steps": steps[:, None].float(),
            "n_ids": n_ids[:, None],
            "overflows": overflows[:, None],
            "first_rows": own_first_rows[:, None],
            "number_columns": torch.tensor([starts[number.channel] for number in numbers], dtype=torch.int64),
            "scales": torch.tensor([number.scale for number in numbers], dtype=torch.float32),
            "shifts": torch.tensor([number.shift for number in numbers], dtype=torch.float32),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.clone(), persistent=False)
        self._has_numbers = bool(numbers)

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        by_column = codes.T  # whole columns are quicker to pick
        raw = by_column.index_select(0, self.slot_columns)
        ids = (raw / self.steps).ceil_().int()  # exact, as ids stay below 2^24
        ids = torch.where(ids < self.n_ids, ids, self.overflows) + self.first_rows
        ids = ids * (raw >= 0)  # a list's padding reads row 0. On a CPU this is quicker than `where`.
        if not self._has_numbers:
            return ids.T.contiguous(), codes[:, :0, None].float()
        numbers = by_column.index_select(0, self.number_columns).T.contiguous() * self.scales + self.shifts
        return ids.T.contiguous(), numbers.unflatten(1, (-1, 2))
