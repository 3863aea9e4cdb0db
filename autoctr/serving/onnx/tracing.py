"""Running NumPy code on the values of an ONNX graph, which records its steps there.

So the encoders' arithmetic is written once, and the graph can't drift from it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

PREFIX = "encoders/"  # keeps these names apart from the columns'
Traced = Any  # a `Value`, which NumPy's own type hints would refuse as an array
END = np.iinfo(np.int64).max  # of a slice that has none

OPERATORS: dict[object, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.minimum: "Min",
    np.maximum: "Max",
    np.absolute: "Abs",
    np.sign: "Sign",
    np.rint: "Round",
    np.floor: "Floor",
    np.exp: "Exp",
    np.log: "Log",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
}
COMPOSED: dict[object, Callable[..., Any]] = {
    np.log1p: lambda x: np.log(1 + x),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.isfinite: lambda x: np.abs(x) < np.inf,
    np.remainder: lambda x, divisor: x - x // divisor * divisor,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.full_like: lambda x, value: x.graph.call("Expand", np.array(value, x.dtype), x.shape, dtype=x.dtype),
}


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def call(self, operator: str, *operands: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Any:
        """The operator's result, by default of the first operand's type."""
        return self.call_many(operator, *operands, dtypes=[dtype or operands[0].dtype], **attributes)[0]

    def call_many(self, operator: str, *operands: Any, dtypes: list[DTypeLike], **attributes: Any) -> list[Any]:
        inputs = [self._name(operand) for operand in operands]
        name = f"{PREFIX}{operator}_{len(self.nodes)}"
        results = [Value(self, f"{name}_{place}", np.dtype(dtype)) for place, dtype in enumerate(dtypes)]
        self.nodes.append(helper.make_node(operator, inputs, [result.name for result in results], name, **attributes))
        return results

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"{PREFIX}constant_{len(self.constants)}"))
        return self.constants[-1].name


class Value(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, name: str, dtype: np.dtype) -> None:
        self.graph = graph
        self.name = name
        self.dtype = dtype

    @property
    def shape(self) -> Any:
        return self.graph.call("Shape", self, dtype=np.int64)

    def astype(self, dtype: DTypeLike) -> Any:
        """Few of ONNX Runtime's operators take short integers, so those become int32."""
        dtype = np.dtype(dtype)
        if dtype.kind in "iu" and dtype.itemsize < 4:
            dtype = np.dtype(np.int32)
        if dtype == self.dtype:
            return self
        return self.graph.call("Cast", self, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    def __getitem__(self, index: Any) -> Any:
        """x[rows] on the first axis, or x[..., index] on the last."""
        if not isinstance(index, tuple):
            return self.graph.call("Gather", self, index, axis=0)
        _, last = index
        if last is None:
            return self.graph.call("Unsqueeze", self, [-1])
        if isinstance(last, slice):
            return self.graph.call("Slice", self, [last.start or 0], [last.stop or END], [-1], [last.step or 1])
        return self.graph.call("Squeeze", self[..., last : last + 1], [-1])  # far quicker than Gather

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: object = None) -> Any:
        if ufunc in COMPOSED:
            return COMPOSED[ufunc](*operands)
        result_type = ufunc(*map(_stand_in, operands)).dtype
        operands = _alike(*operands, dtype=None if result_type == np.bool_ else result_type)
        if ufunc is np.floor_divide:  # whole numbers are never negative here
            quotient = self.graph.call("Div", *operands)
            return np.floor(quotient) if result_type.kind == "f" else quotient
        return self.graph.call(OPERATORS[ufunc], *operands, dtype=result_type)

    def __array_function__(self, function: object, types: object, arguments: tuple, options: dict) -> Any:
        if function is np.where:
            condition, *choices = arguments
            chosen, other = _alike(*choices)
            return self.graph.call("Where", condition, chosen, other, dtype=chosen.dtype)
        if function is np.concatenate:
            return self.graph.call("Concat", *_alike(*arguments[0]), axis=options.get("axis", 0))
        return COMPOSED[function](*arguments)


def _stand_in(operand: Any) -> Any:
    """From which NumPy tells a result's type."""
    return np.ones((), operand.dtype) if isinstance(operand, Value) else operand


def _alike(*operands: Any, dtype: np.dtype | None = None) -> tuple[Any, ...]:
    dtype = dtype or np.result_type(*map(_stand_in, operands))
    return tuple(own.astype(dtype) if isinstance(own, Value) else np.asarray(own, dtype) for own in operands)
