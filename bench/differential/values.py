"""A tensor of a random graph, and the rule by which the NPU's result for it is judged.

Beside its exact value, each tensor is computed a few more times with the noise of FP16, or of a quantisation step,
added at every node. How far these shadows stray is the measure for how far the NPU may.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.differential.noise import ROUNDING, rms
from hexglass.model.signature import Array

SHADOWS = 4
# How many times the expected error one element may be off, and a slice along any axis in the mean.
_ELEMENT_SLACK, _SLICE_SLACK = 8, 3
_SMALLEST_SLICE = 16
# With more noise than this, a slice of zeros would come too near to passing.
_MOST_NOISE = 1 / 8


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    array: Array
    shadows: tuple[Array, ...]
    grain: float = 0
    """The size of the last noise that was added. In a result of few elements, the noise itself can cancel."""
    undecided: Array | None = None
    """Marks the elements that lie so near to a jump that either side of it is right."""

    @property
    def is_float(self) -> bool:
        return bool(self.array.dtype.kind == "f")

    @property
    def is_exact(self) -> bool:
        """Only such a value may feed a comparison, a ranking or a rounding."""
        return not self.grain

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def largest(self) -> float:
        return float(np.abs(self.array.astype(np.float64)).max())

    @cached_property
    def expected_error(self) -> Array:
        """Four shadows say little about one element, so it is also granted what its lines and the tensor show."""
        squares = np.mean([np.square(shadow - self.array, dtype=np.float64) for shadow in self.shadows], axis=0)
        signal = rms(self.array)
        overall = max(float(np.sqrt(squares.mean())), self.grain, 2 * ROUNDING * signal)
        widest = squares
        for axis in range(self.rank):
            widest = np.maximum(widest, squares.mean(axis, keepdims=True))
        return np.asarray(np.maximum(np.maximum(np.sqrt(widest), overall), 2 * ROUNDING * np.abs(self.array)))

    @property
    def allowed_error(self) -> Array:
        return _ELEMENT_SLACK * self.expected_error

    @property
    def can_be_judged(self) -> bool:
        return not self.is_float or 0 < rms(self.expected_error) <= _MOST_NOISE * rms(self.array)

    def fault_in(self, actual: Array) -> str | None:
        if actual.shape != self.shape or (
            actual.dtype.kind != "f" if self.is_float else actual.dtype != self.array.dtype
        ):
            return f"it is {actual.dtype}{list(actual.shape)}, not {self.array.dtype}{list(self.shape)}"
        error = np.abs(actual.astype(np.float64) - self.array)
        if self.undecided is not None:
            error = np.where(self.undecided, 0, error)
        outliers = ~(error <= (self.allowed_error if self.is_float else 0))
        level = f"{20 * np.log10(rms(self.array) / rms(error)):.0f} dB" if error.any() and self.array.any() else ""
        if outliers.any():
            at = np.unravel_index(np.argmax(np.where(outliers, error, 0)), self.shape)
            return (
                f"{outliers.sum()} of {list(self.shape)} are off: "
                f"{actual[at]:.6g} for {self.array[at]:.6g} at {list(map(int, at))}; {level}"
            )
        if self.is_float and (where := _stray_slice(np.square(error / self.expected_error))):
            return f"{where} of {list(self.shape)} is off; {level}"
        return None


def _stray_slice(squares: Array) -> str | None:
    if squares.size >= _SMALLEST_SLICE and squares.mean() > _SLICE_SLACK**2:
        return "all"
    for axis, extent in enumerate(squares.shape):
        means = np.moveaxis(squares, axis, 0).reshape(extent, -1).mean(1)
        if squares.size >= _SMALLEST_SLICE * extent and means.max() > _SLICE_SLACK**2:
            return f"slice {means.argmax()} on axis {axis}"
    return None
