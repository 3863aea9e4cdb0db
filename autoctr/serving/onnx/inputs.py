"""The graph's inputs: one for each raw column."""

from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np
import onnx
from onnx import helper

from autoctr.serving.onnx.tracing import Graph, Traced, Value

OUTPUT = "score"
Kind = Literal["id", "list", "number", "time", "vector"]


@dataclass(frozen=True)
class Input:
    column: str
    kind: Kind
    separator: str | None = None  # of a list
    length: int | None = None  # of a vector

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(object if self.kind in ("id", "list") else np.float64)

    def description(self) -> dict[str, object]:
        return {key: value for key, value in asdict(self).items() if value is not None}


class RawColumns:
    """Each has a value for every row, or a single one that stands for all rows."""

    def __init__(self, graph: Graph, inputs: list[Input]) -> None:
        self.by_name: dict[str, Input] = {}
        for own in dict.fromkeys(inputs):
            name = own.column
            while name == OUTPUT or name in self.by_name:
                name += f".{own.kind}"
            self.by_name[name] = own
        self._graph = graph
        self._values = {own: Value(graph, name, own.dtype) for name, own in self.by_name.items()}
        lengths = [graph.call("Shape", value, dtype=np.int64, end=1) for value in self._values.values()]
        self._row_shape = np.concatenate([np.array([1]), graph.call("Max", *lengths)])

    def __getitem__(self, own: Input) -> Traced:
        return self._values[own]

    def for_all_rows(self, matrix: Traced) -> Traced:
        """[rows or 1] → [1, rows], or [k, rows or 1] → [k, rows]"""
        return self._graph.call("Expand", matrix, self._row_shape)

    def declarations(self) -> list[onnx.ValueInfoProto]:
        declarations = []
        for name, own in self.by_name.items():
            shape = [None, own.length] if own.length else [None]
            declarations.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(own.dtype), shape))
        return declarations
