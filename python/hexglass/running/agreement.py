"""The one rule by which every command judges a result against the CPU's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hexglass.model.loading import Model
from hexglass.model.rounding import quantises_activations
from hexglass.model.signature import Array, Sample, describe_tensor

FLOAT_MIN_SQNR = 25.0
QUANTISED_MIN_SQNR = 10.0


@dataclass(frozen=True)
class Comparison:
    name: str
    tensor: str
    """The CPU's type and shape."""
    fault: str | None
    """Why the value does not agree, if it does not."""
    exact: bool = False
    sqnr_db: float | None = None
    cosine: float | None = None
    max_abs_error: float | None = None
    not_compared: int = 0
    """Values that are NaN or infinite on the CPU already."""

    @property
    def agrees(self) -> bool:
        return self.fault is None


def default_min_sqnr(model: Model) -> float:
    return QUANTISED_MIN_SQNR if quantises_activations(model) else FLOAT_MIN_SQNR


def compare_outputs(actual: Sequence[Sample], expected: Sequence[Sample], min_sqnr: float) -> list[Comparison]:
    """For each output, its comparison on the sample where it is worst."""
    return [
        min(
            (compare(name, ours[name], cpu[name], min_sqnr) for ours, cpu in zip(actual, expected, strict=True)),
            key=lambda result: (result.agrees, math.inf if result.sqnr_db is None else result.sqnr_db),
        )
        for name in expected[0]
    ]


def compare(name: str, actual: object, expected: object, min_sqnr: float) -> Comparison:
    """Floats agree with an SQNR of at least `min_sqnr` dB and no new NaN or infinity; all else must be equal."""
    ours, cpu = _as_array(actual), _as_array(expected)
    tensor = describe_tensor(cpu.dtype, cpu.shape)
    if (ours.dtype, ours.shape) != (cpu.dtype, cpu.shape):
        return Comparison(name, tensor, f"came back as {describe_tensor(ours.dtype, ours.shape)}")
    if cpu.dtype.kind != "f":
        wrong = np.count_nonzero(ours != cpu)
        return Comparison(name, tensor, f"{wrong} of {cpu.size} values differ" if wrong else None, exact=not wrong)

    comparable = np.isfinite(cpu)
    not_compared = cpu.size - int(np.count_nonzero(comparable))
    if new := np.count_nonzero(comparable & ~np.isfinite(ours)):
        return Comparison(name, tensor, f"{new} of {cpu.size} values are newly NaN or infinite")
    exact = np.array_equal(ours, cpu, equal_nan=True)
    if not_compared == cpu.size:
        return Comparison(name, tensor, None, exact, not_compared=not_compared)
    ours, cpu = ours[comparable].astype(np.float64), cpu[comparable].astype(np.float64)
    sqnr = sqnr_db(ours, cpu)
    fault = None if sqnr >= min_sqnr else f"SQNR is below {min_sqnr:g} dB"
    return Comparison(
        name, tensor, fault, exact, sqnr, cosine(ours, cpu), float(np.abs(ours - cpu).max()), not_compared
    )


def sqnr_db(actual: Array, expected: Array) -> float:
    signal, noise = np.linalg.norm(expected), np.linalg.norm(actual - expected)
    if noise == 0:
        return math.inf
    return 20 * math.log10(signal / noise) if signal else -math.inf


def cosine(actual: Array, expected: Array) -> float | None:
    """None if either side is all zeros, and so has no direction."""
    lengths = np.linalg.norm(actual) * np.linalg.norm(expected)
    return float(np.clip(np.vdot(actual, expected) / lengths, -1, 1)) if lengths else None


def _as_array(value: object) -> Array:
    """Sequences and maps, which ONNX Runtime returns as lists and dicts, are judged by all their values together."""
    if isinstance(value, dict):
        return np.asarray(list(value.values()))
    if isinstance(value, list) and value:
        return np.concatenate([_as_array(item).ravel() for item in value])
    return np.asarray(value)
