"""A network's parameters in one buffer, so that one kernel can update them all."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

ALIGNMENT = 4  # floats. A GPU's quickest kernels read 16 bytes at a time, from addresses that 16 divides.


class FlatParameters:
    """Moves the parameters into `values`. Zeros pad each one, so that the next starts aligned."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        sizes = [parameter.numel() for parameter in parameters]
        zeros = parameters[0].new_zeros(ALIGNMENT)
        self._paddings = [zeros[: -size % ALIGNMENT] for size in sizes]
        self.values = self.join([parameter.detach() for parameter in parameters])
        padded = self.values.split([size + len(padding) for size, padding in zip(sizes, self._paddings)])
        for parameter, piece in zip(parameters, padded):
            parameter.data = piece[: parameter.numel()].view_as(parameter)
        self._parameters = parameters

    @property
    def is_used(self) -> Tensor:
        """False for the padding."""
        return self.join([torch.ones_like(parameter) for parameter in self._parameters]).bool()

    def join(self, tensors: Sequence[Tensor], out: Tensor | None = None) -> Tensor:
        """One tensor for each parameter, laid out like `values`."""
        pieces = []
        for tensor, padding in zip(tensors, self._paddings, strict=True):
            pieces.append(tensor.reshape(-1))
            if len(padding):
                pieces.append(padding)
        return torch.cat(pieces, out=out)
