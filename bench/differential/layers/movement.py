"""Layers that only move elements, of any type."""

import math

import numpy as np

from bench.differential import sizes
from bench.differential.building import Builder, need
from bench.differential.values import Value


def like(net: Builder, x: Value, shape: sizes.Shape) -> object:
    """Another operand: an input or a constant."""
    need(math.prod(shape) <= net.most_elements)
    array = net.draw(shape, x.array.dtype)
    return net.input(array) if net.chance(0.5) else array


def _some_axes(net: Builder, x: Value) -> list[int]:
    need(x.rank)
    spatial = list(range(min(2, x.rank - 1), x.rank))
    return list(net.pick(spatial, spatial, [net.axis(x)], sorted({net.axis(x), net.axis(x)})))


def pad(net: Builder, x: Value) -> Value:
    mode = net.pick("constant", "constant", "edge", "reflect", "wrap")
    pads, amounts = np.zeros((2, x.rank), np.int64), (0, 1, 1, 1, 2, 3, 4, 7, 8, 15, 25, 40)
    style, amount = net.pick("even", "even", "front", "back", "any"), net.pick(*amounts[1:])
    for axis in _some_axes(net, x):
        sides = {"even": (amount, amount), "front": (amount, 0), "back": (0, amount)}
        pads[:, axis] = sides.get(style) or (net.pick(*amounts, -1), net.pick(*amounts, -1))
        need(mode in ("constant", "edge") or 0 <= pads[:, axis].min() <= pads[:, axis].max() < x.shape[axis])
        need(x.shape[axis] + np.minimum(pads[:, axis], 0).sum() > 0)
    need(math.prod(x.shape + pads.sum(0)) <= net.most_elements)
    filler = [net.draw((), x.array.dtype)] if mode == "constant" and net.chance(0.3) else []
    return net.node("Pad", x, pads.ravel(), *filler, mode=mode)


def cut(net: Builder, x: Value) -> Value:
    bounds = []
    for axis in _some_axes(net, x):
        extent = x.shape[axis]
        begin, half = net.between(0, extent - 1), (extent + 1) // 2
        anywhere = (begin, net.between(begin + 1, extent), net.pick(1, 1, 2, 3))
        edges = ((1, extent, 1), (0, -1, 1), (1, -1, 1), (0, half, 1), (half, extent, 1), (-1, extent, 1))
        start, end, step = net.pick(anywhere, anywhere, *edges, (net.pick(0, 1), extent, 2), (-1, -extent - 1, -1))
        bounds.append((start, end, axis, step))
    return net.node("Slice", x, *np.array(bounds).T.copy())


def shift(net: Builder, x: Value) -> Value:
    """By a few places along an axis: with zeros, as in a temporal shift, or round the end, as in Swin."""
    axis = net.axis(x)
    extent = x.shape[axis]
    places, is_forward = net.between(1, min(3, extent - 1)), net.chance(0.5)
    if net.chance(0.4):
        parts = [net.node("Slice", x, [begin], [end], [axis]) for begin, end in ((places, extent), (0, places))]
        return net.node("Concat", *parts, axis=axis)
    pads = np.zeros((2, x.rank), np.int64)
    pads[net.pick(0, 1), axis] = places
    begin, end = (0, extent - places) if is_forward else (places, extent)
    return net.node("Pad", net.node("Slice", x, [begin], [end], [axis]), pads.ravel())


def transpose(net: Builder, x: Value) -> Value:
    need(x.rank > 1)
    axes = list(range(x.rank))
    usual = ([*axes[:-2], axes[-1], axes[-2]], [0, *axes[2:], 1], [0, axes[-1], *axes[1:-1]])
    return net.node("Transpose", x, perm=net.pick(*usual, net.random.permutation(x.rank).tolist()))


def reshape(net: Builder, x: Value) -> Value:
    axis = net.axis(x)
    if axis + 1 < x.rank and net.chance(0.5):
        return net.node("Reshape", x, [*x.shape[:axis], -1, *x.shape[axis + 2 :]])
    return net.node("Reshape", x, [*x.shape[:axis], sizes.divisor(net, x.shape[axis]), -1, *x.shape[axis + 1 :]])


