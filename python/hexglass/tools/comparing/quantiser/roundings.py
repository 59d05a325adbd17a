"""The places where a model in QDQ form rounds, and what a float model calls the same values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx

from hexglass.model.encodings import DEQUANTISE, QUANTISE, QUANTISE_DYNAMICALLY, Encoding, find_encodings
from hexglass.model.loading import Model
from hexglass.model.values import constant_values

# ONNX Runtime's quantiser adds this to the name of a value that it stores as integers.
_INTEGERS_SUFFIX = "_quantized"
_FOLDED_INTO_RANGES = ("Relu", "Clip")


@dataclass(frozen=True)
class Rounding:
    node: str
    """The node that computes the value, or for a weight the one that uses it."""
    names: list[str]
    """What a float model may call the value."""
    rounded: str
    """The value in the quantised model. Where the scale is dynamic, it is yet to be rounded."""
    unrounded: str | None = None
    """None for a weight."""
    encoding: Encoding | None = None
    """None for a weight, and where the scale is dynamic."""
    weights_step: float = 0


def find_roundings(model: Model) -> Iterator[Rounding]:
    """In the order of the nodes."""
    graph = model.proto.graph
    encodings = find_encodings(model)
    producers = {name: node for node in graph.node for name in node.output}
    readers = _readers(graph)
    weights = {tensor.name for tensor in graph.initializer}
    scales = constant_values(model, {node.input[1] for node in graph.node if node.op_type == DEQUANTISE})
    for node in graph.node:
        if node.op_type == QUANTISE_DYNAMICALLY:
            yield Rounding(node.name, [node.input[0]], node.input[0], node.input[0])
        elif node.op_type == QUANTISE and (integers := node.output[0]) in encodings:
            source = node.input[0]
            restored = [reader.output[0] for reader in readers[integers] if reader.op_type == DEQUANTISE]
            names = [source, *restored, integers.removesuffix(_INTEGERS_SUFFIX)]
            yield Rounding(producers.get(source, node).name, names, integers, source, encodings[integers])
        elif node.op_type == DEQUANTISE and node.input[0] in weights and node.input[1] in scales:
            user = next((reader.name for reader in readers[node.output[0]]), node.name.removesuffix(" (weights)"))
            names = [node.input[0].removesuffix(_INTEGERS_SUFFIX), node.output[0]]
            yield Rounding(user, names, node.output[0], weights_step=float(np.max(scales[node.input[1]], initial=0)))


def counterparts(roundings: list[Rounding], model: Model, reference: Model) -> list[tuple[Rounding, str]]:
    """Those that `reference` has a value for, each with that value's name."""
    graph = reference.proto.graph
    present = {name for node in graph.node for name in node.output}
    present.update(value.name for values in (graph.input, graph.initializer) for value in values)
    kept = {name.removesuffix(_INTEGERS_SUFFIX) for node in model.proto.graph.node for name in node.output}
    # The range of a quantised op can do the work of the activation after it.
    folded = {
        name: reader.output[0]
        for name, (reader, *others) in _readers(graph).items()
        if not others and reader.op_type in _FOLDED_INTO_RANGES and reader.output[0] not in kept
    }
    pairs = []
    for rounding in roundings:
        if name := next((name for name in rounding.names if name in present), None):
            pairs.append((rounding, folded.get(name, name) if rounding.encoding else name))
    return pairs


def _readers(graph: onnx.GraphProto) -> dict[str, list[onnx.NodeProto]]:
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    return readers
