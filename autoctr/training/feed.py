"""Rows of a data set as tensors on the device, a block at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from autoctr.data.dataset import Dataset
from autoctr.data.encode.categorical import counts_in
from autoctr.data.encode.channels import FIRST_ID, UNSEEN
from autoctr.data.encode.fields import Field
from autoctr.serving.inputs import CELLS_PER_BLOCK, Inputs, layout, stack

BLOCK_BYTES = 40 * CELLS_PER_BLOCK  # the codes, the ids, their shuffled copy, the dropout's draws and temporaries
RESIDENT_SHARE = 0.5  # of a trial's GPU memory may hold the data


class Batch(NamedTuple):
    ids: Tensor
    numbers: Tensor
    labels: Tensor
    weights: Tensor


class DeviceData:
    """A data set as one device sees it. On a GPU it stays there from trial to trial, if it fits in `room` bytes."""

    def __init__(self, dataset: Dataset, device: torch.device, room: float | None = None) -> None:
        self.dataset = dataset
        self.device = device
        train = slice(dataset.sizes["train"])
        weights = dataset.arrays["weight"][train].astype(float) if "weight" in dataset.arrays else None
        self.click_rate = float(np.average(dataset.arrays["label"][train], weights=weights))
        self.mean_weight = 1.0 if weights is None else float(weights.mean())
        self._resident: dict[str, Tensor] = {}
        if device.type == "cuda":
            room = RESIDENT_SHARE * torch.cuda.mem_get_info()[0] if room is None else room
            if dataset.n_bytes <= room:
                self._resident = {name: torch.tensor(array, device=device) for name, array in dataset.arrays.items()}

    @property
    def resident_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._resident.values())

    def codes(self, columns: dict[str, int], rows: range) -> Tensor:
        picked = slice(rows.start, rows.stop)
        if self._resident:
            return torch.cat([self._resident[name][picked].view(len(rows), -1).T.int() for name in columns]).T
        return self._to_device(stack(self.dataset.arrays, columns, picked).T).T

    def outcome(self, name: str, rows: range) -> Tensor:
        return self._to_device(torch.tensor(self.dataset.arrays[name][rows.start : rows.stop]))

    def _to_device(self, tensor: Tensor) -> Tensor:
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor


class Feed:
    """The rows as one set of fields."""

    def __init__(self, data: DeviceData, fields: Sequence[Field]) -> None:
        self.data = data
        self.fields = fields
        self._columns = layout(fields)
        self._inputs = Inputs(self._columns, fields).to(data.device)
        self._block_rows = max(CELLS_PER_BLOCK // sum(self._columns.values()), 1)

    def blocks(self, rows: range) -> list[range]:
        """Each is small enough to `read` at once."""
        return [rows[start : start + self._block_rows] for start in range(0, len(rows), self._block_rows)]

    def read(self, rows: range) -> Batch:
        ids, numbers = self._inputs(self.data.codes(self._columns, rows))
        labels = self.data.outcome("label", rows).float()
        has_weights = "weight" in self.data.dataset.arrays
        weights = self.data.outcome("weight", rows) if has_weights else torch.ones_like(labels)
        return Batch(ids, numbers, labels, weights)

    def batches(self, size: int, value_dropout: float, seed: int, start: int = 0) -> Iterator[Batch]:
        """Full batches without end. Batch number `start` is the same however it was reached.

        The rows are stored shuffled, so it is enough to shuffle the blocks and the rows within each.
        """
        train = self.data.dataset.rows("train")
        span = max(self._block_rows // size, 1) * size
        blocks = [train[first : first + span] for first in range(0, len(train) - size + 1, span)]
        read = lru_cache(maxsize=1)(self.read)  # a data set of one block is read only once
        chances = self._dropout_chances(value_dropout).to(self.data.device) if value_dropout else None
        first_epoch, n_skipped = divmod(start, len(train) // size)
        for epoch in count(first_epoch):
            rng = np.random.default_rng([seed, epoch])
            for index, block_seed in zip(rng.permutation(len(blocks)), rng.integers(2**62, size=len(blocks))):
                n_batches = len(blocks[index]) // size
                if n_skipped < n_batches:
                    rows = self._shuffled(read(blocks[index]), n_batches * size, chances, int(block_seed))
                    yield from map(Batch, *(tensor.split(size)[n_skipped:] for tensor in rows))
                n_skipped = max(n_skipped - n_batches, 0)

    def _shuffled(self, block: Batch, n_rows: int, dropout_chances: Tensor | None, seed: int) -> Batch:
        """So many of the block's rows, with some of their values dropped."""
        device = self.data.device
        generator = torch.Generator(device).manual_seed(seed)
        order = torch.randperm(len(block.ids), generator=generator, device=device)[:n_rows]
        ids, numbers, labels, weights = (tensor.index_select(0, order) for tensor in block)
        if dropout_chances is not None:
            draws = torch.rand(ids.shape, generator=generator, device=device)
            is_dropped = draws < dropout_chances.index_select(0, ids.view(-1)).view_as(ids)
            ids = torch.where(is_dropped, self._inputs.first_rows[:, 0] + UNSEEN, ids)
        return Batch(ids, numbers, labels, weights / self.data.mean_weight)

    def _dropout_chances(self, strength: float) -> Tensor:
        """For each table row. Rare values stand in for unseen ones, which is how the unseen row gets trained."""
        chances = [np.zeros(1, np.float32)]
        for field in self.fields:
            counts = counts_in(field.count_runs)[: max(field.n_rows - FIRST_ID, 0)]
            own = np.maximum(strength / (strength + counts), field.turnover).astype(np.float32)
            chances += [np.zeros(field.n_rows - len(own), np.float32), own]
        return torch.from_numpy(np.concatenate(chances))
