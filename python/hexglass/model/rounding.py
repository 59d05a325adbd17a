"""Whether a model rounds its activations, or only stores its weights in few bits."""

from collections.abc import Iterable, Mapping

import onnx

from hexglass.model.loading import QUANTISED_OPS, Model

_Functions = Mapping[tuple[str, str], onnx.FunctionProto]

# They pick from their first input, so that of weights they give weights, as a lookup in a quantised embedding does.
_PICKERS = ("Expand", "Gather", "GatherElements", "GatherND", "Reshape", "Slice", "Squeeze", "Tile", "Unsqueeze")
_FLOAT_PRODUCTS = ("MatMulNBits",)


def quantises_activations(model: Model) -> bool:
    """Only then can two right runs round a value to different steps. Quantised weights are the same on both sides."""
    functions = {(function.domain, function.name): function for function in model.proto.functions}
    return _graph_quantises(model.proto.graph, set(), functions)


def _graph_quantises(graph: onnx.GraphProto, outer_weights: set[str], functions: _Functions) -> bool:
    weights = outer_weights - {value.name for value in graph.input}
    weights.update(tensor.name for tensor in graph.initializer)
    weights.update(sparse.values.name for sparse in graph.sparse_initializer)
    return _nodes_quantise(graph.node, weights, functions)


def _nodes_quantise(nodes: Iterable[onnx.NodeProto], weights: set[str], functions: _Functions) -> bool:
    """Adds to `weights` the values that are made from weights alone."""
    for node in nodes:
        bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        read = node.input[:1] if node.op_type in (*_PICKERS, "DequantizeLinear") else node.input
        if (key := (node.domain, node.op_type)) in functions:
            function, others = functions[key], {name: each for name, each in functions.items() if name != key}
            inner = {name for name, given in zip(function.input, node.input, strict=False) if given in weights}
            if _nodes_quantise(function.node, inner, others):
                return True
            weights.update(given for name, given in zip(function.output, node.output, strict=False) if name in inner)
        elif bodies:
            if any(_graph_quantises(body, weights, functions) for body in bodies):
                return True
        elif weights.issuperset(filter(None, read)):
            weights.update(node.output)
        elif node.op_type.startswith(QUANTISED_OPS) and not node.op_type.startswith(_FLOAT_PRODUCTS):
            return True
    return False
