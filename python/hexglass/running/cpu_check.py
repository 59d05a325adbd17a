"""Runs a workload on both sides, and holds the NPU's outputs against the CPU's."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from hexglass.base.progress import Step
from hexglass.errors import HexglassError, NpuError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.running.agreement import Comparison, judge_outputs
from hexglass.running.cpu import CpuSession
from hexglass.running.default_session import Settled, settle
from hexglass.running.npu import compile_for_npu
from hexglass.running.report import Report, may_use_npu, nodes_on
from hexglass.sessions import OptionValue


@dataclass(frozen=True)
class CpuCheck:
    report: Report
    outputs: list[Comparison]
    """Empty without a reference, or if no node is on the NPU: the CPU's agreeing with itself would mean nothing."""
    settled: Settled | None = None

    @property
    def rescues(self) -> list[str]:
        return self.settled.rescues if self.settled else []

    @property
    def used_npu(self) -> bool:
        return bool(nodes_on(self.report, "npu"))

    @property
    def passed(self) -> bool:
        return self.used_npu and not self.rescues and all(output.agrees for output in self.outputs)


def check_against_cpu(
    workload: Workload,
    options: Mapping[str, OptionValue],
    min_sqnr: float,
    step: Step = nullcontext,
    reference: Model | None = None,
) -> CpuCheck:
    """The CPU runs `reference`, or else the model itself unless that is precompiled."""
    reference = reference or (None if workload.model.is_precompiled else workload.model)
    # The CPU goes first, so that a broken model or sample is not blamed on the NPU.
    with step("Running on the CPU"):
        expected = list(map(CpuSession(reference).run, workload.samples)) if reference else []
    names = [output.name for output in workload.model.proto.graph.output]
    if expected and (lacking := set(names) - expected[0].keys()):
        raise HexglassError(f"the reference has no output {min(lacking)!r}")
    with step("Compiling for the NPU"):
        npu = compile_for_npu(workload.model, options)
    if npu.report is None:
        raise NpuError("nothing ran on the NPU: ONNX Runtime's optimisations left no node to run")
    if not may_use_npu(npu.report):
        return CpuCheck(npu.report, [])
    found = settle(npu, workload.samples, step)
    if not (reference and nodes_on(npu.report, "npu")):
        return CpuCheck(npu.report, [], found)
    expected = [{name: results[name] for name in names} for results in expected]
    return CpuCheck(npu.report, judge_outputs(reference, found.outputs, expected, min_sqnr), found)
