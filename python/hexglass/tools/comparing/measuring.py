"""Each unit's accumulated error, its own error, and the harm that its own error does to the outputs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx

from hexglass.base.progress import Step
from hexglass.errors import HexglassError, NpuError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.model.values import value_infos, with_outputs
from hexglass.running.agreement import Comparison, compare
from hexglass.running.cpu import CpuSession
from hexglass.running.npu import NpuSession, compile_for_npu
from hexglass.running.report import may_use_npu, nodes_on
from hexglass.running.settings import LOG_ONLY_FATAL, unoptimised_options
from hexglass.running.taps import batch_share
from hexglass.sessions import OptionValue
from hexglass.tools.comparing.cuts import own_name, side_by_side, with_unit_replaced
from hexglass.tools.comparing.faults import SOUND_SQNR, Fault, diagnose, wrapped_to_int32
from hexglass.tools.comparing.histograms import histogram
from hexglass.tools.comparing.result import Histogram, describe_steps, max_steps
from hexglass.tools.comparing.steps import Yardstick
from hexglass.tools.comparing.units import Unit

"""Entered around each slow part, with its description."""

# Each costs a CPU session of the whole model. More are run only while the outputs are wrong and no fault explains it.
_INJECTIONS = 256


@dataclass(frozen=True)
class Runs:
    """The original model's samples, and its outputs for each."""

    samples: list[Sample]
    cpu: list[Sample]
    npu: list[Sample]
    min_sqnr: float


@dataclass
class Measurement:
    unit: Unit
    accumulated: Comparison | None = None
    own: Comparison | None = None
    histogram: Histogram | None = None
    fault: Fault | None = None
    harm_db: float | None = None
    """The outputs' SQNR when the NPU's result for this unit is put into a run on the CPU."""


def decibels(comparison: Comparison) -> float:
    """One scale for all comparisons, including those that have no SQNR."""
    if comparison.sqnr_db is not None:
        return (
            comparison.worst_slice_db
            if comparison.has_wrong_slice and comparison.worst_slice_db is not None
            else comparison.sqnr_db
        )
    return math.inf if comparison.agrees else -math.inf


