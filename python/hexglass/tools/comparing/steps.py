"""Judges quantised values by the numbers that they stand for, and counts their errors in quantisation steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hexglass.model.encodings import INTEGER_PRODUCTS, QUANTISE_DYNAMICALLY, dynamic_encoding, find_encodings, input_at
from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample, describe_tensor
from hexglass.running.agreement import Comparison, compare
from hexglass.running.cpu import CpuSession
from hexglass.tools.comparing.cuts import own_name, side_by_side
from hexglass.tools.comparing.result import StepComparison
from hexglass.tools.comparing.units import Unit

# Attention masks with numbers far beyond FP16, and any that are low enough do as well.
_MASK_ON_CPU, _MASK_ON_NPU = np.float32(-1e9), -1e4

Judge = Callable[[str, Array, Array, float], Comparison]
"""Takes what `compare` takes."""


class Yardstick:
    """For a preoptimised model."""

    def __init__(self, model: Model, *, excuses_masks: bool = False) -> None:
        self._model, self._excuses_masks = model, excuses_masks
        self.encodings = find_encodings(model)
        self._sums = {node.output[0] for node in model.proto.graph.node if node.op_type in INTEGER_PRODUCTS}

    def real(self, name: str, values: Array) -> Array:
        if name in self.encodings:
            return self.encodings[name].real(values)
        return values.astype(np.float64) if name in self._sums else values

    def judge_of(self, unit: Unit, cpu_values: Sample) -> Judge:
        """`cpu_values` holds the unit's inputs and outputs."""
        return partial(self.compare, dynamic_steps=self._dynamic_steps(unit, cpu_values))

    def compare(
        self, name: str, actual: Array, expected: Array, min_sqnr: float, dynamic_steps: Sample | None = None
    ) -> Comparison:
        """As `compare`, except that an error of one step agrees: two correct roundings may differ by that."""
        if self._excuses_masks and expected.dtype.kind == "f" and actual.shape == expected.shape:
            is_masked = (expected <= _MASK_ON_CPU) & ~(actual > _MASK_ON_NPU)
            actual, expected = (np.where(is_masked, np.zeros((), side.dtype), side) for side in (actual, expected))
        step = (dynamic_steps or {}).get(name)
        is_quantised = step is not None or name in self.encodings or name in self._sums
        if not is_quantised or (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return compare(name, actual, expected, min_sqnr)
        ours, cpu = (self.real(name, side).astype(np.float64) for side in (actual, expected))
        plain = replace(compare(name, ours, cpu, min_sqnr), tensor=describe_tensor(expected.dtype, expected.shape))
        with np.errstate(all="ignore"):
            if step is not None:
                steps = np.abs(ours - cpu) / step
            elif name in self.encodings:
                steps = np.rint(np.abs((ours - cpu) / self.encodings[name].steps(cpu.ndim)))
            else:
                return plain
        largest = float(np.max(steps, initial=0))
        if not np.isfinite(largest):
            return plain
        return StepComparison(**vars(replace(plain, fault=None) if largest <= 1 else plain), max_steps=largest)

    def _dynamic_steps(self, unit: Unit, cpu_values: Sample) -> Sample:
        """A dynamically quantised op rounds its input, so its step is what one step there does to its results."""
        sources = [input_at(node, 0) for node in unit.nodes if node.op_type == QUANTISE_DYNAMICALLY]
        if not (sources and cpu_values.keys() >= {*sources, *unit.outputs}):
            return {}
        feed = {name: cpu_values[name] for name in unit.inputs if name in cpu_values}
        feed |= {name: _moved_by_one_step(feed[name]) for name in sources}
        moved = CpuSession(side_by_side(self._model, [unit], feed, unit.outputs)).run(feed)
        steps = {}
        for name in unit.outputs:
            exact = cpu_values[name]
            step = np.max(np.abs(moved[own_name(name)].astype(np.float64) - exact), initial=0)
            if step > 0 or exact.dtype.kind != "f":
                steps[name] = np.array(step if exact.dtype.kind == "f" else 1)
        return steps


def _moved_by_one_step(values: Array) -> Array:
    """The extremes stay, since they set the scale."""
    low, high = values.min(initial=0), values.max(initial=0)
    moves = np.random.default_rng(0).choice([-1, 1], values.shape) * dynamic_encoding(values).scale
    is_extreme = (values != 0) & ((values == low) | (values == high))
    return np.where(is_extreme, values, np.clip(values + moves, low, high)).astype(values.dtype)
