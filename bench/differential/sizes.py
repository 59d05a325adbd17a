"""Shapes in which one or two axes are as long as in real networks, and the others as long as the simulator affords."""

import math
from collections.abc import Callable, Sequence

from bench.differential.building import Builder, need

Shape = tuple[int, ...]
Extent = Callable[[Builder], int]

_LENGTHS = (7, 13, 14, 17, 19, 20, 26, 28, 35, 49, 50, 56, 77, 80, 100, 112, 196, 197, 224, 257, 300, 577, 1500, 3000)
_WIDTHS = (3, 10, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 96, 120, 128, 144, 192, 256, 320, 384, 512, 768, 1000, 1280)


def _near_a_round_number(net: Builder, largest_power: int) -> int:
    round_number = net.pick(8 * net.between(1, 32), 2 ** net.between(2, largest_power))
    return int(round_number + net.pick(-1, 0, 0, 1))


def batch(net: Builder) -> int:
    return 1 if net.chance(0.45) else net.between(2, 16)


def length(net: Builder) -> int:
    """Of a sequence or a sound."""
    return 1 if net.chance(0.05) else int(net.pick(net.pick(*_LENGTHS), _near_a_round_number(net, 11)))


def side(net: Builder) -> int:
    """Of an image."""
    if net.chance(0.08):
        return 1
    return int(net.pick(net.between(2, 33), net.pick(*_LENGTHS[:-3]), _near_a_round_number(net, 8)))


def width(net: Builder) -> int:
    """A number of channels or features."""
    return int(net.pick(net.between(1, 33), net.pick(*_WIDTHS), net.pick(*_WIDTHS), _near_a_round_number(net, 10)))


def heads(net: Builder) -> int:
    return net.between(1, 16)


def fitted(net: Builder, extents: Sequence[int], most: int) -> Shape:
    """Shrinks the axes in a random order, each no further than is needed. The last in that order stay as they are."""
    shape = list(extents)
    order = net.random.permutation(len(shape))[: max(1, len(shape) - 1)]
    for floor in (16, 4, 1):
        for axis in order:
            if (size := math.prod(shape)) > most and shape[axis] > floor:
                room = max(floor, most * shape[axis] // size)
                shape[axis] = net.pick(room, 2 ** int(math.log2(room)), net.between((room + 1) // 2, room))
    need(math.prod(shape) <= most)
    return tuple(shape)


def sound(net: Builder) -> list[int]:
    return [batch(net), width(net), length(net)]


def picture(net: Builder) -> list[int]:
    height = side(net)
    return [batch(net), net.pick(3, width(net), width(net), width(net)), height, net.pick(height, side(net))]


def volume(net: Builder) -> list[int]:
    return [batch(net), width(net), net.between(1, 16), *picture(net)[2:]]


def image(net: Builder) -> list[int]:
    """With one to three spatial axes."""
    return list(net.pick(*[sound] * 3, *[picture] * 5, volume)(net))


def tokens(net: Builder) -> list[int]:
    return [batch(net), length(net), width(net)]


def features(net: Builder) -> list[int]:
    """Rows along the last axis, under any number of others."""
    leading: tuple[Extent, ...] = net.pick(
        (batch,), (length,), (batch, length), (batch, length), (batch, heads, length), (batch, side, side)
    )
    return [*(extent(net) for extent in leading), net.pick(width, width, length)(net)]


def tensor(net: Builder) -> list[int]:
    return [length(net)] if net.chance(0.04) else list(net.pick(image, features)(net))


def divisor(net: Builder, number: int, most: int = 2**31) -> int:
    return int(net.pick(*(each for each in range(1, min(number, most) + 1) if number % each == 0)))


def broadcast_from(net: Builder, shape: Shape) -> Shape:
    """A scalar, one axis, the whole shape, or any part of it."""
    kept = net.random.integers(max(1, len(shape)))
    one_axis = tuple(extent if axis == kept else 1 for axis, extent in enumerate(shape))
    some = tuple(net.pick(extent, 1) for extent in shape)
    return tuple(net.pick((), shape[-1:], one_axis, one_axis[kept:], some, shape[1:], shape))
