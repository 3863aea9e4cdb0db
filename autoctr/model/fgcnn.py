"""FGCNN's feature generation: new fields from convolutions along the field axis."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.layers import join


class FGCNNSettings(Config):
    depth: int = Field(2, ge=1, le=8)  # convolution layers
    recombination_depth: int = Field(1, ge=0, le=4)
    kernel: int = Field(3, ge=1, le=63)
    n_filters: int = Field(4, ge=1, le=256)
    n_new_maps: int = Field(1, ge=1, le=32)
    own_table: bool = True


class FGCNN(nn.Module):
    """Per layer: convolve along the fields, tanh, max-pool pairs of fields, recombine. [B, F, D] → [B, n_new, D]."""

    def __init__(self, settings: FGCNNSettings, n_fields: int, d: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList()
        self.recombinations = nn.ModuleList()
        self.n_new = 0
        n_maps = 1
        for _ in range(settings.depth):
            self.convolutions.append(PooledConvolution(n_fields, n_maps, settings.n_filters, settings.kernel))
            n_fields = math.ceil(n_fields / 2)
            n_maps = settings.n_filters

            recombination = nn.Sequential()
            n_out = n_fields * n_maps
            for _ in range(settings.recombination_depth):
                n_in = n_out
                n_out = n_fields * settings.n_new_maps
                linear = nn.Linear(d * n_in, d * n_out)
                nn.init.zeros_(linear.bias)  # in bfloat16, a random one would drown the maps of new embeddings
                recombination.extend([linear, Tanh()])
            self.recombinations.append(recombination)
            self.n_new += n_out

    def forward(self, fields: Tensor) -> Tensor:
        d = fields.shape[2]
        maps = fields.transpose(1, 2)  # [B, D, fields · maps]
        new_fields = []
        for convolution, recombination in zip(self.convolutions, self.recombinations):
            maps = convolution(maps)
            new_fields.append(recombination(maps.flatten(1)).unflatten(1, (d, -1)))
        return join(new_fields, dim=2).transpose(1, 2)


class PooledConvolution(nn.Module):
    """[…, F · maps] → […, ceil(F / 2) · filters], zero-padded so that the convolution keeps F.

    With so few fields and maps, a matmul with the kernel spread into a banded matrix beats a convolution routine.
    """

    taps: Tensor

    def __init__(self, n_fields: int, n_maps: int, n_filters: int, kernel: int) -> None:
        super().__init__()
        bound = (kernel * n_maps) ** -0.5
        self.weight = nn.Parameter(torch.empty(kernel, n_maps, n_filters).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(n_filters))
        self.tanh = Tanh()
        # taps[side, i, p, k]: does tap k of the output at 2p + side read field i? An odd last field pairs with itself.
        centres = torch.arange(n_fields + n_fields % 2, device="cpu").clamp(max=n_fields - 1).view(-1, 2).T
        reads = centres[:, None, :, None] + torch.arange(kernel, device="cpu") - (kernel - 1) // 2
        taps = reads == torch.arange(n_fields, device="cpu")[:, None, None]
        self.register_buffer("taps", taps.float(), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        bands = (self.taps @ self.weight.flatten(1)).unflatten(3, self.weight.shape[1:])  # [2, F, pairs, maps, filters]
        # For the first and the second field of each pair: [F · maps, pairs · filters]
        first, second = (band.flatten(2).flatten(0, 1) for band in bands.transpose(2, 3))
        # max(a, b) = b + relu(a − b), and as tanh rises it can follow the pooling, on half as many numbers.
        pooled = nn.functional.linear(maps, second.T, self.bias.repeat(self.taps.shape[2]))
        return self.tanh(pooled + (maps @ (first - second)).relu())


class Tanh(nn.Module):
    """tanh(x) = 2σ(2x) − 1. PyTorch's own is several times slower on AMD processors."""

    def forward(self, x: Tensor) -> Tensor:
        # Near σ = ½, bfloat16 has steps of .004, which is the size of a new embedding.
        precise = x.to(torch.promote_types(x.dtype, torch.float32))
        return (2 * precise).sigmoid_().mul(2).sub_(1).to(x.dtype)
