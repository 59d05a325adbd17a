"""Estimates how much a node computes from the shapes of its values. It ranks nodes, and predicts no time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import onnx

from hexglass.model.loading import Model, all_graphs
from hexglass.running.preoptimised import preoptimised
from hexglass.running.report import Node, Report, nodes_on

MEASURE = "multiply-adds for convolutions, matrix products and recurrent layers, otherwise the largest value's elements"

Shape = tuple[int | None, ...]

_WEIGHT_POSITION = {"QLinearConv": 3, "QLinearMatMul": 3}
_CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv", "DeformConv")
_MATRIX_PRODUCTS = ("MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits")
_RECURRENT = ("LSTM", "GRU", "RNN")
_READS_ONLY_A_PART = ("Gather", "GatherElements", "GatherND", "Slice", "Shape", "Size")


@dataclass(frozen=True)
class Work:
    operations: int
    is_lower_bound: bool = False
    """Some size is unknown, and counts as 1."""

    def __add__(self, other: "Work") -> "Work":
        return Work(self.operations + other.operations, self.is_lower_bound or other.is_lower_bound)


def work_by_value(model: Model) -> dict[str, Work]:
    """The work of the node that makes each value. `model` must have been through shape inference."""
    graphs = list(all_graphs(model.proto.graph))
    shapes: dict[str, Shape] = {}
    for graph in graphs:
        for value in (*graph.value_info, *graph.input, *graph.output):
            if value.type.tensor_type.HasField("shape"):
                dims = value.type.tensor_type.shape.dim
                shapes[value.name] = tuple(d.dim_value if d.HasField("dim_value") else None for d in dims)
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    return {name: _work(node, shapes) for graph in graphs for node in graph.node for name in node.output if name}


def _work(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> Work:
    touched = node.output if node.op_type in _READS_ONLY_A_PART else (*node.input, *node.output)
    sizes = [shapes.get(name, (None,)) for name in touched if name]
    operations = max(_multiply_adds(node, shapes), *map(_elements, sizes))
    return Work(operations, any(None in shape for shape in sizes))


def _multiply_adds(node: onnx.NodeProto, shapes: Mapping[str, Shape]) -> int:
    inputs = [shapes.get(name, ()) for name in node.input]
    if len(inputs) < 2:
        return 0
    data, result = inputs[0], shapes.get(node.output[0], ())
    weight = inputs[_WEIGHT_POSITION.get(node.op_type, 1)]
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if node.op_type in _CONVOLUTIONS:
        return _elements(result) * _elements(weight[1:])
    if node.op_type == "ConvTranspose":
        return _elements(data) * _elements(weight[1:])
    if node.op_type in _MATRIX_PRODUCTS:
        return _elements(result) * _elements(data[-1:])
    if node.op_type == "Gemm":
        return _elements(data) * _elements(result[-1:])
    if node.op_type in _RECURRENT:
        return _elements(data[:2]) * (_elements(weight) + _elements(inputs[2]))
    if node.op_type == "Einsum":
        terms = attributes["equation"].s.decode().replace(" ", "").partition("->")[0].split(",")
        return _einsum_steps(terms, inputs)
    return 0


def _einsum_steps(terms: list[str], shapes: list[Shape]) -> int:
    """The product of the sizes of all indices."""
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=False):
        before, _, after = term.partition("...")
        end = len(shape) - len(after)
        named = [*zip(before, shape, strict=False), *zip(after, shape[end:], strict=False)]
        for index, size in (*named, ("...", _elements(shape[len(before) : end]))):
            sizes[index] = max(sizes.get(index, 1), size or 1)
    return math.prod(sizes.values())


def _elements(shape: Shape) -> int:
    return math.prod(size for size in shape if size is not None)


def work_of(node: Node, works: Mapping[str, Work]) -> Work:
    return next((works[name] for name in node["outputs"] if name in works), Work(1, is_lower_bound=True))


def describe_share(part: Work, whole: Work) -> str:
    share = part.operations / max(whole.operations, 1)
    if 0 < share < 0.001:
        return "under 0.1% of the work"
    if 0.999 < share < 1:
        return "over 99.9% of the work"
    return f"{'about ' if whole.is_lower_bound and share < 1 else ''}{100 * share:.3g}% of the work"


@dataclass(frozen=True)
class Shares:
    on_npu: Work
    unasked_on_cpu: Work
    whole: Work


def shares_of_work(model: Model, report: Report) -> Shares | None:
    """None if a precompiled model has nodes on the CPU, since its binary does not tell its work."""
    on_npu, on_cpu = nodes_on(report, "npu"), nodes_on(report, "cpu")
    if not on_cpu:
        return Shares(Work(1), Work(0), Work(1))
    if model.is_precompiled:
        return None
    with preoptimised(model) as optimised:
        works = work_by_value(optimised)
    unasked = [node for node in on_cpu if node["cause"] != "requested"]
    return Shares(
        *(sum((work_of(node, works) for node in nodes), Work(0)) for nodes in (on_npu, unasked, on_npu + on_cpu))
    )
