"""Graphs of up to 20 steps on tiny tensors. Each step takes a value, and all that there are so far."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from bench.differential.building import INTEGERS, Builder, UnfitError, need
from bench.differential.values import Value

Step = Callable[[Builder, Value, list[Value]], Value]

_EXTENTS = (1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 32, 33, 64)
_FEWEST_STEPS, _MOST_STEPS = 2, 20


def _partner(net: Builder, x: Value, values: list[Value]) -> Value:
    """Of the same type, and of a shape that broadcasts: an earlier value or weight, or a new one."""

    def suits(other: Value) -> bool:
        pairs = zip(x.shape[::-1], other.shape[::-1], strict=False)
        return other.array.dtype == x.array.dtype and all(a == b or 1 in (a, b) for a, b in pairs)

    if (known := list(filter(suits, values + net.drawn))) and net.random.random() < 0.6:
        return net.pick(*known)  # type: ignore[no-any-return]
    shape = tuple(net.pick(extent, extent, 1) for extent in x.shape[net.random.integers(len(x.shape) + 1) :])
    return net.pick(net.input, net.shared)(net.draw(shape, x.array.dtype))  # type: ignore[no-any-return]


def unary(net: Builder, x: Value, values: list[Value]) -> Value:
    need(x.array.dtype.kind in "fi")
    if not x.is_float or net.random.random() < 0.4:
        return net.node(net.pick("Neg", "Abs", "Relu" if x.is_float else "Sign"), x)
    if net.random.random() < 0.2:
        return net.node("Clip", x, np.float32(net.pick(-1, 0)), np.float32(net.pick(0.5, 6)))
    op_type = net.pick("Tanh", "Sigmoid", "Exp", "Erf", "Gelu", "LeakyRelu", "HardSwish", "Softplus", "Sin", "Elu")
    return net.node(op_type, x)


def binary(net: Builder, x: Value, values: list[Value]) -> Value:
    if x.array.dtype == bool:
        return net.node(net.pick("And", "Or", "Xor"), x, _partner(net, x, values))
    if net.random.random() < 0.15:
        divisor = np.asarray(net.pick(2, 3, 4, 7), x.array.dtype)
        return net.node("Div" if x.is_float else net.pick("Div", "Mod"), x, divisor)
    op_type, other = net.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), _partner(net, x, values)
    # An integer that wraps around 32 bits on the CPU is a stated limit.
    need(op_type != "Mul" or np.abs(x.array.astype(float)).max() * np.abs(other.array.astype(float)).max() < 2**30)
    return net.node(op_type, *net.pick((x, other), (other, x)))


def choice(net: Builder, x: Value, values: list[Value]) -> Value:
    other = _partner(net, x, values)
    need(x.is_exact and other.is_exact and x.array.dtype != bool)
    condition = net.node(net.pick("Less", "GreaterOrEqual", "Equal"), x, other)
    if x.array.itemsize == 1 or net.random.random() < 0.4:
        return condition
    return net.node("Where", condition, x, _partner(net, x, values))


def conversion(net: Builder, x: Value, values: list[Value]) -> Value:
    dtype = np.dtype(net.pick(np.float32, np.float32, bool, *INTEGERS))
    need(x.is_exact and dtype != x.array.dtype and not (x.is_float and dtype.itemsize == 1 and dtype.kind != "b"))
    return net.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


def reshaping(net: Builder, x: Value, values: list[Value]) -> Value:
    if net.random.random() < 0.5 and x.shape:
        return net.node("Transpose", x, perm=net.random.permutation(len(x.shape)).tolist())
    shape, left = [], x.array.size
    for _ in range(net.random.integers(5)):
        shape.append(net.pick(*(extent for extent in range(1, left + 1) if left % extent == 0)))
        left //= shape[-1]
    return net.node("Reshape", x, net.random.permutation([*shape, left]))


def cutting(net: Builder, x: Value, values: list[Value]) -> Value:
    axis = net.axis(x)
    extent = x.shape[axis]
    if net.random.random() < 0.5:
        begin, end = sorted(net.random.choice(extent + 1, 2, replace=False).tolist())
        step = net.pick(1, 1, 2, -1)
        return net.node("Slice", x, *([n] for n in ((begin, end) if step > 0 else (end - 1, -999))), [axis], [step])
    indices = np.asarray(net.random.integers(-extent, extent, net.pick((), (3,), (2, 2))))
    return net.node("Gather", x, net.pick(net.input, net.constant)(indices), axis=axis)


def joining(net: Builder, x: Value, values: list[Value]) -> Value:
    axis, kind = net.axis(x), net.pick("Concat", "Concat", "Pad", "Tile", "Expand")
    if kind == "Concat":
        alike = [other for other in values if (other.shape, other.array.dtype) == (x.shape, x.array.dtype)]
        new = net.shared(net.draw(x.shape, x.array.dtype))
        return net.node("Concat", *net.pick((x, net.pick(*alike)), (new, x), (x, new, x)), axis=axis)
    if kind == "Pad":
        need(x.array.dtype != bool and x.shape[axis] > 2)
        pads = np.zeros((2, len(x.shape)), np.int64)
        pads[:, axis] = net.random.integers(3, size=2)
        return net.node("Pad", x, pads.ravel(), mode=net.pick("constant", "constant", "edge", "reflect"))
    if kind == "Tile":
        return net.node("Tile", x, [1 + (each == axis) for each in range(len(x.shape))])
    return net.node("Expand", x, [net.pick(1, 2), *(net.pick(1, 3) if extent == 1 else 1 for extent in x.shape)])


def reduction(net: Builder, x: Value, values: list[Value]) -> Value:
    axis, kind = net.axis(x), net.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "CumSum", "ArgMax")
    need(x.array.itemsize >= 4 and (x.is_float or kind != "ReduceMean"))
    need(np.abs(x.array.astype(float)).sum() < 2**30)
    if kind == "ArgMax":
        need(x.is_exact)
        return net.node(kind, x, axis=axis, keepdims=net.pick(0, 1))
    if kind == "CumSum":
        return net.node(kind, x, np.int64(axis))
    axes = sorted({axis, net.axis(x)})
    return net.node(kind, x, axes, keepdims=net.pick(0, 1))


def normalisation(net: Builder, x: Value, values: list[Value]) -> Value:
    need(x.is_float and x.shape)
    if net.random.random() < 0.5:
        return net.node("Softmax", x, axis=net.axis(x))
    need(x.array.std(-1).min() > 0.05 * np.abs(x.array).max() > 0)
    return net.node("LayerNormalization", x, *(net.draw(x.shape[-1:], "f") for _ in range(2)))


def _weights(net: Builder, shape: tuple[int, ...], depth: int, values: list[Value]) -> Value:
    shared = [weight for weight in net.drawn if weight.shape == shape and weight.is_float]
    return net.pick(*shared, net.shared(net.draw(shape, "f", depth**-0.5)))  # type: ignore[no-any-return]


def product(net: Builder, x: Value, values: list[Value]) -> Value:
    need(x.is_float and x.shape)
    depth = x.shape[-1]
    if len(x.shape) > 1 and net.random.random() < 0.3:
        order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
        return net.node("MatMul", x, net.node("Transpose", x, perm=order))
    weights = _weights(net, (depth, net.pick(depth, *_EXTENTS)), depth, values)
    return net.node("MatMul", x, weights)


def window(net: Builder, x: Value, values: list[Value]) -> Value:
    need(x.is_float and len(x.shape) in (3, 4))
    rank, channels = len(x.shape) - 2, x.shape[1]
    size = net.pick(1, 2, 3, 3)
    padding = net.pick(0, size // 2)
    need(min(x.shape[2:]) >= size)
    attributes: dict[str, Any] = {"strides": [net.pick(1, 1, 2)] * rank, "pads": [padding] * 2 * rank}
    if net.random.random() < 0.35:
        op_type = net.pick("MaxPool", "AveragePool")
        return net.node(op_type, x, kernel_shape=[size] * rank, **attributes)
    groups = net.pick(1, 1, *(count for count in (2, 4, channels) if channels % count == 0))
    shape = (groups * net.pick(1, 2, 3, 8), channels // groups, *[size] * rank)
    operands = _weights(net, shape, math.prod(shape[1:]), values), net.draw(shape[:1], "f")
    return net.node("Conv", x, *operands, group=groups, **attributes)


def on_the_cpu(net: Builder, x: Value, values: list[Value]) -> Value:
    """HTP has no doubles, so this splits the graph."""
    need(x.is_float and type(net) is Builder and net.chance(0.3))
    with net.wide():
        negated = net.node("Neg", net.node("Cast", x, to=TensorProto.DOUBLE))
    return net.node("Cast", negated, to=TensorProto.FLOAT)


_STEPS: tuple[Step, ...] = (
    *(unary, binary, reshaping) * 3,
    *(cutting, joining, reduction, product, window) * 2,
    *(window, choice, conversion, normalisation, on_the_cpu),
)


def grow(net: Builder, dtype: Any) -> list[Value]:
    """Returns the outputs."""
    shape = [net.pick(*_EXTENTS) for _ in range(net.pick(0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6))]
    while np.prod(shape) > 2048:
        shape[int(np.argmax(shape))] = net.pick(1, 2, 4)
    net.largest_integer = 2**27
    values = [net.input(net.draw(shape, dtype))]
    wanted, read = net.between(_FEWEST_STEPS, _MOST_STEPS), set[str]()
    for _ in range(10 * _MOST_STEPS):
        known = len(net.nodes)
        with suppress(UnfitError):
            result = net.pick(*_STEPS)(net, net.pick(values[-1], values[-1], net.pick(*values)), values)
            need(result.can_be_judged and result.largest <= (200 if result.is_float else 2**30))
            values.append(result)
            read.update(name for node in net.nodes[known:] for name in node.input)
        if len(values) > wanted:
            break
    return [x for x in values[1:] if x.name not in read or net.chance(0.1)]
