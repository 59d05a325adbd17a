"""What the fixture `npu` can do."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from numpy.typing import ArrayLike

from hexglass.base.files import user_path
from hexglass.errors import ort_message
from hexglass.model.hub import local_path
from hexglass.model.loading import Model, load_model
from hexglass.model.random_inputs import complete_sample
from hexglass.model.signature import Sample
from hexglass.running.cpu import CpuSession, run_by_name
from hexglass.running.default_session import rescued_runs
from hexglass.running.npu import ReportFile
from hexglass.running.report import Report, nodes_on, settled
from hexglass.running.settings import session_options
from hexglass.running.tolerance import assert_close
from hexglass.sessions import OptionValue, session, status

ModelLike = str | os.PathLike[str] | onnx.ModelProto
"""ONNX's text format, a path, `hf://owner/repo/path.onnx` or a ModelProto."""


@dataclass(frozen=True)
class Result:
    inputs: Sample
    outputs: Sample
    report: Report

    @property
    def op_types(self) -> list[str]:
        """The QNN ops that were compiled, over all partitions."""
        return [op["type"] for partition in self.report["partitions"] for op in partition["ops"]]


@dataclass
class Attempt:
    """A model that a test gave to the NPU, and its latest run."""

    model: Model
    options: Mapping[str, OptionValue]
    inputs: Sample = field(default_factory=dict)
    actual: Sample = field(default_factory=dict)
    report: Report | None = None


class _RecordingSession(ort.InferenceSession):  # type: ignore[misc]
    npu: "Npu"
    attempt: Attempt
    report_file: ReportFile

    def run(self, output_names: list[str] | None, input_feed: Sample, run_options: Any = None) -> Any:
        self.npu.last_attempt = self.attempt
        self.attempt.inputs, self.attempt.actual = dict(input_feed), {}
        try:
            outputs = super().run(output_names, input_feed, run_options)
        finally:
            self.attempt.report = self.report_file.read()
        names = output_names or [output.name for output in self.get_outputs()]
        self.attempt.actual = dict(zip(names, outputs, strict=True))
        self._assert_no_rescue()
        return outputs

    def _assert_no_rescue(self) -> None:
        __tracebackhide__ = True
        found = status(self, wait=True)
        told = [repair["message"] for repair in found["repairs"]]
        doubts = told or rescued_runs(found)
        assert not doubts, f"the NPU's own answer did not stand: {doubts}"


class Npu:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._created: Attempt | None = None
        self._sessions = 0
        self.last_attempt: Attempt | None = None
        """What a failing test leaves. Hypothesis runs its smallest failing example last."""

    @property
    def report(self) -> Report:
        """The report of the last session, even one whose creation failed."""
        report = self._created.report if self._created else None
        assert report is not None, "no report: the plugin was offered no node, or failed before it saw the model"
        return report

    def session(
        self, model: ModelLike, *, fallback: bool = True, log_level: int | None = None, **options: OptionValue
    ) -> ort.InferenceSession:
        """A session on the NPU. `log_level` is ONNX Runtime's: 0 is VERBOSE, 2 is WARNING."""
        return self._create(Attempt(_as_model(model), options), fallback=fallback, log_level=log_level)

    def refusal(self, model: ModelLike, *, log_level: int | None = None, **options: OptionValue) -> str:
        """The error with which session creation fails when CPU fallback is disabled."""
        __tracebackhide__ = True
        loaded = _as_model(model)
        try:
            self._create(Attempt(loaded, options), fallback=False, log_level=log_level)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            return ort_message(error)
        raise AssertionError("the session was created, with every node on the NPU")

    def assert_matches_cpu(
        self,
        model: ModelLike,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        on_cpu: Collection[str] = (),
        options: Mapping[str, OptionValue] | None = None,
        rtol: float = 0.01,
        atol: float = 0.001,
    ) -> Result:
        """Checks that just the nodes `on_cpu` stay on the CPU, and that the outputs match the CPU provider's.

        Inputs that are not given are random. A node without a name is called after its first output. Floats must be
        within `atol + rtol * (|expected| + median |expected|)`, and all else must be equal.
        """
        __tracebackhide__ = True
        loaded = _as_model(model)
        attempt = self.last_attempt = Attempt(loaded, options or {})
        sample = attempt.inputs = complete_sample(loaded, inputs or {})
        expected = CpuSession(loaded).run(sample)
        inference = self._create(attempt, fallback=bool(on_cpu))
        actual = run_by_name(inference, sample)
        report = settled(self.report)
        _assert_placement(report, on_cpu)
        for name in expected:
            assert_close(name, actual[name], expected[name], rtol, atol)
        return Result(sample, actual, report)

    def _create(self, attempt: Attempt, *, fallback: bool, log_level: int | None = None) -> ort.InferenceSession:
        self.last_attempt = self._created = attempt
        self._sessions += 1
        settings = session_options(attempt.model, cpu_fallback=fallback)
        if log_level is not None:
            settings.log_severity_level = log_level
        options = {"report_path": self._folder / f"report{self._sessions}.json", "repair_seconds": 0, **attempt.options}
        report_file = ReportFile(user_path(str(options["report_path"])))
        try:
            created = session(attempt.model.proto, settings, **options)
        finally:
            attempt.report = report_file.read()
        # Wrapping its `run` instead would make a cycle, and the session would outlive the test's `del`.
        created.__class__ = _RecordingSession
        created.npu, created.attempt, created.report_file = self, attempt, report_file
        return created


def _as_model(model: ModelLike) -> Model:
    if isinstance(model, onnx.ModelProto):
        return Model(model)
    if isinstance(model, str) and "=>" in model:
        return Model(onnx.parser.parse_model(model))
    return load_model(local_path(model))


def _assert_placement(report: Report, on_cpu: Collection[str]) -> None:
    __tracebackhide__ = True
    # A branch need not have been taken.
    assert all(node["graph"] for node in nodes_on(report, "deferred")), "a region ran on the CPU for these inputs"
    remaining = len(report["nodes"]) - len(nodes_on(report, "folded"))
    assert remaining, "ONNX Runtime folded every node away, so nothing ran on the NPU"
    reasons = {node["name"]: node["reason"] for node in nodes_on(report, "cpu")}
    assert reasons.keys() == set(on_cpu), f"expected {sorted(on_cpu)} on the CPU, but found {reasons}"
