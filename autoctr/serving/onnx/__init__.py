"""A model as one ONNX graph, from raw columns to probabilities. Only `export` needs the `onnx` extra."""

from importlib.util import find_spec

from autoctr.errors import UserError

GRAPH, GRAPH_DATA, INPUTS = "model.onnx", "model.onnx.data", "inputs.json"


def check_installed() -> None:
    if not find_spec("onnxscript"):
        raise UserError("--onnx needs two more packages: pip install onnx onnxscript")
