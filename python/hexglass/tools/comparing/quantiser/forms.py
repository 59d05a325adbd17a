"""Other forms of a model, in which the effect of one rounding can be seen."""

import copy
from collections.abc import Collection, Iterator, Mapping

import onnx
from onnx.helper import make_node

from hexglass.model.encodings import (
    DEQUANTISE,
    INTEGER_PRODUCTS,
    MOVERS,
    QUANTISE,
    Encoding,
    Operands,
    allow_conversions,
    conversion,
    find_encodings,
    input_at,
    integer_attribute,
    quantised_operands,
    store_parameters,
)
from hexglass.model.loading import Model

# From opset 18, ReduceMean has no attribute for the quantised form's axes.
_LEFT_AS_THEY_ARE = (QUANTISE, DEQUANTISE, "QLinearReduceMean")
_BIAS_POSITIONS = {"QLinearConv": 8, "QGemm": 6}
_QUANTISED_FORMS_ATTRIBUTES = ("channels_last", "opset")


def as_qdq(model: Model) -> Model:
    """Each op on integers becomes a float op of the same name, between DequantizeLinear and QuantizeLinear."""
    proto = copy.deepcopy(model.proto)
    allow_conversions(proto)
    encodings = find_encodings(model)
    producers = {name: node for node in model.proto.graph.node for name in node.output}
    weights = {tensor.name for tensor in model.proto.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in model.proto.graph.node:
        operands = None if node.op_type in _LEFT_AS_THEY_ARE else quantised_operands(node)
        if operands and not integer_attribute(node, "channels_last", 0):
            nodes += _float_op(node, operands)
        elif node.op_type in MOVERS and _moves_activations(node, encodings, producers):
            nodes += _float_mover(node, store_parameters(encodings[node.output[0]], node.output[0], proto.graph))
        else:
            nodes += [node, *_dynamic_ops_weights(node, producers, weights)]
    del proto.graph.node[:]
    proto.graph.node.extend(nodes)
    return Model(proto, model.folder)


def _float_op(node: onnx.NodeProto, operands: Operands) -> Iterator[onnx.NodeProto]:
    op_type = node.op_type.removeprefix("QLinear").removeprefix("Q")
    channel_axis = 0 if op_type == "Conv" or integer_attribute(node, "transB", 0) else -1
    inputs = list(node.input[:1]) if op_type == "Where" else []
    for position in operands.quantised:
        inputs.append(f"{node.name} (input {position})")
        yield conversion(DEQUANTISE, node.input[position : position + 3], inputs[-1], axis=channel_axis)
    if bias := input_at(node, _BIAS_POSITIONS.get(node.op_type)):
        inputs.append(f"{node.name} (bias)")
        yield make_node("Mul", [node.input[1], node.input[4]], [f"{node.name} (bias scale)"])
        yield conversion(DEQUANTISE, [bias, f"{node.name} (bias scale)"], inputs[-1], axis=-1)

    is_quantised = bool(input_at(node, operands.output_scale))
    result = make_node(op_type, inputs, [f"{node.name} (unrounded)"] if is_quantised else node.output, node.name)
    result.attribute.extend(each for each in node.attribute if each.name not in _QUANTISED_FORMS_ATTRIBUTES)
    if op_type == "Gemm":
        # QGemm's alpha scales the bias too.
        result.attribute.extend(onnx.helper.make_attribute("beta", a.f) for a in node.attribute if a.name == "alpha")
    yield result
    if is_quantised:
        yield conversion(QUANTISE, [result.output[0], *node.input[operands.output_scale :][:2]], node.output[0])


def _moves_activations(
    node: onnx.NodeProto, encodings: Mapping[str, Encoding], producers: Mapping[str, onnx.NodeProto]
) -> bool:
    source = producers.get(node.input[0])
    # Pad has a second operand in the integers' type.
    is_plain = len(node.output) == 1 and node.op_type != "Pad"
    is_on_integers = source is not None and source.op_type != DEQUANTISE and node.input[0] in encodings
    return is_plain and is_on_integers and node.output[0] in encodings and encodings[node.output[0]].scale.size == 1


def _float_mover(node: onnx.NodeProto, parameters: list[str]) -> Iterator[onnx.NodeProto]:
    mover = copy.deepcopy(node)
    mover.input[0], mover.output[0] = f"{node.name} (input 0)", f"{node.name} (unrounded)"
    yield conversion(DEQUANTISE, [node.input[0], *parameters], mover.input[0])
    yield mover
    yield conversion(QUANTISE, [mover.output[0], *parameters], node.output[0])


def _dynamic_ops_weights(
    scaling: onnx.NodeProto, producers: Mapping[str, onnx.NodeProto], weights: Collection[str]
) -> Iterator[onnx.NodeProto]:
    """For Mul(Cast(integer product), Mul(input's scale, weights' scale)): a DQ of the weights, which nothing reads."""
    sources = {producers[name].op_type: producers[name] for name in scaling.input if name in producers}
    if scaling.op_type != "Mul" or sources.keys() != {"Cast", "Mul"}:
        return
    product = producers.get(sources["Cast"].input[0])
    scale = next((name for name in sources["Mul"].input if name in weights), None)
    if product and product.op_type in INTEGER_PRODUCTS and scale and product.input[1] in weights:
        inputs = [product.input[1], scale, input_at(product, 3)]
        yield conversion(DEQUANTISE, inputs, f"{product.name} (weights)", axis=0 if "Conv" in product.op_type else -1)


def without_rounding(model: Model, integers: Collection[str], weights: Collection[str]) -> Model:
    """Whatever dequantises one of these results of QuantizeLinear gets that node's input instead.

    `weights` are kept finite: a float-min that was quantised can come back as minus infinity, and make NaN of a zero.
    """
    proto = copy.deepcopy(model.proto)
    unrounded = {node.output[0]: node.input[0] for node in proto.graph.node if node.op_type == QUANTISE}
    for node in list(proto.graph.node):
        if node.op_type == DEQUANTISE and node.input[0] in integers:
            node.CopyFrom(make_node("Identity", [unrounded[node.input[0]]], node.output, node.name))
        elif node.op_type == DEQUANTISE and (name := node.output[0]) in weights:
            node.output[0] = f"{name} (unclipped)"
            proto.graph.node.append(make_node("Clip", node.output, [name]))
    return Model(proto, model.folder)


def error_name(value: str) -> str:
    return f"hexglass.error:{value}"


def with_error_inputs(model: Model, element_types: Mapping[str, int]) -> Model:
    """To each of these results or weights, an input of any shape is added. So one session can try every error."""
    proto = copy.deepcopy(model.proto)
    graph = proto.graph

    def add_error(name: str) -> str:
        graph.input.append(onnx.helper.make_tensor_value_info(error_name(name), element_types[name], None))
        # ONNX Runtime sorts the nodes itself.
        graph.node.append(make_node("Add", [f"{name} (exact)", error_name(name)], [name]))
        return f"{name} (exact)"

    for node in list(graph.node):
        node.output[:] = [add_error(name) if name in element_types else name for name in node.output]
    declared = {value.name: value for value in graph.input}
    for tensor in graph.initializer:
        if (name := tensor.name) in element_types:
            tensor.name = add_error(name)
            if name in declared:
                declared[name].name = tensor.name
    return Model(proto, model.folder)
