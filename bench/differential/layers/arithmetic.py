"""Activations, products, reductions and recurrent cells."""

import math
from typing import Any

import numpy as np

from bench.differential import sizes
from bench.differential.building import Builder, need
from bench.differential.layers.movement import like
from bench.differential.layers.windows import bias, weights
from bench.differential.values import Value

_USUAL = ("Relu", "Relu", "Tanh", "Sigmoid", "Gelu", "HardSwish", "LeakyRelu")
_RARE = ("Abs", "Celu", "Cos", "Elu", "Erf", "Exp", "HardSigmoid", "Mish", "Neg", "Selu", "Sin", "Softplus", "Softsign")


def _spelled_gelu(net: Builder, x: Value) -> Value:
    if net.chance(0.5):
        curve = net.node("Erf", net.node(*net.pick(("Div", x, math.sqrt(2)), ("Mul", x, math.sqrt(0.5)))))
    else:
        cube = net.node("Pow", x, 3.0) if net.chance(0.5) else net.node("Mul", net.node("Mul", x, x), x)
        inner = net.either_way("Add", x, net.either_way("Mul", cube, 0.044715))
        curve = net.node("Tanh", net.either_way("Mul", inner, math.sqrt(2 / math.pi)))
    a, b, c = net.pick((x, 0.5, None), (x, None, 0.5), (None, 0.5, x))
    gate = net.either_way("Add", curve, 1.0)
    return net.either_way("Mul", net.either_way("Mul", a or gate, b or gate), c or gate)


def _for_each_channel(net: Builder, x: Value) -> tuple[int, ...]:
    return (x.shape[1], *[1] * (x.rank - 2)) if x.rank > 1 else ()


def activation(net: Builder, x: Value) -> Value:
    match net.pick(*["usual"] * 7, "rare", "rare", "rare", "clip", "silu", "gelu", "gate", "prelu", "snake"):
        case "usual":
            return net.node(net.pick(*_USUAL), x)
        case "rare":
            return net.node(net.pick(*_RARE), x)
        case "clip":
            return net.node("Clip", x, *net.pick((0.0, 6.0), (-1.0, 1.0), (0.0, 1.0), (None, 0.5)))
        case "silu":
            return net.either_way("Mul", x, net.node("Sigmoid", net.node("Mul", x, 1.702) if net.chance(0.3) else x))
        case "gelu":
            return _spelled_gelu(net, x)
        case "prelu":
            return net.node("PRelu", x, net.draw(net.pick((1,), _for_each_channel(net, x)), scale=0.2, mean=0.2))
        case "snake":
            rate = net.draw(_for_each_channel(net, x), scale=0.1, mean=1)
            wave = net.node("Pow", net.node("Sin", net.node("Mul", x, rate)), 2.0)
            return net.node("Add", x, net.node("Div", wave, rate))
    if net.chance(0.3):
        return net.either_way("Mul", x, net.node("Tanh", net.node("Softplus", x)))
    ramp = net.node("Clip", net.either_way("Add", x, net.pick(3.0, 3.0, 2.0)), 0.0, 6.0)
    return net.node("Div", net.either_way("Mul", x, ramp), 6.0)


def softmax(net: Builder, x: Value) -> Value:
    axis = net.pick(-1, -1, net.axis(x))
    if net.chance(0.3):
        x = net.node(net.pick("Mul", "Div"), x, net.pick(0.125, 0.5, 3.0))
    return net.node(net.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=axis)


def logarithm(net: Builder, x: Value) -> Value:
    """Formulas whose inner steps leave FP16's range, though their result does not."""
    with net.wide():
        if net.chance(0.5):
            inner = net.node("Softmax", x, axis=net.pick(-1, net.axis(x)))
        else:
            inner = net.either_way("Add", net.node("Exp", x), 1.0)
    return net.node("Log", inner)


def elementwise(net: Builder, x: Value) -> Value:
    op_type, shape = (
        net.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Pow"),
        sizes.broadcast_from(net, x.shape),
    )
    if op_type == "Div":
        return net.node("Div", x, net.pick(net.input, np.asarray)(net.draw(shape, scale=0.25, mean=2)))
    if op_type == "Pow":
        return net.node("Pow", net.node("Add", net.node("Abs", x), 0.25), net.pick(2.0, 3.0, 0.5, -0.5, -1.0, 0.3))
    return net.either_way(op_type, x, like(net, x, shape))


