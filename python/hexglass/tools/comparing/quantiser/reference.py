"""A float model beside a quantised one: both run on the CPU, and every rounding is tried in the float one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx

from hexglass.errors import HexglassError
from hexglass.model.encodings import dynamic_encoding, find_encodings
from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample, describe_tensor, model_inputs, resolve_shapes, with_input_shapes
from hexglass.model.values import with_outputs
from hexglass.running.agreement import Comparison, compare, compare_outputs
from hexglass.running.cpu import CpuSession
from hexglass.running.taps import value_batches
from hexglass.tools.comparing.faults import Fault
from hexglass.tools.comparing.histograms import histogram
from hexglass.tools.comparing.measuring import decibels
from hexglass.tools.comparing.quantiser.forms import error_name, with_error_inputs
from hexglass.tools.comparing.quantiser.roundings import Rounding
from hexglass.tools.comparing.quantiser.scales import is_plain_to_see, scale_fault
from hexglass.tools.comparing.result import Histogram

SIDES = ("float", "quantised")


@dataclass(eq=False)
class Finding:
    """About one rounding. Each figure is from the sample where it is worst."""

    node: str
    is_weight: bool
    accumulated: Comparison | None = None
    """The quantised model's value against the float one's."""
    fault: Fault | None = None
    harm_db: float | None = None
    """The outputs' SQNR when the float model has this rounding and no other."""
    histogram: Histogram | None = None


class _Versions(NamedTuple):
    exact: Array
    rounded: Array
    """The float model's value after this one rounding."""
    actual: Array
    """The quantised model's value."""
    step: float