def shuffle(net: Builder, x: Value) -> Value:
    """As channels are shuffled, heads split and windows partitioned."""
    y = transpose(net, reshape(net, net.pick(x, x, reshape(net, x))))
    return net.node("Reshape", y, list(x.shape)) if net.chance(0.5) else reshape(net, y)


def concatenate(net: Builder, x: Value) -> Value:
    axis = net.axis(x)
    extents = [net.pick(1, x.shape[axis], net.between(1, 40)) for _ in range(net.pick(1, 1, 2, 3))]
    parts = [x, *(like(net, x, (*x.shape[:axis], extent, *x.shape[axis + 1 :])) for extent in extents)]
    return net.node("Concat", *(parts[index] for index in net.random.permutation(len(parts))), axis=axis)


def split(net: Builder, x: Value) -> Value:
    axis = net.axis(x)
    first = net.pick(x.shape[axis] // 2, net.between(1, x.shape[axis] - 1))
    a, b = net.node_with_outputs(2, "Split", x, [first, x.shape[axis] - first], axis=axis)
    if a.shape == b.shape and x.is_float:
        return net.node("Mul", a, net.node("Sigmoid", b))
    return net.node("Concat", b, a, axis=axis) if net.chance(0.5) else b


def repeat(net: Builder, x: Value) -> Value:
    axis, times = net.axis(x), net.pick(2, 2, 3, 4, 8)
    need(x.array.size * times <= net.most_elements)
    if net.chance(0.5):
        return net.node("Tile", x, [times if each == axis else 1 for each in range(x.rank)])
    shape = [*x.shape[: axis + 1], times, *x.shape[axis + 1 :]]
    spread = net.node("Expand", net.node("Unsqueeze", x, [axis + 1]), shape)
    return net.node("Reshape", spread, [*x.shape[:axis], -1, *x.shape[axis + 1 :]])


def gather(net: Builder, x: Value) -> Value:
    axis, op_type = net.axis(x), net.pick("Gather", "Gather", "Gather", "GatherElements", "GatherND")
    extent = x.shape[axis]
    source = net.pick(net.input, net.constant)
    if op_type == "GatherND":
        places = [net.random.integers(each, size=sizes.side(net) if axis == 0 else 49) for each in x.shape[: axis + 1]]
        return net.node(op_type, x, source(np.stack(places, -1)))
    shape = net.pick((), (net.between(1, extent),), (extent,), (sizes.batch(net), net.between(1, 8)))
    if op_type == "GatherElements":
        shape = (*x.shape[:axis], net.between(1, extent), *x.shape[axis + 1 :])
    else:
        need(x.array.size // extent * math.prod(shape) <= net.most_elements)
    indices = net.random.integers(net.pick(0, 0, -extent), extent, shape)
    return net.node(op_type, x, source(np.asarray(indices, net.pick(np.int64, np.int64, np.int32))), axis=axis)


def scatter(net: Builder, x: Value) -> Value:
    """Writes some rows, as into a cache."""
    depth = net.axis(x) + 1
    rows = math.prod(x.shape[:depth])
    chosen = net.random.choice(rows, net.between(1, min(rows, 80)), replace=False)
    indices = np.stack(np.unravel_index(chosen, x.shape[:depth]), -1)
    updates = net.input(net.draw((len(chosen), *x.shape[depth:]), x.array.dtype))
    return net.node("ScatterND", x, net.pick(net.input, net.constant)(indices), updates)


def mask(net: Builder, x: Value) -> Value:
    if x.rank > 1 and net.chance(0.3):
        return net.node("Trilu", x, np.int64(net.pick(0, 0, 1, -1)), upper=net.pick(0, 1))
    condition = net.pick(net.input, net.constant)(net.draw(sizes.broadcast_from(net, x.shape), bool))
    other = like(net, x, sizes.broadcast_from(net, x.shape))
    return net.node("Where", condition, *net.pick((x, other), (other, x)))


def reverse_sequences(net: Builder, x: Value) -> Value:
    need(x.rank > 1)
    time = net.pick(0, 1)
    lengths = net.random.integers(1, x.shape[time] + 1, x.shape[1 - time])
    return net.node("ReverseSequence", x, net.input(lengths), time_axis=time, batch_axis=1 - time)
