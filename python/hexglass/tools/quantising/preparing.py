"""The float model in the form that is to be quantised: with the same results, from the ops that HTP has in integers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import onnx.inliner

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.preoptimised import preoptimised
from hexglass.tools.quantising.activations import join_activations
from hexglass.tools.quantising.editing import GraphIndex
from hexglass.tools.quantising.masks import with_moderate_masks

# The first with QuantizeLinear to 16 bits. ONNX Runtime also joins spelled-out norms and GELUs from here on.
_OPSET, _IR_VERSION = 21, 10


@contextmanager
def prepared(model: Model, samples: Sequence[Sample]) -> Iterator[Model]:
    """Its weights lie in a temporary folder."""
    with preoptimised(_upgraded(model)) as ready:
        index = GraphIndex(ready)
        if not any(index.is_float(name) for name in index.varying()):
            raise HexglassError("the model computes nothing in float32, so there is nothing to quantise")
        for step in join_activations, _join_biases, _separate_roles:
            step(GraphIndex(ready))
        ready.proto.CopyFrom(onnx.shape_inference.infer_shapes(ready.proto))
        yield with_moderate_masks(ready, samples)


def _upgraded(model: Model) -> Model:
    proto = onnx.inliner.inline_local_functions(model.proto) if model.proto.functions else model.proto
    opset = max((entry.version for entry in proto.opset_import if entry.domain in ("", "ai.onnx")), default=_OPSET)
    try:
        proto = onnx.version_converter.convert_version(proto, max(opset, _OPSET))
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise HexglassError(
            f"16 bits take opset {_OPSET}, and ONNX cannot convert the model to that: {error}"
        ) from error
    proto.ir_version = max(proto.ir_version, _IR_VERSION)
    # Old exports list their weights as inputs, which would keep them from being constants.
    constants = {tensor.name for tensor in proto.graph.initializer}
    inputs = [value for value in proto.graph.input if value.name not in constants]
    proto.graph.ClearField("input")
    proto.graph.input.extend(inputs)
    return Model(proto, model.folder)


def _join_biases(index: GraphIndex) -> None:
    """MatMul and Add become Gemm, which adds in 32 bits. ONNX Runtime does that only where all shapes are fixed."""
    replacements = {}
    for node in index.graph.node:
        weights = index.constants.get(node.input[-1]) if node.op_type == "MatMul" else None
        adding = index.sole_reader(node.output[0], "Add") if weights and len(weights.dims) == 2 else None
        if not (weights and adding and index.is_float(weights.name)) or (index.rank(node.input[0]) or 2) < 2:
            continue
        x, (depth, width) = node.input[0], weights.dims
        bias = adding.input[adding.input[0] == node.output[0]]
        if bias not in index.constants or list(index.constants[bias].dims) != [width]:
            continue
        rows = index.new_node(node.name, "Reshape", x, index.new_constant("rows", np.array([-1, depth], np.int64)))
        product = index.new_node(node.name, "Gemm", rows.output[0], weights.name, bias)
        outer = index.new_node(node.name, "Shape", x, end=-1)
        shape = index.new_node(
            node.name, "Concat", outer.output[0], index.new_constant("width", np.array([width], np.int64)), axis=0
        )
        result = onnx.helper.make_node("Reshape", [product.output[0], shape.output[0]], adding.output, adding.name)
        replacements[adding.name] = [rows, product, outer, shape, result]
    index.replace(dict(replacements))


def _separate_roles(index: GraphIndex) -> None:
    """A constant that is both a table and a weight, say, needs a form for each."""
    copies: dict[tuple[str, str, int], str] = {}
    used = set()
    for node in index.graph.node:
        for position, name in enumerate(node.input):
            if name not in index.constants or not index.is_float(name):
                continue
            role = name, node.op_type, position
            if role not in copies and name in used:
                twin = index.graph.initializer.add()
                twin.CopyFrom(index.constants[name])
                twin.name = copies[role] = index.new_name(name)
            used.add(name)
            node.input[position] = copies.setdefault(role, name)
