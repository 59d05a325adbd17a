"""Layers that slide over the spatial axes of an image."""

import math
from typing import Any

import numpy as np

from bench.differential import sizes
from bench.differential.building import Builder, need
from bench.differential.values import Value

_MOST_WEIGHTS = 300_000
_KERNELS = {
    1: (1, 2, 3, 3, 4, 5, 7, 9, 10, 11, 15, 16, 31),
    2: (1, 1, 2, 3, 3, 3, 4, 5, 7, 9, 11, 13),
    3: (1, 2, 3, 3, 5),
}


def spatial_rank(x: Value) -> int:
    need(3 <= x.rank <= 5)
    return x.rank - 2


def _each_axis(net: Builder, rank: int, *choices: int) -> list[int]:
    return [net.pick(*choices)] * rank if net.chance(0.75) else [net.pick(*choices) for _ in range(rank)]


def window(net: Builder, x: Value, *, dilates: bool = True) -> dict[str, Any]:
    rank = spatial_rank(x)
    kernel = _each_axis(net, rank, *_KERNELS[rank])
    is_dilated = dilates and net.chance(0.35)
    dilations = _each_axis(net, rank, 2, 2, 2, 3, 3, 4, 5, 6, 8, 9, 12, 16) if is_dilated else [1] * rank
    strides = _each_axis(net, rank, 1, 2, 2, 2, 3, 4, 5, 8) if net.chance(0.1 if is_dilated else 0.45) else [1] * rank
    attributes = {"kernel_shape": kernel, "strides": strides} | ({"dilations": dilations} if is_dilated else {})
    reach = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    match net.pick("same", "same", "same", "same", "none", "causal", "any", "auto"):
        case "same":
            return {**attributes, "pads": [each // 2 for each in reach] + [each - each // 2 for each in reach]}
        case "causal":
            return {**attributes, "pads": reach + [0] * rank}
        case "any":
            pads = [net.between(0, each) for each in reach * 2]
            need(all(x.shape[2 + axis] + sum(pads[axis::rank]) > reach[axis] for axis in range(rank)))
            return {**attributes, "pads": pads}
        case "auto" if not is_dilated:
            return {**attributes, "auto_pad": net.pick("SAME_UPPER", "SAME_LOWER")}
    # The CPU provider pools a window that is wider than its input, though ONNX gives it no result.
    need(all(extent > each for extent, each in zip(x.shape[2:], reach, strict=True)))
    return attributes


def weights(net: Builder, shape: tuple[int, ...], depth: float) -> Any:
    """Such that a sum of `depth` products is as large as its input, or somewhat smaller."""
    need(math.prod(shape) <= _MOST_WEIGHTS)
    return net.draw(shape, scale=net.pick(1, 1, 1, 0.3) * depth**-0.5)


def bias(net: Builder, channels: int) -> list[Any]:
    return [net.draw([channels], scale=0.3)] if net.chance(0.7) else []


def convolve(net: Builder, x: Value, channels: int, groups: int = 1, **attributes: Any) -> Value:
    shape = (channels, x.shape[1] // groups, *attributes["kernel_shape"])
    operands = weights(net, shape, math.prod(shape[1:])), *bias(net, channels)
    return net.node("Conv", x, *operands, group=groups, **attributes)


def same_size(net: Builder, x: Value, channels: int, size: int, groups: int = 1, dilation: int = 1) -> Value:
    rank = spatial_rank(x)
    pads = [size // 2 * dilation] * 2 * rank
    return convolve(net, x, channels, groups, kernel_shape=[size] * rank, dilations=[dilation] * rank, pads=pads)


def convolution(net: Builder, x: Value) -> Value:
    attributes = window(net, x)
    return convolve(net, x, net.pick(x.shape[1], sizes.width(net), net.between(1, 32)), **attributes)


def grouped_convolution(net: Builder, x: Value) -> Value:
    attributes = window(net, x)
    groups = sizes.divisor(net, x.shape[1], 32)
    need(groups > 1)
    return convolve(net, x, net.pick(x.shape[1], groups * net.between(1, 8)), groups, **attributes)


def depthwise_convolution(net: Builder, x: Value) -> Value:
    attributes = window(net, x)
    return convolve(net, x, x.shape[1] * net.pick(1, 1, 1, 1, 2, 3), x.shape[1], **attributes)


def transposed_convolution(net: Builder, x: Value) -> Value:
    rank, channels = spatial_rank(x), x.shape[1]
    strides = _each_axis(net, rank, 1, 2, 2, 2, 3, 4, *(5, 6, 8) * (rank == 1))
    factor, extra = net.pick((1, 0), (2, 0), (2, 0), (1, 1), (2, 1), (1, 2))
    kernel = [stride * factor + extra for stride in strides]
    groups = net.pick(1, 1, 1, channels, sizes.divisor(net, channels, 8))
    each = 1 if groups == channels else net.pick(net.between(1, 16), max(1, channels // groups // 2))
    attributes: dict[str, Any] = {"strides": strides, "group": groups}
    overlap = [size - stride for size, stride in zip(kernel, strides, strict=True)]
    attributes["pads"] = net.pick([0] * rank, [n // 2 for n in overlap], [net.between(0, n) for n in overlap]) * 2
    if net.chance(0.3):
        attributes["output_padding"] = [net.between(0, stride - 1) for stride in strides]
    if net.chance(0.1):
        attributes["dilations"] = _each_axis(net, rank, 2, 3)
    need(x.array.size // channels * groups * each * math.prod(strides) <= net.most_elements)
    filters = weights(net, (channels, each, *kernel), channels / groups * math.prod(kernel) / math.prod(strides))
    return net.node("ConvTranspose", x, filters, *bias(net, groups * each), **attributes)


def pool(net: Builder, x: Value) -> Value:
    op_type = net.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "AveragePool", "LpPool")
    attributes = window(net, x, dilates=net.chance(0.3))
    if "auto_pad" not in attributes and net.chance(0.3):
        attributes["ceil_mode"] = 1
    if op_type == "AveragePool":
        attributes["count_include_pad"] = net.pick(0, 1)
    if "pads" not in attributes and net.chance(0.5):
        attributes["strides"] = attributes["kernel_shape"]
    return net.node(op_type, x, **attributes)


def global_pool(net: Builder, x: Value) -> Value:
    rank = spatial_rank(x)
    if net.chance(0.2):
        return net.node(net.pick("AveragePool", "MaxPool"), x, kernel_shape=x.shape[2:])
    if net.chance(0.3):
        return net.reduce("ReduceMean", x, range(2, 2 + rank), net.pick(0, 1))
    return net.node(net.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool"), x)


def resize(net: Builder, x: Value) -> Value:
    rank = spatial_rank(x)
    mode = net.pick("nearest", "nearest", "linear", "linear", "linear", "cubic") if x.is_float else "nearest"
    coordinates = net.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = net.pick("floor", "floor", "round_prefer_floor", "round_prefer_ceil", "ceil")
    elif net.chance(0.1):
        attributes["antialias"] = 1
    scales = [factor / 4 for factor in _each_axis(net, rank, 8, 8, 8, 16, 12, 32, 2, 1, 6, 4)]
    scaled = [max(1, int(extent * scale)) for extent, scale in zip(x.shape[2:], scales, strict=True)]
    target = net.pick(scaled, scaled, [sizes.side(net) for _ in scaled])
    need(math.prod([*x.shape[:2], *target]) <= net.most_elements)
    if target is scaled and net.chance(0.5):
        return net.node("Resize", x, None, [1.0, 1.0, *scales], **attributes)
    return net.node("Resize", x, None, None, [*x.shape[:2], *target], **attributes)


def pixel_shuffle(net: Builder, x: Value) -> Value:
    need(x.rank == 4)
    (count, channels, rows, columns), size = x.shape, net.pick(2, 2, 3, 4)
    if net.chance(0.3):
        return net.node("SpaceToDepth", x, blocksize=size)
    need(channels % size**2 == 0)
    if net.chance(0.6):
        return net.node("DepthToSpace", x, blocksize=size, mode=net.pick("DCR", "CRD"))
    blocks = net.node("Reshape", x, [count, -1, size, size, rows, columns])
    return net.node(
        "Reshape", net.node("Transpose", blocks, perm=[0, 1, 4, 2, 5, 3]), [count, -1, rows * size, columns * size]
    )


def grid_sample(net: Builder, x: Value) -> Value:
    """The grid points at eighths of pixels of a small image, so that FP16 can tell them apart."""
    need(x.rank == 4 and max(x.shape[2:]) <= 33)
    grid = net.random.integers(-70, 71, (x.shape[0], net.between(1, 33), net.between(1, 33), 2)) / np.float32(64)
    padding = net.pick("zeros", "border", "reflection")
    return net.node("GridSample", x, net.input(grid.astype("f")), align_corners=net.pick(0, 1), padding_mode=padding)
