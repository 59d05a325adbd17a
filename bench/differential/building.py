"""Builds a graph node by node, and works out each value and its shadows on the CPU provider."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from bench.differential.noise import noise_of, rms
from bench.differential.values import SHADOWS, Value
from bench.differential.work import work_of
from hexglass.model.signature import Array
from hexglass.running.settings import LOG_ONLY_FATAL

INTEGERS = (np.int32, np.int32, np.int64, np.int64, np.int8, np.uint8)
_MOST_AXES, _LARGEST_FLOAT = 6, 2**14


class UnfitError(Exception):
    """The step would make the graph invalid, too large, or too sensitive to rounding to be judged."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def quiet_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = LOG_ONLY_FATAL, 1
    # Else the CPU provider saturates some products of bytes, and rounds the input of others to 8 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    return options


def cpu_session(model: onnx.ModelProto, *, is_optimised: bool = False) -> ort.InferenceSession:
    options = quiet_options()
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if is_optimised else levels.ORT_DISABLE_ALL
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0)


def _declared(x: Value, *, with_shape: bool = True) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(x.array.dtype)
    return helper.make_tensor_value_info(x.name, element, x.shape if with_shape else None)


class Builder:
    def __init__(self, random: np.random.Generator, opset: int, most_elements: int, most_work: float) -> None:
        self.random, self.opset = random, opset
        self.most_elements, self.work_left = most_elements, most_work
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[Value] = []
        self.constants: list[Value] = []
        self.drawn: list[Value] = []
        """The constants that several nodes may read."""
        self.results: list[Value] = []
        """The computed values that fit FP16, any of which may be made an output."""
        self.largest_integer = 2**20
        self._names = 0
        self._is_wide = False

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def between(self, least: int, most: int) -> int:
        need(least <= most)
        return int(self.random.integers(least, most + 1))

    def axis(self, x: Value) -> int:
        return self.between(0, x.rank - 1)

    def draw(self, shape: Sequence[int], dtype: Any = np.float32, scale: float = 1, mean: float = 0) -> Array:
        """Floats are exact in FP16."""
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.asarray(self.random.normal(mean, scale, shape)).astype(np.float16).astype(dtype)
        most = 2 if kind == "b" else min(self.pick(10, 3000, self.largest_integer), np.iinfo(dtype).max)
        return np.asarray(self.random.integers(-most if kind == "i" else 0, most, shape)).astype(dtype)

    def named(self, array: Array, shadows: Sequence[Array] = (), grain: float = 0) -> Value:
        self._names += 1
        return Value(f"v{self._names}", array, tuple(shadows) or (array,) * SHADOWS, grain)

    def input(self, array: Array) -> Value:
        need(array.size <= self.most_elements)
        self.inputs.append(self.named(array))
        return self.inputs[-1]

    def constant(self, values: Any) -> Value:
        """Python's floats become float32."""
        array = np.asarray(values)
        self.constants.append(self.named(array.astype(np.float32) if array.dtype == np.float64 else array))
        return self.constants[-1]

    def shared(self, array: Array) -> Value:
        self.drawn.append(self.constant(array))
        return self.drawn[-1]

    @contextmanager
    def wide(self) -> Iterator[None]:
        """For the inner steps of a formula whose input and result fit FP16: these need not."""
        self._is_wide = True
        try:
            yield
        finally:
            self._is_wide = False

    def node(self, op_type: str, *operands: Any, **attributes: Any) -> Value:
        return self.node_with_outputs(1, op_type, *operands, **attributes)[0]

    def node_with_outputs(self, count: int, op_type: str, *operands: Any, **attributes: Any) -> list[Value]:
        """An operand is a Value, None for one that is left out, or the contents of a constant."""
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        given = [x for x in values if x]
        names = [x.name if x else "" for x in values]
        node = helper.make_node(op_type, names, [f"y{index}" for index in range(count)], **attributes)
        run = self._runner(node, given)
        exact = run([x.array for x in given])
        need(all(0 < array.size <= self.most_elements and array.ndim <= _MOST_AXES for array in exact))
        self.work_left -= work_of(op_type, [x.array for x in given], exact[0], attributes)
        need(self.work_left >= 0)
        is_exact = all(x.is_exact for x in given)
        shadows = [exact if is_exact else run([x.shadows[index] for x in given]) for index in range(SHADOWS)]
        results = [self._rounded(op_type, given, *sides) for sides in zip(exact, *shadows, strict=True)]
        self.append(node, results)
        return results

    def append(self, node: onnx.NodeProto, results: list[Value]) -> None:
        node.output[:] = [x.name for x in results]
        node.name = results[0].name
        self.nodes.append(node)
        self.results += [] if self._is_wide else results

    def reduce(self, op_type: str, x: Value, axes: Sequence[int], keepdims: int = 1) -> Value:
        if self.opset < 18 and op_type != "ReduceSum":
            return self.node(op_type, x, axes=list(axes), keepdims=keepdims)
        return self.node(op_type, x, list(axes), keepdims=keepdims)

    def either_way(self, op_type: str, a: Any, b: Any) -> Value:
        return self.node(op_type, *self.pick((a, b), (a, b), (b, a)))

    def _runner(self, node: onnx.NodeProto, operands: list[Value]) -> Any:
        inputs = [_declared(x) for x in dict.fromkeys(operands)]
        graph = helper.make_graph([node], "step", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
        sessions: list[ort.InferenceSession] = []

        def run(arrays: list[Array]) -> Any:
            try:
                sessions[:] = sessions or [cpu_session(self._model_of(graph))]
                return sessions[0].run(None, {x.name: array for x, array in zip(operands, arrays, strict=True)})
            except Exception as error:  # ONNX Runtime's errors share no base class.
                raise UnfitError from error

        return run

    def _rounded(self, op_type: str, operands: list[Value], array: Array, *shadows: Array) -> Value:
        grain = max(x.grain for x in operands)
        if array.dtype.kind != "f":
            need(not grain and array.min() >= -(2**31) and array.max() < 2**31)
            return self.named(array)
        need(np.abs(array).max() <= (1e30 if self._is_wide else _LARGEST_FLOAT))
        need(all(np.isfinite(shadow).all() for shadow in shadows))
        noise = noise_of(op_type, [x.array for x in operands], array, can_underflow=not self._is_wide)
        if noise is None:
            return self.named(array, shadows, grain)
        shaken = [np.asarray(shadow + noise * self.signs(array.shape), array.dtype) for shadow in shadows]
        return self.named(array, shaken, max(rms(noise), 1e-30))

    def blurred(self, x: Value, size: float) -> Value:
        """The same tensor, with more noise than its last node accounts for."""
        shadows = tuple(np.asarray(shadow + size * self.signs(x.shape), x.array.dtype) for shadow in x.shadows)
        return Value(x.name, x.array, shadows, max(x.grain, size))

    def signs(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.random.integers(2, size=shape, dtype=np.int8) * 2 - 1)

    def _model_of(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in {node.domain for node in graph.node} if domain]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def model(self, outputs: list[Value]) -> onnx.ModelProto:
        """Of the nodes that the outputs need."""
        read, nodes = {x.name for x in outputs}, list[onnx.NodeProto]()
        for node in reversed(self.nodes):
            if read.intersection(node.output):
                read.update(node.input)
                nodes.insert(0, node)
        weights = [numpy_helper.from_array(x.array, x.name) for x in self.constants if x.name in read]
        inputs = [_declared(x) for x in self.inputs if x.name in read]
        results = [_declared(x, with_shape=False) for x in outputs]
        return self._model_of(helper.make_graph(nodes, "random", inputs, results, weights))