class Survey:
    """Measures a preoptimised model, in batches of units whose inputs and outputs take at most `max_bytes`."""

    def __init__(self, model: Model, units: Sequence[Unit], runs: Runs, options: Mapping[str, OptionValue]) -> None:
        self.measurements = [Measurement(unit) for unit in units]
        self.twin_gap: Comparison | None = None
        """The furthest that a tapped model's outputs were from the untapped one's, if they differed."""
        self._model, self._runs, self._options = model, runs, options
        self._known = value_infos(model)
        self._constants = {tensor.name for tensor in model.proto.graph.initializer}
        self._injections = 0
        self._is_unexplained = any(
            self._outputs_db(npu, cpu) < runs.min_sqnr for npu, cpu in zip(runs.npu, runs.cpu, strict=True)
        )
        self.yardstick = Yardstick(model, excuses_masks=not self._is_unexplained)

    def run(self, max_bytes: int, step: Step) -> None:
        batches = list(self._batches(max_bytes))
        for number, batch in enumerate(batches, start=1):
            part = f", part {number} of {len(batches)}" if len(batches) > 1 else ""
            tapped = with_outputs(self._model, (name for m in batch for name in self._taps(m.unit)))
            cpu = CpuSession(tapped)
            with step(f"Measuring accumulated errors{part}"):
                self._measure_accumulated(batch, cpu)
            with step(f"Measuring each node's own error{part}"):
                self._measure_own([m for m in batch if self._can_run_alone(m.unit)], cpu)

    def _batches(self, max_bytes: int) -> Iterator[list[Measurement]]:
        batch: list[Measurement] = []
        sizes: dict[str, int] = {}
        for measurement in self.measurements:
            added = {name: batch_share(name, self._known, max_bytes) for name in self._taps(measurement.unit)}
            if batch and sum((sizes | added).values()) > max_bytes:
                yield batch
                batch, sizes = [], {}
            batch.append(measurement)
            sizes |= added
        yield batch

    def _is_tappable(self, name: str) -> bool:
        """ONNX Runtime hands Python only the tensors that NumPy has a type for."""
        element = self._known[name].type.tensor_type.elem_type if name in self._known else onnx.TensorProto.UNDEFINED
        return bool(element) and onnx.helper.tensor_dtype_to_np_dtype(element).isbuiltin == 1

    def _variable_inputs(self, unit: Unit) -> list[str]:
        return [name for name in unit.inputs if name not in self._constants]

    def _taps(self, unit: Unit) -> list[str]:
        return list(filter(self._is_tappable, (*self._variable_inputs(unit), *unit.outputs)))

    def _can_run_alone(self, unit: Unit) -> bool:
        return bool(unit.npu_names) and all(map(self._is_tappable, (*self._variable_inputs(unit), *unit.outputs)))

    def _compile(self, model: Model, units: Iterable[Unit]) -> NpuSession:
        """With `model` holding `units`. A failure is ours, since the user's own model has compiled."""
        requested = [name for unit in units for name in unit.requested_names]
        options = unoptimised_options(model)
        # The original model's session has given the warnings already.
        options.log_severity_level = LOG_ONLY_FATAL
        # Taps and cuts put more conversions at the model's edge. Those that were there are among the requested.
        placement: dict[str, OptionValue] = {"cpu_nodes": requested or None, "offload_graph_io_quantization": False}
        try:
            npu = compile_for_npu(model, {**self._options, **placement}, options)
        except NpuError as error:
            raise HexglassError(f"the model compiles, but not with its inner values tapped: {error}") from error
        if npu.report is None or not may_use_npu(npu.report):
            raise HexglassError(
                "with its inner values tapped the model runs wholly on the CPU, so it cannot be measured"
            )
        return npu

    def _measure_accumulated(self, batch: Sequence[Measurement], cpu: CpuSession) -> None:
        taps = [name for m in batch for name in m.unit.outputs if self._is_tappable(name)]
        twin = self._compile(with_outputs(self._model, taps), (m.unit for m in self.measurements))
        for sample, untapped in zip(self._runs.samples, self._runs.npu, strict=True):
            expected, actual = cpu.run(sample), twin.run(sample)
            for name in untapped:
                gap = compare(name, actual[name], untapped[name], self._runs.min_sqnr)
                if not gap.exact and _is_worse(gap, self.twin_gap):
                    self.twin_gap = gap
            for measurement in batch:
                judge = self.yardstick.judge_of(measurement.unit, expected)
                for name in filter(self._is_tappable, measurement.unit.outputs):
                    error = judge(name, actual[name], expected[name], self._runs.min_sqnr)
                    if _is_worse(error, measurement.accumulated):
                        measurement.accumulated = error
                        on_cpu, on_npu = (self.yardstick.real(name, side[name]) for side in (expected, actual))
                        measurement.histogram = histogram(measurement.unit.name, name, on_cpu, on_npu)

    def _measure_own(self, batch: Sequence[Measurement], cpu: CpuSession) -> None:
        if not batch:
            return
        units = [measurement.unit for measurement in batch]
        shapes, npu = None, None
        for sample, outputs in zip(self._runs.samples, self._runs.cpu, strict=True):
            expected = cpu.run(sample)
            # The plugin refuses an input beyond 32 bits; inside the model, the unit would have got it wrapped.
            feed = {name: wrapped_to_int32(expected[name]) for unit in units for name in self._variable_inputs(unit)}
            if npu is None or shapes != [array.shape for array in feed.values()]:
                shapes = [array.shape for array in feed.values()]
                results = [name for unit in units for name in unit.outputs]
                npu = self._compile(side_by_side(self._model, units, feed, results), units)
            actual = npu.run(feed)
            on_npu = {node["name"] for node in nodes_on(npu.report, "npu")} if npu.report else set()
            for measurement in batch:
                unit = measurement.unit
                if not on_npu.isdisjoint((unit.name, *unit.npu_names)):
                    alone = {name: actual[own_name(name)] for name in unit.outputs}
                    self._judge(measurement, alone, expected, sample, outputs)

    def _judge(
        self, measurement: Measurement, alone: Sample, expected: Sample, sample: Sample, outputs: Sample
    ) -> None:
        judge = self.yardstick.judge_of(measurement.unit, expected)
        error = min((judge(name, alone[name], expected[name], SOUND_SQNR) for name in alone), key=_rank)
        if _is_worse(error, measurement.own):
            measurement.own = error
            if not error.agrees:
                fault = diagnose(self._model, measurement.unit, expected, judge)
                if steps := max_steps(error):
                    fault = Fault(fault.kind, f"{fault.evidence}; it is up to {describe_steps(steps)} steps off")
                measurement.fault = fault
        if error.agrees or not (self._is_unexplained or self._injections < _INJECTIONS):
            return
        self._injections += 1
        injected = CpuSession(with_unit_replaced(self._model, measurement.unit, alone))
        try:
            harm = self._outputs_db(injected.run(sample | alone), outputs)
        except HexglassError:  # Such as a wrong index that stops the run.
            harm = -math.inf
        measurement.harm_db = harm if measurement.harm_db is None else min(harm, measurement.harm_db)
        self._is_unexplained &= harm >= self._runs.min_sqnr

    def _outputs_db(self, actual: Sample, expected: Sample) -> float:
        return min(decibels(compare(name, actual[name], expected[name], self._runs.min_sqnr)) for name in expected)


def _rank(error: Comparison) -> tuple[bool, float]:
    return error.agrees, decibels(error)


def _is_worse(error: Comparison, than: Comparison | None) -> bool:
    return than is None or _rank(error) < _rank(than)
