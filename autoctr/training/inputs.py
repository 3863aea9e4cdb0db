"""From a matrix of channels to what the network reads. It is a module, so that an ONNX graph includes it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from autoctr.data.encode.fields import Field, first_rows


def layout(fields: Sequence[Field]) -> dict[str, int]:
    """The channels that these fields read, and how many matrix columns each takes."""
    return {channel: field.width for field in fields for channel in field.channels}


class Inputs(nn.Module):
    """codes [B, columns] → table rows [B, slots] and numbers [B, pairs of numbers, 2]"""

    slots: Tensor
    sources: Tensor
    affine: Tensor

    def __init__(self, fields: Sequence[Field], columns: dict[str, int]) -> None:
        super().__init__()
        starts = {name: sum(list(columns.values())[:index]) for index, name in enumerate(columns)}
        slots = []
        for field, first_row in zip(fields, first_rows(fields)):
            start = starts[field.channel]
            slots += [(start + i, field.step, field.n_ids, field.overflow, first_row) for i in range(field.width)]
        numbers = [number for field in fields for number in field.numbers]
        buffers = {
            "slots": torch.tensor(slots, dtype=torch.int32).T.contiguous(),
            "sources": torch.tensor([starts[number.channel] for number in numbers], dtype=torch.int64),
            "affine": torch.tensor([[n.scale for n in numbers], [n.shift for n in numbers]], dtype=torch.float32),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        columns, step, n_ids, overflow, first_row = (row.unsqueeze(1) for row in self.slots)
        codes = codes.T  # whole columns are quicker to pick
        raw = codes.index_select(0, columns[:, 0])
        ids = (raw / step).ceil().int()  # exact, as ids stay below 2^24
        ids = (torch.where(ids < n_ids, ids, overflow) + first_row) * (raw >= 0)
        if not len(self.sources):
            return ids.T.contiguous(), codes.T[:, :0, None].float()
        numbers = codes.index_select(0, self.sources).T.contiguous() * self.affine[0] + self.affine[1]
        return ids.T.contiguous(), numbers.unflatten(1, (-1, 2))
