"""Encoded rows to calibrated logits, for one network or a blend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from autoctr import devices
from autoctr.data.encode.catalog import Catalog
from autoctr.data.encode.channels import Channels
from autoctr.data.encode.fields import Field, count_rows, make_fields
from autoctr.metrics import Calibration
from autoctr.model.architecture import Architecture
from autoctr.model.embedding import D_NUMBERS
from autoctr.model.network import Network
from autoctr.serving.frozen import Member
from autoctr.serving.inputs import CELLS_PER_BLOCK, Inputs, layout, stack


class Scorer(nn.Module):
    slopes: Tensor  # each network's share, times the calibration's slope

    def __init__(
        self, members: Sequence[Member], weights: Sequence[bytes] | None, calibration: Calibration, catalog: Catalog
    ) -> None:
        """Without `weights` the networks are untrained, which is enough to time them."""
        super().__init__()
        self.fields = [make_fields(catalog, member.encoding) for member in members]
        self.columns = layout([field for fields in self.fields for field in fields])
        self.networks: Any = nn.ModuleList()
        for place, (member, fields) in enumerate(zip(members, self.fields)):
            if weights is None:
                self.networks.append(_untrained(member.architecture, fields))
            else:
                self.networks.append(_loaded(member.architecture, fields, weights[place]))

        # Networks that have the same fields share their inputs.
        distinct = [fields for place, fields in enumerate(self.fields) if self.fields.index(fields) == place]
        self.inputs = Inputs(self.columns, *distinct)
        self._input_places = [distinct.index(fields) for fields in self.fields]
        self._n_slots = [sum(field.width for field in fields) for fields in distinct]
        self._n_pairs = [sum(len(field.numbers) for field in fields) // D_NUMBERS for fields in distinct]

        self._intercept = calibration.intercept
        shares = torch.tensor([float(member.share) for member in members])
        self.register_buffer("slopes", calibration.slope * shares, persistent=False)
        self.eval().requires_grad_(False)

    def forward(self, codes: Tensor) -> Tensor:
        all_ids, all_numbers = self.inputs(codes)
        inputs = list(zip(all_ids.split(self._n_slots, dim=1), all_numbers.split(self._n_pairs, dim=1)))
        logits = [network(*inputs[place]) for network, place in zip(self.networks, self._input_places)]
        return self.slopes @ torch.stack(logits) + self._intercept

    def weights(self) -> list[bytes]:
        return [safetensors.torch.save(network.state_dict()) for network in self.networks]

    def probabilities(self, arrays: Channels, n_rows: int) -> np.ndarray:
        return self.logits(arrays, range(n_rows)).double().sigmoid().numpy()

    def logits(self, arrays: Channels, rows: range) -> Tensor:
        device = self.slopes.device
        size = devices.scoring_rows(device)
        span = max(CELLS_PER_BLOCK // sum(self.columns.values()) // size, 1) * size
        logits: list[Tensor] = []
        with devices.scoring(device, len(rows)):
            for start in rows[::span]:
                codes = stack(arrays, self.columns, slice(start, min(start + span, rows.stop))).to(device)
                logits += map(self, codes.split(size))
        return torch.cat(logits).cpu()


def with_token_table(architecture: Architecture, fields: Sequence[Field]) -> Network:
    """An untrained network with one table row for each field, which is quick to build however many ids there are."""
    return _untrained(architecture, [replace(field, n_ids=1) for field in fields])


def _untrained(architecture: Architecture, fields: Sequence[Field]) -> Network:
    with torch.random.fork_rng([]):  # the caller's generator is left as it was
        return Network(architecture, fields)


def _loaded(architecture: Architecture, fields: Sequence[Field], weights: bytes) -> Network:
    """The table brings its own memory. To build all on the meta device would import SymPy, which takes a second."""
    network = with_token_table(architecture, fields)
    d_table = network.embedding.table.shape[1]
    network.embedding.table = nn.Parameter(torch.empty(count_rows(fields), d_table, device="meta"))
    network.load_state_dict(safetensors.torch.load(weights), assign=True)
    return network
