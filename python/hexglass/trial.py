"""One workload run on both sides and judged."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from hexglass.agreement import Comparison, compare_outputs
from hexglass.errors import NpuError
from hexglass.execution import CpuSession, compile_for_npu
from hexglass.report import Report, may_use_npu, nodes_on
from hexglass.sessions import OptionValue
from hexglass.workload import Workload


@dataclass(frozen=True)
class Trial:
    report: Report
    outputs: list[Comparison]
    """Empty if no node is on the NPU: the CPU's agreeing with itself would mean nothing."""

    @property
    def used_npu(self) -> bool:
        return bool(nodes_on(self.report, "npu"))

    @property
    def passed(self) -> bool:
        return self.used_npu and all(output.agrees for output in self.outputs)


def run_trial(
    workload: Workload,
    options: Mapping[str, OptionValue],
    min_sqnr: float,
    step: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Trial:
    """`step` is entered around each slow part, with its description."""
    # The CPU goes first, so that a broken model or sample is not blamed on the NPU.
    with step("Running on the CPU"):
        expected = list(map(CpuSession(workload.model).run, workload.samples))
    with step("Compiling for the NPU"):
        npu = compile_for_npu(workload.model, options)
    if npu.report is None:
        raise NpuError("nothing ran on the NPU: ONNX Runtime's optimisations left no node to run")
    if not may_use_npu(npu.report):
        return Trial(npu.report, [])
    executor = "simulator" if npu.report["backend"]["simulator"] else "NPU"
    actual = []
    for number, sample in enumerate(workload.samples, start=1):
        with step(f"Running sample {number} of {len(workload.samples)} on the {executor}"):
            actual.append(npu.run(sample))
    return Trial(npu.report, compare_outputs(actual, expected, min_sqnr) if nodes_on(npu.report, "npu") else [])
