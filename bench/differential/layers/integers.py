"""Arithmetic on integers, and the forms of quantised models that spell it out."""

import math
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from bench.differential import sizes
from bench.differential.building import Builder, need
from bench.differential.layers.movement import like
from bench.differential.layers.windows import window
from bench.differential.noise import rms
from bench.differential.quantising import Encoding
from bench.differential.values import Value

# Beyond this, docs/limits.md does not promise every digit of a computed integer.
_EXACT = 2**24


def arithmetic(net: Builder, x: Value) -> Value:
    need(x.array.dtype.kind in "iu")
    op_type = net.pick("Add", "Sub", "Mul", "Max", "Min", "Div", "Mod", "Neg", "Abs", "Clip", "BitwiseAnd")
    need(op_type in ("Max", "Min") or x.largest < _EXACT)
    scalar = x.array.dtype.type
    if op_type in ("Neg", "Abs"):
        return net.node(op_type, x)
    if op_type == "Clip":
        return net.node(op_type, x, scalar(0), scalar(net.pick(1, 7, 127)))
    if op_type in ("Mul", "Div", "Mod"):
        need(op_type != "Mul" or x.largest * 100 < _EXACT)
        return net.node(op_type, x, scalar(net.pick(2, 3, 7, 8, 49, 77, 100)))
    return net.either_way(op_type, x, like(net, x, sizes.broadcast_from(net, x.shape)))


def comparison(net: Builder, x: Value) -> Value:
    need(x.is_exact and x.array.dtype != bool)
    op_type = net.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    truth = net.node(op_type, x, like(net, x, sizes.broadcast_from(net, x.shape)))
    if net.chance(0.3):
        truth = net.node(net.pick("And", "Or", "Xor"), truth, like(net, truth, sizes.broadcast_from(net, x.shape)))
    return net.node("Where", truth, x, net.draw((), x.array.dtype)) if net.chance(0.4) else truth


def conversion(net: Builder, x: Value) -> Value:
    dtype = np.dtype(net.pick(np.float32, np.int32, np.int64, bool))
    need(x.is_exact and dtype != x.array.dtype and x.largest < _EXACT)
    return net.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def reduction(net: Builder, x: Value) -> Value:
    axis, op_type = net.axis(x), net.pick("ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin")
    need(not x.is_float and x.largest * x.shape[axis] < _EXACT)
    return net.reduce(op_type, x, [axis], net.pick(0, 1))


def dequantisation(net: Builder, x: Value) -> Value:
    need(x.array.dtype in (np.int8, np.uint8, np.int32) and x.largest)
    scale, axis = net.pick(1, 10, 0.1) / x.largest, net.axis(x)
    if net.chance(0.25):
        return net.node("DequantizeLinear", x, scale * net.random.uniform(0.5, 1, x.shape[axis]), axis=axis)
    return net.node("DequantizeLinear", x, scale)


