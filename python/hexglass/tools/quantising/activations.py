"""Joins activations that are spelled out, since each step would be rounded, and HTP has some only as a whole."""

import math
from collections.abc import Callable

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from hexglass.model.signature import Array
from hexglass.tools.quantising.editing import GraphIndex

_STEPS = ("Add", "Clip", "Div", "Erf", "HardSigmoid", "Mul", "Pow", "Sub", "Tanh")
_POINTS = np.linspace(-12, 12, 193, dtype=np.float32)
# The tanh form of GELU is within 0.0005 of the exact one, and finer than HTP's table.
_TOLERANCE = 1e-3
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "Gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


def join_activations(index: GraphIndex) -> None:
    """Any chain of steps on one value and scalars counts, if it computes the same function."""
    chains: dict[str, str] = {}
    replacements = {}
    for node in index.graph.node:
        operands = [name for name in node.input if name and index.scalar(name) is None]
        if node.op_type not in _STEPS or not operands or not all(map(index.is_float, operands)):
            continue
        if node.op_type == "Pow" and index.scalar(node.input[1]) == 2:
            replacements[node.name] = [onnx.helper.make_node("Mul", [node.input[0]] * 2, node.output, node.name)]
        # The nearest value that all its operands come from.
        source = next(
            (
                name
                for name in _sources(operands[0], chains)
                if all(name in _sources(other, chains) for other in operands)
            ),
            None,
        )
        if source is None:
            continue
        chains[node.output[0]] = source
        for start in _sources(node.output[0], chains)[1:] if node.op_type in ("Div", "Mul") else ():
            if op_type := _function_of(index, start, node):
                replacements[node.name] = [onnx.helper.make_node(op_type, [start], node.output, node.name)]
    index.replace(dict(replacements))


def _sources(name: str, chains: dict[str, str]) -> list[str]:
    """`name`, and the values of which it is a function, nearest first."""
    longest, found = 8, [name]
    while found[-1] in chains and len(found) < longest:
        found.append(chains[found[-1]])
    return found


def _function_of(index: GraphIndex, start: str, last: onnx.NodeProto) -> str | None:
    nodes: dict[str, onnx.NodeProto] = {}
    feed = {start: _POINTS}

    def add(node: onnx.NodeProto) -> None:
        for name in filter(None, node.input):
            if name in index.constants:
                feed[name] = index.values(name).reshape(())
            elif name != start and name not in nodes:
                add(index.producers[name])
        nodes[node.output[0]] = node

    add(last)
    if len(nodes) < 2 or index.rank(start) != index.rank(last.output[0]):
        return None
    inputs = [onnx.ValueInfoProto(name=name) for name in feed]
    graph = onnx.helper.make_graph(list(nodes.values()), "chain", inputs, [onnx.ValueInfoProto(name=last.output[0])])
    with np.errstate(all="ignore"):
        (results,) = ReferenceEvaluator(onnx.helper.make_model(graph)).run(None, feed)
    return next(
        (name for name, function in _FUNCTIONS.items() if np.allclose(results, function(_POINTS), 0, _TOLERANCE)), None
    )
