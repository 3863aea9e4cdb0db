"""Encoded rows to calibrated logits, for one network or a blend."""

from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.fields import make_fields
from autoctr.model.network import Network
from autoctr.serving.frozen import Member
from autoctr.training import devices
from autoctr.training.feed import CELLS_PER_BLOCK, stack
from autoctr.training.inputs import Inputs, layout
from autoctr.training.metrics import Calibration


class Scorer(nn.Module):
    def __init__(
        self, members: Sequence[Member], weights: Sequence[bytes], calibration: Calibration, catalog: Catalog
    ) -> None:
        super().__init__()
        self.shares, self.calibration = [member.share for member in members], calibration
        self.fields = [make_fields(catalog, member.encoding) for member in members]
        self.columns = layout([field for fields in self.fields for field in fields])
        self.inputs = nn.ModuleList(Inputs(fields, self.columns) for fields in self.fields)
        self.networks: Any = nn.ModuleList()
        for member, fields, packed in zip(members, self.fields, weights, strict=True):
            with torch.device("meta"):  # the weights bring their own memory
                network = Network(member.architecture, fields)
            network.load_state_dict(safetensors.torch.load(packed), assign=True)
            self.networks.append(network)
        self.eval().requires_grad_(False)

    def forward(self, codes: Tensor) -> Tensor:
        parts = zip(self.shares, self.inputs, self.networks)
        logits = [share * network(*inputs(codes)) for share, inputs, network in parts]
        return self.calibration(sum(logits[1:], logits[0]))

    def weights(self) -> list[bytes]:
        return [safetensors.torch.save(network.state_dict()) for network in self.networks]

    def logits(self, arrays: Channels, rows: range) -> Tensor:
        device = next(self.parameters()).device
        size = devices.scoring_rows(device)
        span = max(CELLS_PER_BLOCK // sum(self.columns.values()) // size, 1) * size
        logits: list[Tensor] = []
        with devices.scoring(device, len(rows)):
            for start in rows[::span]:
                codes = stack(arrays, self.columns, slice(start, min(start + span, rows.stop))).to(device)
                logits += map(self, codes.split(size))
        return torch.cat(logits).cpu()
