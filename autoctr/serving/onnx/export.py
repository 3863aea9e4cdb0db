"""Joining the encoders' graph to the networks', and writing it with a list of its inputs."""

import json
import logging
import warnings
from importlib.metadata import version
from pathlib import Path

import onnx
import torch
from onnx import helper
from torch import nn

from autoctr.data.encode.rows import RowEncoder
from autoctr.errors import UserError
from autoctr.serving.onnx import GRAPH, GRAPH_DATA, INPUTS
from autoctr.serving.onnx.encoders import ML_DOMAIN, TracedEncoders
from autoctr.serving.onnx.inputs import OUTPUT
from autoctr.serving.onnx.tracing import Graph
from autoctr.serving.scorer import Scorer

OPSET, ML_OPSET, IR_VERSION = 21, 4, 10  # those of ONNX 1.16, which has the operators on strings
# A graph's file holds 2 GB. Numbers can be kept in a file beside it, but texts can't.
MAX_INLINE_BYTES = 1 << 30
MAX_TEXT_BYTES = (2 << 30) - (128 << 20)
N_EXAMPLE_ROWS = 3  # the exporter would take 0 or 1 for a fixed size
NETWORKS = "networks/"  # the prefix of their names


def export(encoder: RowEncoder, scorer: Scorer, folder: Path) -> None:
    graph = Graph()
    encoders = TracedEncoders(graph, encoder)
    codes = encoders.codes(scorer.columns)
    networks = _networks(scorer)
    nodes = [
        *graph.nodes,
        helper.make_node("Identity", [codes.name], [networks.input[0].name]),
        *networks.node,
        helper.make_node("Identity", [networks.output[0].name], [OUTPUT]),
    ]
    output = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, [None])
    constants = [*graph.constants, *networks.initializer]
    model = helper.make_model(
        helper.make_graph(nodes, "autoctr", encoders.raw.declarations(), [output], constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)],
        ir_version=IR_VERSION,
        producer_name="autoctr",
        producer_version=version("autoctr"),
    )
    _save(model, folder)
    inputs = {name: own.description() for name, own in encoders.raw.by_name.items()}
    (folder / INPUTS).write_text(json.dumps(inputs, indent=2))


def _networks(scorer: Scorer) -> onnx.GraphProto:
    """From codes to probabilities."""
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    example = torch.ones(N_EXAMPLE_ROWS, sum(scorer.columns.values()), dtype=torch.int32)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            nn.Sequential(scorer, nn.Sigmoid()).eval(),
            (example,),
            dynamic_shapes=({0: torch.export.Dim("rows")},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    graph = onnx.compose.add_prefix_graph(program.model_proto.graph, NETWORKS, inplace=True)
    for element in (*graph.node, *graph.initializer):
        del element.metadata_props[:]  # stack traces, with this machine's paths
    return graph


def _save(model: onnx.ModelProto, folder: Path) -> None:
    tables = [attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t")]
    n_text_bytes = sum(table.ByteSize() for table in tables if table.data_type == onnx.TensorProto.STRING)
    if n_text_bytes > MAX_TEXT_BYTES:
        raise UserError(
            f"The vocabularies take {n_text_bytes / 1e9:.1f} GB, and an ONNX file holds 2. Export without --onnx."
        )
    n_bytes = n_text_bytes + sum(len(tensor.raw_data) for tensor in (*tables, *model.graph.initializer))
    is_large = n_bytes > MAX_INLINE_BYTES
    onnx.save(model, folder / GRAPH, save_as_external_data=is_large, location=GRAPH_DATA, convert_attribute=True)
