"""Builds a graph node by node, and works out beside each value how far FP16 may take it from the exact one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from hexglass.signature import Array

LOG_ONLY_FATAL = 4
_OPSET = 21
_MOST_ELEMENTS, _MOST_AXES, _LARGEST_FLOAT = 4096, 6, 200
_ROUNDING = 2.0**-9


class UnfitError(Exception):
    """The step would make the graph invalid, too large, or too sensitive to rounding to be judged."""


@dataclass(frozen=True)
class Value:
    name: str
    array: Array
    shaken: Array
    """The same with noise of FP16's size added at each step."""
    grain: float = 0
    """The size of the last noise that was added. In a result of few elements, the noise itself can cancel."""

    @property
    def is_float(self) -> bool:
        return bool(self.array.dtype.kind == "f")

    @property
    def is_exact(self) -> bool:
        return np.array_equal(self.array, self.shaken)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape


def _declared(x: Value) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.array.dtype), x.shape)


def _model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", _OPSET)])


def _evaluate(node: onnx.NodeProto, operands: list[Value]) -> list[Array]:
    """On the exact operands, and on the shaken ones."""
    distinct = {x.name: x for x in operands}.values()
    model = _model_of(helper.make_graph([node], "g", list(map(_declared, distinct)), [onnx.ValueInfoProto(name="y")]))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = LOG_ONLY_FATAL, 1
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return [session.run(None, {x.name: getattr(x, side) for x in distinct})[0] for side in ("array", "shaken")]
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UnfitError from error


class Builder:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Value] = []
        self.constants: list[Value] = []
        self._names = 0

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def draw(self, shape: tuple[int, ...], dtype: Any, scale: float = 1) -> Array:
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.asarray(self.random.normal(0, scale, shape)).astype(np.float16).astype(dtype)
        most = 2 if kind == "b" else min(self.pick(10, 3000, 2**27), np.iinfo(dtype).max)
        return np.asarray(self.random.integers(-most if kind == "i" else 0, most, shape)).astype(dtype)

    def _named(self, array: Array, shaken: Array, grain: float = 0) -> Value:
        self._names += 1
        return Value(f"v{self._names}", array, shaken, grain)

    def input(self, array: Array) -> Value:
        self.inputs.append(self._named(array, array))
        return self.inputs[-1]

    def constant(self, values: Any) -> Value:
        self.constants.append(self._named(np.asarray(values), np.asarray(values)))
        return self.constants[-1]

    def node(self, op_type: str, *operands: Any, rounds: bool = False, noise: float = 0, **attributes: Any) -> Value:
        """`rounds` says that a float result is not simply made of the operands' elements."""
        values = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        node = helper.make_node(op_type, [x.name for x in values], ["y"], **attributes)
        array, shaken = _evaluate(node, values)
        if not 0 < array.size <= _MOST_ELEMENTS or array.ndim > _MOST_AXES:
            raise UnfitError
        largest = np.abs(array.astype(np.float64)).max()
        if not largest <= (_LARGEST_FLOAT if array.dtype.kind == "f" else 2**30) or not np.isfinite(shaken).all():
            raise UnfitError
        grain = max(x.grain for x in values)
        if rounds and array.dtype.kind == "f":
            size = max(noise, _ROUNDING * largest)
            grain = max(size, grain if noise else 0)
            shaken = np.asarray(shaken + size * self.random.choice([-1, 1], array.shape), array.dtype)
        result = self._named(array, shaken, grain)
        node.output[0] = node.name = result.name
        self.nodes.append(node)
        return result

    def model(self, outputs: list[Value]) -> onnx.ModelProto:
        read = {name for node in self.nodes for name in node.input}
        weights = [numpy_helper.from_array(x.array, x.name) for x in self.constants if x.name in read]
        inputs = [_declared(x) for x in self.inputs if x.name in read]
        return _model_of(helper.make_graph(self.nodes, "random", inputs, list(map(_declared, outputs)), weights))
