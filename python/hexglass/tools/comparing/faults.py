"""Why a unit is wrong: each limit of the NPU's numbers is imposed on the CPU, to see which one does the damage."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from hexglass.errors import HexglassError
from hexglass.model.encodings import scale_names
from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample
from hexglass.model.values import constant_values
from hexglass.running.cpu import CpuSession
from hexglass.tools.comparing.cuts import own_name, side_by_side
from hexglass.tools.comparing.result import Kind
from hexglass.tools.comparing.steps import Judge
from hexglass.tools.comparing.units import Unit

SOUND_SQNR = 40.0
"""Below this many decibels a node's own error is a fault. One rounding to FP16 leaves about 70."""
_FP16_MAX = float(np.finfo(np.float16).max)
_FP16_MIN_NORMAL = float(np.finfo(np.float16).smallest_normal)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    evidence: str


@dataclass(frozen=True)
class _Limit:
    kind: Kind
    impose: Callable[[Array], Array]
    evidence: str
    """A template for the largest magnitude that the limit changes."""


def wrapped_to_int32(array: Array) -> Array:
    return array.astype(np.int32).astype(np.int64) if array.dtype == np.int64 else array


def _on_floats(change: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda array: np.asarray(change(array), array.dtype) if array.dtype.kind == "f" else array


_LIMITS = (
    _Limit(Kind.INTEGER_OVERFLOW, wrapped_to_int32, "its values reach {:,.0f}, and the NPU's integers have 32 bits"),
    _Limit(
        Kind.OVERFLOW,
        _on_floats(lambda array: np.clip(array, -_FP16_MAX, _FP16_MAX)),
        f"its values reach {{:,.7g}}, and FP16 ends at {_FP16_MAX:,.0f}",
    ),
    _Limit(
        Kind.UNDERFLOW,
        _on_floats(lambda array: np.where(np.abs(array) < _FP16_MIN_NORMAL, 0, array)),
        f"it needs values of {{:.2g}} and less, and FP16 fades out below {_FP16_MIN_NORMAL:.2g}",
    ),
    _Limit(
        Kind.WRONG_OP,
        _on_floats(lambda array: np.clip(array, -_FP16_MAX, _FP16_MAX).astype(np.float16)),
        "it cannot bear the rounding of its inputs to FP16",
    ),
)


def diagnose(model: Model, unit: Unit, cpu_values: Sample, judge: Judge) -> Fault:
    """`cpu_values` holds the unit's outputs, and its inputs that are not constant."""
    feed = {name: cpu_values[name] for name in unit.inputs if name in cpu_values}
    feed |= constant_values(model, set(unit.inputs) - feed.keys())
    written = [name for node in unit.nodes for name in node.output if name]
    alone = CpuSession(side_by_side(model, [unit], feed, written))
    exact = alone.run(feed)
    # The CPU keeps float32 between float16 nodes, so a value that is infinite when tapped can still serve the next one.
    infinite = [name for name, array in feed.items() if array.dtype == np.float16 and np.isinf(array).any()]
    if infinite and not all(judge(n, exact[own_name(n)], cpu_values[n], SOUND_SQNR).agrees for n in unit.outputs):
        return Fault(Kind.OVERFLOW, f"its input {infinite[0]!r} outgrows float16, which the CPU hides by using float32")
    # The NPU takes scales as they are, not in FP16.
    scales = {name: feed[name] for name in scale_names(unit.nodes) if name in feed}
    for limit in _LIMITS:
        # Steps inside a fusion count too, but a tiny step that is harmless there must not pass for underflow.
        judged = written if limit.kind is Kind.OVERFLOW else unit.outputs
        try:
            limited = alone.run({name: limit.impose(array) for name, array in feed.items()} | scales)
            harms = any(
                not judge(name, limit.impose(limited[own_name(name)]), exact[own_name(name)], SOUND_SQNR).agrees
                for name in judged
            )
        except HexglassError:  # Such as an index that the limit puts out of range.
            harms = True
        if harms:
            extreme = _largest_changed([*feed.values(), *exact.values()], limit)
            return Fault(limit.kind, limit.evidence.format(extreme))
    return Fault(Kind.WRONG_OP, "it is wrong even on the CPU's inputs, and neither range nor rounding explains that")


def _largest_changed(arrays: Iterable[Array], limit: _Limit) -> float:
    changed = (array[limit.impose(array) != array] for array in arrays if array.dtype.kind in "if")
    return max(float(np.nanmax(np.abs(values.astype(np.float64)), initial=0)) for values in changed)
