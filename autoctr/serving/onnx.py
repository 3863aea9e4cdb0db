"""A model as an ONNX graph from encoded rows to probabilities."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from autoctr.errors import UserError
from autoctr.serving.scorer import Scorer

GRAPH = "model.onnx"
MAX_INLINE_BYTES = 1 << 30  # protobuf stops at 2 GB


def export(scorer: Scorer, folder: Path) -> None:
    if not find_spec("onnxscript"):
        raise UserError("--onnx needs two more packages: pip install onnx onnxscript")
    columns = [name for name, width in scorer.columns.items() for _ in range(width)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            nn.Sequential(scorer, nn.Sigmoid()).eval(),
            (torch.ones(3, len(columns), dtype=torch.int32),),
            folder / GRAPH,
            input_names=["codes"],
            output_names=["score"],
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            external_data=sum(parameter.nbytes for parameter in scorer.parameters()) > MAX_INLINE_BYTES,
            verbose=False,
        )
    (folder / "inputs.json").write_text(json.dumps({"codes": columns}))