def _bytes(net: Builder, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """Weights and their zero point. They keep to 7 bits, whose products no processor saturates."""
    need(math.prod(shape) <= 300_000)
    steps = np.clip(np.rint(net.random.normal(0, 20, shape)), -63, 63)
    zero_point = np.uint8(net.pick(128, 120)) if net.chance(0.4) else np.int8(0)
    return (steps + zero_point).astype(zero_point.dtype), zero_point


def _product(net: Builder, x: Value) -> tuple[str, Any, Any, dict[str, Any]]:
    """The kind of a product, its weights, their zero point, and its attributes."""
    need(x.rank > 1)
    width = net.pick(sizes.width(net), net.between(1, 32))
    if x.rank < 3 or net.chance(0.6):
        return "MatMul", *_bytes(net, (x.shape[-1], width)), {}
    attributes = window(net, x)
    groups = net.pick(1, 1, x.shape[1])
    shape = (width if groups == 1 else groups, x.shape[1] // groups, *attributes["kernel_shape"])
    return "Conv", *_bytes(net, shape), {**attributes, "group": groups}


def integer_product(net: Builder, x: Value) -> Value:
    need(x.array.itemsize == 1 and x.array.dtype != bool)
    kind, weights, zero_point, attributes = _product(net, x)
    # Without VNNI the CPU saturates these, since it is the signed side that must keep to 7 bits.
    need(not (kind == "Conv" and x.array.dtype == np.int8 and weights.dtype == np.uint8))
    y = net.node(f"{kind}Integer", x, weights, net.draw((), x.array.dtype), zero_point, **attributes)
    need(y.largest < _EXACT)
    return dequantisation(net, y) if net.chance(0.4) else y


def dynamic_product(net: Builder, x: Value) -> Value:
    """As ONNX Runtime's dynamic quantiser writes it. The NPU may skip the input's rounding, so that is noise."""
    need(x.is_float and x.is_exact and x.array.min() < x.array.max())
    kind, weights, zero_point, attributes = _product(net, x)
    with net.wide():
        steps, scale, offset = net.node_with_outputs(3, "DynamicQuantizeLinear", x)
        sums = net.node(f"{kind}Integer", steps, weights, offset, zero_point, **attributes)
        depth = weights.size // (weights.shape[0] if kind == "Conv" else weights.shape[1])
        spread = float(scale.array) / 2 * 20 * math.sqrt(depth)
        channels = sums.shape[-1:] if kind == "MatMul" else (sums.shape[1], *[1] * (sums.rank - 2))
        shape = net.pick((), channels, channels, sizes.broadcast_from(net, sums.shape))
        gains = net.random.uniform(0.3, 1, shape) / (20 * math.sqrt(depth))
        factor = net.either_way("Mul", scale, gains)
        y = net.either_way("Mul", net.node("Cast", sums, to=TensorProto.FLOAT), factor)
    return net.blurred(y, spread * rms(gains))


def linear_operator(net: Builder, x: Value) -> Value:
    """QLinearConv or QLinearMatMul. Its result may be a step off, so it is judged behind a DequantizeLinear."""
    need(x.array.dtype in (np.uint8, np.int8) and x.array.std() > 8)
    kind, weights, zero_point, attributes = _product(net, x)
    depth = weights.size // (weights.shape[0] if kind == "Conv" else weights.shape[1])
    centre, gain = np.asarray(x.array.mean()).astype(x.array.dtype), 1 / (20 * math.sqrt(depth))
    scale, reach = 1 / float(x.array.std()), net.pick(3, 5)
    result = Encoding.covering(-reach, net.pick(reach, 2 * reach), x.array.dtype)
    gains = gain * net.random.uniform(0.5, 1, len(weights)) if kind == "Conv" and net.chance(0.5) else gain
    operands = [x, scale, centre, weights, gains, np.full(np.shape(gains), zero_point), result.scale, result.zero_point]
    if kind == "Conv" and net.chance(0.7):
        operands.append(np.rint(net.random.normal(0, 0.3, len(weights)) / (scale * gains)).astype(np.int32))
    with net.wide():
        y = net.node("DequantizeLinear", net.node(f"QLinear{kind}", *operands, **attributes), *operands[6:8])
    return net.blurred(y, float(result.scale) / 2)


def block_product(net: Builder, x: Value) -> Value:
    """MatMulNBits."""
    need(x.is_float and x.rank)
    depth, width, bits, size = x.shape[-1], sizes.width(net), net.pick(4, 4, 4, 8), net.pick(16, 32, 32, 64, 128)
    need(depth * width <= 300_000)
    blocks = -(-depth // size)
    packed = net.random.integers(256, size=(width, blocks, size * bits // 8), dtype=np.uint8)
    scales = net.random.uniform(1, 3, (width, blocks)) / (2**bits * math.sqrt(depth))
    scales *= net.signs(scales.shape) if net.chance(0.5) else 1
    offsets = (
        net.random.integers(256, size=(width, -(-blocks * bits // 8)), dtype=np.uint8) if net.chance(0.4) else None
    )
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": size, "domain": "com.microsoft"}
    return net.node("MatMulNBits", x, packed, scales, offsets, **attributes)
