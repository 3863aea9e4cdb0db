"""embed → field-wise network and gate → FGCNN adds fields → operations, side by side → fusion → logit"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from autoctr.model import operations
from autoctr.model.architecture import Architecture
from autoctr.model.embedding import Embedding, FieldShape
from autoctr.model.fgcnn import FGCNN
from autoctr.model.fieldwise import Fieldwise
from autoctr.model.layers import MLP, BatchNorm, join
from autoctr.model.operations import Operation

HEAD_GAIN = 0.2  # short trials never unlearn a loud random start


class Network(nn.Module):
    def __init__(self, architecture: Architecture, fields: Sequence[FieldShape]) -> None:
        super().__init__()
        n_fields = len(fields)
        d = architecture.d_embedding
        kinds = {name: operations.find(name) for name in architecture.operations}
        self.fieldwise = architecture.fieldwise and Fieldwise(architecture.fieldwise, n_fields, d)
        d_field = self.fieldwise.d_out if self.fieldwise else d
        self.fgcnn = architecture.fgcnn and FGCNN(architecture.fgcnn, n_fields, d_field)

        # Parts with a table of their own get columns of the one table, so that a single look-up serves them all.
        self.blocks = {"fields": d} | {name: kind.d_own_table for name, kind in kinds.items() if kind.d_own_table}
        if architecture.fgcnn and architecture.fgcnn.own_table:
            self.blocks["fgcnn"] = d_field
        d_table = sum(self.blocks.values())
        self.embedding = Embedding(fields, d_table, architecture.pooling, architecture.target_attention)
        self.norm = BatchNorm(n_fields * d) if architecture.embedding_norm else None

        n_with_generated = n_fields + (self.fgcnn.n_new if self.fgcnn else 0)
        built = {}
        for name, kind in kinds.items():
            shape = (n_fields, kind.d_own_table) if kind.d_own_table else (n_with_generated, d_field)
            built[name] = kind(architecture.operations[name], *shape)
        self.operations = nn.ModuleDict(built)
        before_dnn = [operation for operation in built.values() if operation.feeds_dnn]
        beside_dnn = [operation for operation in built.values() if not operation.feeds_dnn]

        dnn = architecture.dnn
        fusion = architecture.fusion
        d_dnn_input = n_with_generated * d_field + sum(operation.d_out for operation in before_dnn)
        d_fusion_input = dnn.width + sum(operation.d_out for operation in beside_dnn)
        self.dnn = MLP(d_dnn_input, dnn.depth, dnn.width, dnn.batch_norm, dnn.dropout)
        self.fusion = MLP(d_fusion_input, fusion.depth, fusion.width, dnn.batch_norm, dnn.dropout)
        self.hidden_widths = [dnn.width] * dnn.depth + [fusion.width] * fusion.depth

        self.head = nn.Linear(self.fusion.d_out, 1)
        self.head.weight.data *= HEAD_GAIN
        if not fusion.depth:
            self._start_weighted_sum(beside_dnn, architecture.embedding_norm)

    def _start_weighted_sum(self, beside_dnn: Sequence[Operation], has_normalised_fields: bool) -> None:
        widths = [self.dnn.d_out, *(operation.d_out for operation in beside_dnn)]
        _, *weights = self.head.weight.data[0].split(widths)
        for operation, own in zip(beside_dnn, weights):
            initial = operation.initial_weight(has_normalised_fields)
            if initial is not None:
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

        dnn_inputs = [fields.flatten(1)]
        beside_dnn = []
        for name, operation in self.operations.items():
            output = operation(blocks.get(name, fields))
            if operation.feeds_dnn:
                dnn_inputs.append(output)
            else:
                beside_dnn.append(output)
        hidden = self.dnn(join(dnn_inputs))

        outputs = [hidden[-1], *beside_dnn]
        if self.fusion.layers:
            hidden += self.fusion(join(outputs))
            outputs = hidden[-1:]
        # The head over the concatenated outputs, without forming the concatenation.
        weights = self.head.weight[0].split([output.shape[1] for output in outputs])
        logits = sum((output @ weight for output, weight in zip(outputs, weights)), self.head.bias)
        return logits, hidden

    def embed(self, rows: Tensor, ids: Tensor, numbers: Tensor) -> dict[str, Tensor]:
        embedded = self.embedding(rows, ids, numbers)
        split = embedded.split(list(self.blocks.values()), dim=2) if len(self.blocks) > 1 else [embedded]
        blocks = dict(zip(self.blocks, split))
        if self.norm:
            blocks["fields"] = self.norm(blocks["fields"].flatten(1)).view_as(blocks["fields"])
        return blocks