def dense(net: Builder, x: Value, width: int) -> Value:
    need(x.rank and x.array.size // x.shape[-1] * width <= net.most_elements)
    depth, offsets = x.shape[-1], bias(net, width)
    if x.rank == 2 and net.chance(0.6):
        is_transposed = net.pick(0, 1)
        matrix = weights(net, (width, depth) if is_transposed else (depth, width), depth)
        return net.node("Gemm", x, matrix, *offsets, transB=is_transposed)
    y = net.node("MatMul", x, weights(net, (depth, width), depth))
    return net.either_way("Add", y, offsets[0]) if offsets else y


def linear(net: Builder, x: Value) -> Value:
    return dense(net, x, sizes.width(net))


def product(net: Builder, x: Value) -> Value:
    """Of two computed tensors, or with the weights on the left."""
    need(x.rank > 1)
    extent, leading = net.pick(sizes.length, sizes.width, sizes.side)(net), x.shape[:-2]
    leading = net.pick(leading, leading, tuple(net.pick(each, 1) for each in leading), ())
    need(math.prod(leading) * extent * max(x.shape[-2:]) <= net.most_elements)
    match net.pick("right", "right", "left", "transposed", "einsum"):
        case "right":
            return net.node("MatMul", x, net.input(weights(net, (*leading, x.shape[-1], extent), x.shape[-1])))
        case "left":
            return net.node("MatMul", weights(net, (*leading, extent, x.shape[-2]), x.shape[-2]), x)
        case "transposed":
            other = net.input(weights(net, (*leading, extent, x.shape[-1]), x.shape[-1]))
            swapped = [*range(other.rank - 2), other.rank - 1, other.rank - 2]
            return net.node("MatMul", x, net.node("Transpose", other, perm=swapped))
    other = net.input(weights(net, (*x.shape[:-2], extent, x.shape[-1]), x.shape[-1]))
    return net.node("Einsum", x, other, equation=net.pick("...id,...jd->...ij", "...id,...jd->...ji"))


def reduction(net: Builder, x: Value) -> Value:
    axes = net.pick([-1], [net.axis(x)], sorted({net.axis(x), net.axis(x)}), range(net.axis(x), x.rank))
    kind = net.pick("Mean", "Mean", "Mean", "Sum", "Sum", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    if kind in ("Mean", "Sum") and net.chance(0.3):
        x = net.node("Pow", x, 2.0) if net.chance(0.5) else net.node("Mul", x, x)
    return net.reduce(f"Reduce{kind}", x, axes, net.pick(0, 1))


def running_sum(net: Builder, x: Value) -> Value:
    need(x.is_float or x.largest * max(x.shape) < 2**24)
    return net.node("CumSum", x, np.int64(net.axis(x)), exclusive=net.pick(0, 0, 1), reverse=net.pick(0, 0, 1))


def ranking(net: Builder, x: Value) -> Value:
    axis = net.pick(x.rank - 1, net.axis(x))
    need(x.is_exact)
    if net.chance(0.6):
        return net.node(net.pick("ArgMax", "ArgMax", "ArgMin"), x, axis=axis, keepdims=net.pick(0, 1))
    count = net.between(1, min(x.shape[axis], net.pick(5, 100)))
    return net.node_with_outputs(2, "TopK", x, [count], axis=axis, largest=net.pick(1, 1, 0))[net.between(0, 1)]


def recurrent(net: Builder, x: Value) -> Value:
    need(x.rank == 3)
    op_type, gates = net.pick(("LSTM", 4), ("LSTM", 4), ("GRU", 3), ("GRU", 3), ("RNN", 1))
    direction, hidden = net.pick("forward", "forward", "reverse", "bidirectional"), sizes.width(net)
    ways = 1 + (direction == "bidirectional")
    operands: list[Any] = [weights(net, (ways, gates * hidden, depth), 2 * depth) for depth in (x.shape[2], hidden)]
    operands += [net.draw((ways, 2 * gates * hidden), scale=0.2), None]
    if net.chance(0.5):
        operands += [net.input(net.draw((ways, x.shape[1], hidden), scale=0.5)) for _ in range(1 + (gates == 4))]
    attributes = {"linear_before_reset": net.pick(0, 1)} if op_type == "GRU" else {}
    results = net.node_with_outputs(2, op_type, x, *operands, hidden_size=hidden, direction=direction, **attributes)
    return results[net.chance(0.3)]


def embedding(net: Builder, x: Value) -> Value:
    rows = net.pick(2, 77, 512, 1000, 2049, 5000)
    need(x.rank > 1 and rows * x.shape[-1] <= 300_000)
    indices = net.input(net.random.integers(rows, size=x.shape[:-1]))
    return net.node("Add", net.node("Gather", net.draw((rows, x.shape[-1])), indices), x)
