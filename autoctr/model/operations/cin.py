"""xDeepFM's compressed interaction network: X^k_h = Σ_ij W^k_hij (X^{k−1}_i ∘ X^0_j), each layer summed over D."""

from collections.abc import Iterator
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.layers import cached_slices, join
from autoctr.model.operations.base import Operation

PRODUCTS_AT_ONCE = 1 << 19  # 2 MB, which stay in a CPU's cache
MIN_COLUMNS = 64  # fewer would slow the matmuls
# A product of three small embeddings is tiny. From PyTorch's usual start, the DNN takes the embeddings over first.
WEIGHT_GAIN = 3
UNNORMALISED_WEIGHT = 0.3


class CINSettings(Config):
    depth: int = Field(2, ge=1, le=8)
    n_maps: int = Field(8, ge=1, le=512)


class CIN(Operation):
    Settings = CINSettings

    def __init__(self, settings: CINSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.d_out = settings.depth * settings.n_maps
        n_inputs = [n_fields] + [settings.n_maps] * (settings.depth - 1)
        layers = [nn.Linear(n_in * n_fields, settings.n_maps, bias=False) for n_in in n_inputs]
        for layer in layers:
            layer.weight.data *= WEIGHT_GAIN
        self.layers: Any = nn.ModuleList(layers)

    def initial_weight(self, has_normalised_fields: bool) -> float:
        """Products of normalised fields are large from the start, and would drown the logit in noise."""
        return 0.0 if has_normalised_fields else UNNORMALISED_WEIGHT

    def forward(self, fields: Tensor) -> Tensor:
        *inner, last = self.layers
        x = fields
        pooled = []
        x0 = maps = fields.permute(1, 0, 2).flatten(1) if inner else fields  # [F, B·D]
        for layer in inner:
            maps = _Compression.apply(layer.weight.unflatten(1, (maps.shape[0], -1)), maps, x0)
            x = maps.unflatten(1, (-1, fields.shape[2])).transpose(0, 1)
            pooled.append(x.sum(2))
        # The last layer is only ever summed over D, so sum first: the same function for a D-th of the work.
        return torch.cat([*pooled, last((x @ fields.mT).flatten(1))], dim=1)


class _Compression(torch.autograd.Function):
    """out[h, n] = Σ_ij W[h, i, j] · a[i, n] · b[j, n]

    Autograd would keep all the products, and pass over them four times more. Each gradient is itself such a sum.
    """

    @staticmethod
    def forward(context: Any, weight: Tensor, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(weight, a, b)
        context.is_square = a is b
        return join([weight.flatten(1) @ products for _, products in _products(a, b)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        weight, a, b = (saved.to(gradient.dtype) for saved in context.saved_tensors)
        to_a = (weight + weight.mT if context.is_square else weight).transpose(0, 1).flatten(1)  # [i, h·j]
        of_a = []
        of_weight = torch.zeros_like(to_a, dtype=context.saved_tensors[0].dtype)
        for columns, products in _products(gradient.contiguous(), b):
            of_a.append(to_a @ products)
            of_weight += a[:, columns] @ products.T
        of_weight = of_weight.unflatten(1, (len(weight), -1)).transpose(0, 1)
        if context.is_square:  # `of_a` has both parts
            return of_weight, join(of_a), None
        to_b = weight.permute(2, 0, 1).flatten(1)  # [j, h·i]
        return of_weight, join(of_a), join([to_b @ products for _, products in _products(gradient, a)])


def _products(a: Tensor, b: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """a[i, n] · b[j, n] as [i·j, n], for some of the n at a time."""
    size = max(PRODUCTS_AT_ONCE // (len(a) * len(b)), MIN_COLUMNS)
    for columns in cached_slices(a.shape[1], size, a.device):
        yield columns, (a[:, None, columns] * b[:, columns]).flatten(0, 1)
