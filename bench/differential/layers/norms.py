"""Norms as single operators, and in the spellings of exporters, with the near misses that a pattern must not take."""

import math
from collections.abc import Sequence

from bench.differential import sizes
from bench.differential.building import Builder, need
from bench.differential.layers.windows import spatial_rank
from bench.differential.values import Value


def _epsilon(net: Builder) -> float:
    return float(net.pick(1e-5, 1e-5, 1e-6, 1e-12, 1e-3))


def _gain_and_offset(net: Builder, shape: Sequence[int]) -> list[object]:
    return [net.draw(shape, scale=0.3, mean=1), net.draw(shape, scale=0.5)]


def _affine(net: Builder, y: Value, shape: Sequence[int]) -> Value:
    for op_type, mean, probability in (("Mul", 1, 0.8), ("Add", 0, 0.6)):
        if net.chance(probability):
            extents = sizes.broadcast_from(net, y.shape) if net.chance(0.15) else shape
            operand = net.draw(extents, scale=0.4, mean=mean)
            y = net.either_way(op_type, y, net.input(operand) if net.chance(0.1) else operand)
    return y


def _normalised_axes(net: Builder, x: Value) -> tuple[list[int], list[int]]:
    """And the shape of a weight along them."""
    need(x.rank)
    axes = [-1] if net.chance(0.75) else net.pick([net.axis(x) - x.rank], list(range(net.axis(x) - x.rank, 0)))
    need(math.prod(x.shape[axis] for axis in axes) >= 4)
    return axes, [x.shape[axis] if axis in axes else 1 for axis in range(axes[0], 0)]


def _square(net: Builder, x: Value) -> Value:
    return net.node("Pow", x, 2.0) if net.chance(0.6) else net.node("Mul", x, x)


def _mean(net: Builder, x: Value, axes: list[int]) -> Value:
    if net.chance(0.8):
        return net.reduce("ReduceMean", x, axes)
    total, count = net.reduce("ReduceSum", x, axes), math.prod(x.shape[axis] for axis in axes)
    return net.node("Div", total, float(count)) if net.chance(0.5) else net.either_way("Mul", total, 1 / count)


def _over_root(net: Builder, x: Value, variance: Value) -> tuple[str, Value, Value]:
    """The last step, which its caller takes outside `wide`."""
    padded = net.either_way("Add", variance, _epsilon(net))
    match net.pick("divide", "divide", "reciprocal", "one over", "power"):
        case "divide":
            return "Div", x, net.node("Sqrt", padded)
        case "reciprocal":
            return "Mul", x, net.node("Reciprocal", net.node("Sqrt", padded))
        case "one over":
            return "Mul", x, net.node("Div", 1.0, net.node("Sqrt", padded))
    return "Mul", net.node("Pow", padded, -0.5), x


def layer_norm(net: Builder, x: Value) -> Value:
    need(x.rank)
    axis = -1 if net.chance(0.85) else net.axis(x)
    need(math.prod(x.shape[axis:]) >= 4)
    operands = _gain_and_offset(net, x.shape[axis:])[: net.pick(1, 2, 2, 2)]
    return net.node("LayerNormalization", x, *operands, axis=axis, epsilon=_epsilon(net))


def spelled_layer_norm(net: Builder, x: Value) -> Value:
    axes, shape = _normalised_axes(net, x)
    with net.wide():
        mean = _mean(net, x, axes)
        centred = net.node("Sub", x, mean)
        if net.chance(0.75):
            variance = _mean(net, _square(net, centred), axes)
        else:
            variance = net.node("Sub", _mean(net, _square(net, x), axes), _square(net, mean))
            variance = net.either_way("Max", variance, 0.0) if net.chance(0.5) else variance
        last = _over_root(net, net.node("Sub", x, mean) if net.chance(0.2) else centred, variance)
    return _affine(net, net.node(*last), shape)


def rms_norm(net: Builder, x: Value) -> Value:
    axes, shape = _normalised_axes(net, x)
    if axes[-1] == -1 and net.chance(0.3):
        op_type = "RMSNormalization" if net.opset >= 23 else "SimplifiedLayerNormalization"
        y = net.node(op_type, x, _gain_and_offset(net, shape)[0], axis=axes[0], epsilon=_epsilon(net))
        return _affine(net, y, shape) if net.chance(0.3) else y
    with net.wide():
        last = _over_root(net, x, _mean(net, _square(net, x), axes))
    return _affine(net, net.node(*last), shape)


def l2_norm(net: Builder, x: Value) -> Value:
    axis = net.pick(-1, -1, net.axis(x))
    need(x.shape[axis] >= 4)
    if net.chance(0.2):
        return net.node("LpNormalization", x, axis=axis, p=net.pick(1, 2, 2))
    with net.wide():
        if net.chance(0.6):
            length = net.reduce("ReduceL2", x, [axis])
        else:
            length = net.node("Sqrt", net.reduce("ReduceSum", _square(net, x), [axis]))
        floors = [net.pick(1e-12, 1e-6, float(length.array.mean())) for _ in range(net.pick(1, 1, 2))]
        if op_type := net.pick("Max", "Max", "Clip", "Add", None):
            length = net.node(op_type, length, *(floors if op_type == "Max" else floors[:1]))
        if net.chance(0.3):
            length = net.node("Expand", length, list(x.shape))
    return net.node("Div", x, length)


def batch_norm(net: Builder, x: Value) -> Value:
    need(x.rank > 1)
    channels = x.shape[1:2]
    statistics = net.draw(channels, scale=0.3), abs(net.draw(channels)) + 0.25
    return net.node("BatchNormalization", x, *_gain_and_offset(net, channels), *statistics)


def image_norm(net: Builder, x: Value) -> Value:
    rank, (count, channels) = spatial_rank(x), x.shape[:2]
    groups = net.pick(channels, sizes.divisor(net, channels, 32))
    need(x.array.size >= 4 * count * groups)
    if net.chance(0.08):
        return net.node("LRN", x, size=net.pick(3, 5), alpha=net.pick(1e-4, 0.1))
    if groups == channels:
        return net.node("InstanceNormalization", x, *_gain_and_offset(net, [channels]))
    if net.opset >= 21 and net.chance(0.5):
        return net.node("GroupNormalization", x, *_gain_and_offset(net, [channels]), num_groups=groups)
    y = net.node("InstanceNormalization", net.node("Reshape", x, [0, groups, -1]), [1.0] * groups, [0.0] * groups)
    return _affine(net, net.node("Reshape", y, list(x.shape)), [channels, *[1] * rank])
