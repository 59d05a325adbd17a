"""Judges ONNX Runtime's results against the CPU's, by the plugin's rule: src/runtime/agreement.h."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx

from hexglass.base.native import ask
from hexglass.model.encodings import Encoding, find_encodings
from hexglass.model.loading import Model
from hexglass.model.rounding import quantises_activations
from hexglass.model.signature import Array, Sample, describe_tensor

_PLUGIN_TYPES = {
    np.dtype(name): onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))
    for name in ("bool", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
}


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
    worst_slice_db: float | None = None
    """The SQNR of the worst row or channel."""
    has_wrong_slice: bool = False
    """Only a row or channel disagrees, and the whole does not."""

    @property
    def agrees(self) -> bool:
        return self.fault is None


def min_sqnr_for(*, quantised: bool) -> float:
    return float(ask("min_sqnr", quantised=quantised))


def default_min_sqnr(model: Model) -> float:
    return min_sqnr_for(quantised=quantises_activations(model))


def compare_outputs(actual: Sequence[Sample], expected: Sequence[Sample], min_sqnr: float) -> list[Comparison]:
    """For each output, its comparison on the sample where it is worst."""
    return [
        min(
            (compare(name, ours[name], cpu[name], min_sqnr) for ours, cpu in zip(actual, expected, strict=True)),
            key=lambda result: (result.agrees, math.inf if result.sqnr_db is None else result.sqnr_db),
        )
        for name in expected[0]
    ]


def judge_outputs(
    model: Model, actual: Sequence[Sample], expected: Sequence[Sample], min_sqnr: float
) -> list[Comparison]:
    """The same, but a quantised output is taken for what it is."""
    outputs = compare_outputs(actual, expected, min_sqnr)
    encodings = find_encodings(model) if not all(each.agrees for each in outputs) and model.is_quantised else {}
    return [_as_quantised(each, encodings.get(each.name), actual, expected, min_sqnr) for each in outputs]


def _as_quantised(
    plain: Comparison, encoding: Encoding | None, actual: Sequence[Sample], expected: Sequence[Sample], min_sqnr: float
) -> Comparison:
    """Integers are judged by the numbers that they stand for, and two correct roundings may differ by one step."""
    name = plain.name
    pairs = [(ours[name], cpu[name]) for ours, cpu in zip(actual, expected, strict=True)]
    if plain.agrees or not encoding or any((ours.dtype, ours.shape) != (cpu.dtype, cpu.shape) for ours, cpu in pairs):
        return plain
    ours, cpu = ([{name: encoding.real(pair[side])} for pair in pairs] for side in (0, 1))
    [real] = compare_outputs(ours, cpu, min_sqnr)
    steps = (np.abs(a[name] - b[name]) / np.abs(encoding.steps(b[name].ndim)) for a, b in zip(ours, cpu, strict=True))
    return replace(real, tensor=plain.tensor, fault=None if all((each < 1.5).all() for each in steps) else real.fault)


def compare(name: str, actual: object, expected: object, min_sqnr: float) -> Comparison:
    """Floats agree with an SQNR of `min_sqnr` dB, no row far worse and no new NaN; all else must be equal."""
    ours, cpu = _as_array(actual), _as_array(expected)
    tensor = describe_tensor(cpu.dtype, cpu.shape)
    if not (ours.dtype in _PLUGIN_TYPES and cpu.dtype in _PLUGIN_TYPES):
        if (ours.dtype, ours.shape) != (cpu.dtype, cpu.shape):
            return Comparison(name, tensor, f"came back as {describe_tensor(ours.dtype, ours.shape)}")
        ours, cpu = _stand_ins(ours, cpu)
    ours, cpu = (np.require(side, requirements=["C_CONTIGUOUS", "ALIGNED"]) for side in (ours, cpu))
    found = ask(
        "agreement",
        ours.ctypes.data,
        cpu.ctypes.data,
        actual={"type": _PLUGIN_TYPES[ours.dtype], "shape": ours.shape},
        expected={"type": _PLUGIN_TYPES[cpu.dtype], "shape": cpu.shape},
        min_sqnr=repr(float(min_sqnr)),
    )
    figures = {key: float(found[key]) for key in ("sqnr_db", "cosine", "max_abs_error", "worst_slice_db") if found[key]}
    return Comparison(name, tensor, **(found | figures))


def _stand_ins(ours: Array, cpu: Array) -> tuple[Array, Array]:
    """For a type that the plugin cannot read, such as text: arrays that differ just as these do."""
    if cpu.dtype.kind == "f":
        return ours.astype(np.float64), cpu.astype(np.float64)
    return np.asarray(ours != cpu), np.zeros(cpu.shape, bool)


def _as_array(value: object) -> Array:
    """Sequences and maps, which ONNX Runtime returns as lists and dicts, are judged by all their values together."""
    if isinstance(value, dict):
        return np.asarray(list(value.values()))
    if isinstance(value, list) and value:
        return np.concatenate([_as_array(item).ravel() for item in value])
    return np.asarray(value)
