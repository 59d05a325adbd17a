"""Lays out a plot of one figure per node along the model's depth, for the SVG in the templates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_MOST_DEPTH_TICKS = 12


@dataclass(frozen=True)
class Point:
    depth: int
    value: float
    node: str
    label: str


@dataclass(frozen=True)
class Plot:
    deepest: int
    bottom: float
    top: float
    ticks: Sequence[tuple[float, str]]

    width, height = 1080, 270
    left, right, upper, lower = 62, 1066, 24, 232

    def x(self, depth: int) -> int:
        return round(self.left + (self.right - self.left) * (depth + 0.5) / (self.deepest + 1))

    def y(self, value: float) -> int:
        """A value beyond the axis, an infinite one included, lies on its end."""
        share = (value - self.bottom) / (self.top - self.bottom)
        return round(self.lower + (self.upper - self.lower) * min(max(share, 0), 1))

    @property
    def depth_ticks(self) -> range:
        return range(0, self.deepest + 1, round_step(self.deepest / _MOST_DEPTH_TICKS))

    def visible(self, points: Iterable[Point]) -> list[Point]:
        """Of points that would hide each other, the first. This bounds the page's size for any number of nodes."""
        cells: dict[tuple[int, int], Point] = {}
        for point in points:
            cells.setdefault((self.x(point.depth) // 3, self.y(point.value) // 3), point)
        return list(cells.values())

    def highest_line(self, points: Iterable[Point]) -> str:
        """The corners of a polyline through the highest point at each depth."""
        highest: dict[int, int] = {}
        for point in points:
            x = self.x(point.depth)
            highest[x] = min(highest.get(x, self.lower), self.y(point.value))
        return " ".join(f"{x},{y}" for x, y in sorted(highest.items()))


def round_step(least: float) -> int:
    """The smallest of 1, 2, 5, 10, 20, ... that is at least `least`."""
    power: int = 10 ** math.floor(math.log10(max(least, 1)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