class Reference:
    def __init__(self, float_model: Model, quantised: Model, samples: Sequence[Sample], min_sqnr: float) -> None:
        """Inputs and outputs that are integers in `quantised` alone are dequantised."""
        self._quantised, self._samples, self._min_sqnr = quantised, samples, min_sqnr
        self._encodings = find_encodings(quantised)
        try:
            self._feeds = [self._feed(float_model, sample) for sample in samples]
            self.model = with_input_shapes(float_model, resolve_shapes(model_inputs(float_model), {}, self._feeds[0]))
            session = CpuSession(self.model)
            results = list(map(session.run, self._feeds))
        except HexglassError as error:
            raise HexglassError(f"the reference does not fit: {error}") from error
        names = [output.name for output in quantised.proto.graph.output]
        if missing := [name for name in names if name not in results[0]]:
            raise HexglassError(f"the reference does not fit: it has no output {missing[0]!r}")
        self._outputs = [{name: result[name] for name in names} for result in results]

    def _feed(self, float_model: Model, sample: Sample) -> Sample:
        inputs = model_inputs(float_model)
        if missing := [spec for spec in inputs if spec.name not in sample]:
            raise HexglassError(f"the model lacks its input {missing[0]}")
        return {spec.name: spec.convert(self._like(spec.name, sample[spec.name], spec.dtype)) for spec in inputs}

    def _like(self, name: str, values: Array, dtype: np.dtype[np.generic]) -> Array:
        real = self._encodings[name].real(values) if name in self._encodings and dtype.kind == "f" else values
        return real.astype(dtype) if real.dtype.kind == dtype.kind == "f" else real

    def judge(self, results: Sequence[Sample]) -> list[Comparison]:
        """`results` are the quantised model's outputs for each sample."""
        return compare_outputs(list(map(self._comparable, results, self._outputs)), self._outputs, self._min_sqnr)

    def _comparable(self, result: Sample, wanted: Sample) -> Sample:
        comparable = dict(result)
        for name, exact in wanted.items():
            if isinstance(exact, np.ndarray) and isinstance(result[name], np.ndarray):
                comparable[name] = self._like(name, result[name], exact.dtype)
                if exact.dtype.kind == "f" and exact.size != result[name].size and not self._is_sized_by_data(name):
                    shown = describe_tensor(exact.dtype, exact.shape)
                    raise HexglassError(f"the reference does not fit: its output {name!r} is {shown}")
        return comparable

    def _is_sized_by_data(self, name: str) -> bool:
        (output,) = (value for value in self._quantised.proto.graph.output if value.name == name)
        tensor = output.type.tensor_type
        return not (tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim))

    def findings(
        self, qdq: Model, pairs: Sequence[tuple[Rounding, str]], max_bytes: int, *, try_harm: bool
    ) -> list[Finding]:
        """For those roundings whose counterparts turn out to be the same tensor."""
        findings = [Finding(rounding.node, rounding.unrounded is None) for rounding, _ in pairs]
        # The integers are a quarter of the floats that are held.
        for names in value_batches(qdq, {r.rounded: None for r, _ in pairs}, max_bytes // 4):
            batch = [(found, *pair) for found, pair in zip(findings, pairs, strict=True) if pair[0].rounded in names]
            quantised = CpuSession(with_outputs(qdq, names))
            exact = CpuSession(with_outputs(self.model, (name for _, _, name in batch)))
            for sample, feed, outputs in zip(self._samples, self._feeds, self._outputs, strict=True):
                ours, theirs = quantised.run(sample), exact.run(feed)
                trials = _Trials(self.model, {name: theirs[name] for _, _, name in batch}, feed, outputs)
                for found, rounding, name in batch:
                    if versions := _versions(rounding, ours[rounding.rounded], theirs[name]):
                        harm = trials.harm_db(name, versions.rounded, self._min_sqnr) if try_harm else None
                        self._record(found, name, versions, harm)
        return [found for found in findings if found.accumulated]

    def _record(self, found: Finding, name: str, versions: _Versions, harm: float | None) -> None:
        exact, rounded, actual, step = versions
        error = compare(name, actual, exact, self._min_sqnr)
        if found.accumulated is None or decibels(error) < decibels(found.accumulated):
            found.accumulated = error
        if harm is not None and found.harm_db is not None and harm >= found.harm_db:
            return
        fault = scale_fault(repr(name), exact, rounded, step)
        if harm is not None or is_plain_to_see(fault, exact, rounded):
            found.fault, found.harm_db = fault, harm
            found.histogram = histogram(found.node, name, exact, rounded, SIDES)


def _versions(rounding: Rounding, ours: Array, exact: Array) -> _Versions | None:
    """None if the two are not the same tensor, despite their names."""
    if not isinstance(exact, np.ndarray) or exact.dtype.kind != "f" or ours.shape != exact.shape or not exact.size:
        return None
    if rounding.unrounded is None:
        ours = np.nan_to_num(ours)
        # An optimiser may have transposed the weights, or folded a batch norm into them, and kept their name.
        is_same = np.abs(np.clip(exact, ours.min(), ours.max()) - ours).max() <= rounding.weights_step
        stored = ours.astype(exact.dtype)
        return _Versions(exact, stored, stored, rounding.weights_step) if is_same else None
    encoding = rounding.encoding or dynamic_encoding(exact)
    rounded, actual = (encoding.real(side).astype(exact.dtype) for side in (encoding.stored(exact), ours))
    return _Versions(exact, rounded, actual, float(encoding.scale.max()))


class _Trials:
    """Runs of a float model in which one of `values` is changed."""

    def __init__(self, model: Model, values: Sample, feed: Sample, outputs: Sample) -> None:
        self._model, self._feed, self._outputs = model, feed, outputs
        self._values = {
            name: value
            for name, value in values.items()
            if name not in feed and isinstance(value, np.ndarray) and value.dtype.kind == "f"
        }

    @cached_property
    def _session(self) -> CpuSession:
        types = {name: onnx.helper.np_dtype_to_tensor_dtype(value.dtype) for name, value in self._values.items()}
        return CpuSession(with_error_inputs(self._model, types))

    def harm_db(self, name: str, changed: Array, min_sqnr: float) -> float:
        feed = self._feed | {error_name(each): np.zeros((), value.dtype) for each, value in self._values.items()}
        if name in self._feed:
            feed[name] = changed
        else:
            exact = self._values[name]
            feed[error_name(name)] = np.subtract(changed, exact, out=np.zeros_like(exact), where=np.isfinite(exact))
        session = self._session
        try:
            results = session.run(feed)
        except HexglassError:  # Such as a wrong index that stops the run.
            return -math.inf
        return min(decibels(compare(each, results[each], exact, min_sqnr)) for each, exact in self._outputs.items())
