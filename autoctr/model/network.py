"""embed → field-wise network and gate → FGCNN adds fields → operations, side by side → fusion → logit"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from autoctr.model import operations
from autoctr.model.architecture import Architecture
from autoctr.model.embedding import Embedding, FieldShape
from autoctr.model.fgcnn import FGCNN
from autoctr.model.fieldwise import Fieldwise
from autoctr.model.layers import MLP, BatchNorm, join


class Network(nn.Module):
    def __init__(self, architecture: Architecture, fields: Sequence[FieldShape]) -> None:
        super().__init__()
        n_fields, d = len(fields), architecture.d_embedding
        kinds = {name: operations.find(name) for name in architecture.operations}
        self.fieldwise = architecture.fieldwise and Fieldwise(architecture.fieldwise, n_fields, d)
        d_field = self.fieldwise.d_out if self.fieldwise else d
        self.fgcnn = architecture.fgcnn and FGCNN(architecture.fgcnn, n_fields, d_field)

        # Parts with a table of their own get columns of the one table, so that a single look-up serves them all.
        self.blocks = {"fields": d} | {name: kind.d_own_table for name, kind in kinds.items() if kind.d_own_table}
        if architecture.fgcnn and architecture.fgcnn.own_table:
            self.blocks["fgcnn"] = d_field
        self.embedding = Embedding(
            fields, sum(self.blocks.values()), architecture.pooling, architecture.target_attention
        )
        self.norm = BatchNorm(n_fields * d) if architecture.embedding_norm else None

        n_all = n_fields + (self.fgcnn.n_new if self.fgcnn else 0)
        self.operations = nn.ModuleDict()
        d_beside_fields = d_beside_dnn = 0
        for name, kind in kinds.items():
            shape = (n_fields, kind.d_own_table) if kind.d_own_table else (n_all, d_field)
            self.operations[name] = operation = kind(architecture.operations[name], *shape)
            d_beside_fields += operation.d_out * kind.feeds_dnn
            d_beside_dnn += operation.d_out * (not kind.feeds_dnn)

        dnn, fusion = architecture.dnn, architecture.fusion
        self.dnn = MLP(n_all * d_field + d_beside_fields, dnn.depth, dnn.width, dnn.batch_norm, dnn.dropout)
        self.fusion = MLP(dnn.width + d_beside_dnn, fusion.depth, fusion.width, dnn.batch_norm, dnn.dropout)
        self.head = nn.Linear(self.fusion.d_out, 1)
        self.head.weight.data *= 0.2  # short trials never unlearn a loud random start
        if not fusion.depth:
            self._start_head(dnn.width, architecture.embedding_norm)
        self.hidden_widths = [dnn.width] * dnn.depth + [fusion.width] * fusion.depth

    def _start_head(self, d_dnn: int, has_normalised_fields: bool) -> None:
        operations: Any = self.operations.values()
        beside_dnn = [operation for operation in operations if not operation.feeds_dnn]
        _, *weights = self.head.weight.data[0].split([d_dnn, *(operation.d_out for operation in beside_dnn)])
        for operation, own in zip(beside_dnn, weights):
            if (initial := operation.initial_weight(has_normalised_fields)) is not None:
                own.fill_(initial)

    def forward(self, ids: Tensor, numbers: Tensor) -> Tensor:
        return self.from_rows(self.embedding.look_up(ids), ids, numbers)[0]

    def from_rows(self, rows: Tensor, ids: Tensor, numbers: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Logits [B] and every hidden layer. The trainer looks the rows up itself, to update only those."""
        blocks = self.embed(rows, ids, numbers)
        fields = self.fieldwise(blocks["fields"]) if self.fieldwise else blocks["fields"]
        if self.fgcnn:
            fields = torch.cat([fields, self.fgcnn(blocks.get("fgcnn", fields))], dim=1)
        fields = fields.contiguous()
        beside_fields, beside_dnn = [fields.flatten(1)], list[Tensor]()
        for name, operation in self.operations.items():
            (beside_fields if operation.feeds_dnn else beside_dnn).append(operation(blocks.get(name, fields)))
        hidden = self.dnn(join(beside_fields))
        outputs = [hidden[-1], *beside_dnn]
        if self.fusion.layers:
            hidden += self.fusion(join(outputs))
            outputs = hidden[-1:]
        # The head over the concatenated outputs, without forming the concatenation.
        weights = self.head.weight[0].split([output.shape[1] for output in outputs])
        return sum((output @ weight for output, weight in zip(outputs, weights)), self.head.bias), hidden

    def embed(self, rows: Tensor, ids: Tensor, numbers: Tensor) -> dict[str, Tensor]:
        embedded = self.embedding(rows, ids, numbers)
        split = embedded.split(list(self.blocks.values()), dim=2) if len(self.blocks) > 1 else [embedded]
        blocks = dict(zip(self.blocks, split))
        if self.norm:
            blocks["fields"] = self.norm(blocks["fields"].flatten(1)).view_as(blocks["fields"])
        return blocks
