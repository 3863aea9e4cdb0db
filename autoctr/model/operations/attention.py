"""AutoInt's interacting layers: x ← ReLU(concat_h[softmax(Q_h K_hᵀ / √d_head) V_h] + W_res x), over the fields."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from autoctr.config import Config
from autoctr.model.layers import cached_slices, join
from autoctr.model.operations.base import Operation

N_PROJECTIONS = 4  # the queries, keys, values and residual
SCORES_AT_ONCE = 1 << 20  # 4 MB, which stay in a CPU's cache


class AttentionSettings(Config):
    depth: int = Field(1, ge=1, le=8)
    n_heads: int = Field(2, ge=1, le=32)
    d_head: int = Field(8, ge=1, le=256)


class SelfAttention(Operation):
    Settings = AttentionSettings

    def __init__(self, settings: AttentionSettings, n_fields: int, d: int) -> None:
        super().__init__(settings, n_fields, d)
        self.n_heads = settings.n_heads
        self.d_head = settings.d_head
        width = self.n_heads * self.d_head
        self.d_out = n_fields * width
        self.layers: Any = nn.ModuleList(
            nn.Linear(d_in, N_PROJECTIONS * width, bias=False) for d_in in [d] + [width] * (settings.depth - 1)
        )

    def forward(self, fields: Tensor) -> Tensor:
        # Fields go last. A head is only a few numbers wide, and matmuls are slow when that is their inner stride.
        n_fields = fields.shape[1]
        x = fields.permute(2, 0, 1).flatten(1)  # [width, B·F]
        for layer in self.layers:
            to_queries, *to_others = layer.weight.chunk(N_PROJECTIONS)
            weight = torch.cat([to_queries * self.d_head**-0.5, *to_others])
            projections = (weight @ x).view(N_PROJECTIONS, self.n_heads, self.d_head, -1, n_fields)
            attended = _Attention.apply(projections.transpose(2, 3)).relu()  # [heads, B, d_head, F]
            x = attended.transpose(1, 2).reshape(self.n_heads * self.d_head, -1)
        return x.unflatten(1, (-1, n_fields)).transpose(0, 1).flatten(1)


class _Attention(torch.autograd.Function):
    """Q, K, V and the residual R, as [4, heads, B, d_head, F] → V · softmax(Qᵀ K)ᵀ + R

    Autograd would copy every projection in both directions, and pass over all the F × F scores several times. This
    reads them where they lie, and finishes some rows while their scores are in the cache.
    """

    @staticmethod
    def forward(context: Any, projections: Tensor) -> Tensor:
        queries, keys, values, residual = projections.unbind()
        context.shares = []
        mixtures = []
        for chunk in _chunks(queries):
            shares = (queries[chunk].mT @ keys[chunk]).softmax(2)  # [rows, F, F]
            mixtures.append(values[chunk] @ shares.mT)
            if any(context.needs_input_grad):
                context.shares.append(shares)
        mixed = join(mixtures, dim=0).view(residual.shape)
        context.save_for_backward(projections, mixed)
        return residual + mixed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        projections, mixed = context.saved_tensors
        queries, keys, values, _ = projections.unbind()
        of_projections = torch.empty_like(projections)
        of_queries, of_keys, of_values, of_residual = of_projections.unbind()
        of_residual.copy_(gradient)
        # The softmax's gradient is s ∘ (g − Σ s ∘ g). That sum over F shares equals one over the d_head outputs.
        offsets = (gradient * mixed).sum(2).unsqueeze(3)
        for chunk, shares in zip(_chunks(queries), context.shares):
            of_scores = (gradient[chunk].mT @ values[chunk]).sub_(offsets[chunk]).mul_(shares)
            of_queries[chunk] = keys[chunk] @ of_scores.mT
            of_keys[chunk] = queries[chunk] @ of_scores
            of_values[chunk] = gradient[chunk] @ shares.to(gradient.dtype)
        return of_projections


def _chunks(queries: Tensor) -> list[tuple[int, slice]]:
    """A head, and some of the rows."""
    n_heads, n_rows, _, n_fields = queries.shape
    size = max(SCORES_AT_ONCE // n_fields**2, 1)
    return [(head, rows) for head in range(n_heads) for rows in cached_slices(n_rows, size, queries.device)]
