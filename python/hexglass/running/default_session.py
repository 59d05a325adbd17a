"""What a session with its checks on makes of a workload, once its repairs are over."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from hexglass.base.interrupts import interruptibly
from hexglass.base.progress import Step
from hexglass.errors import HexglassError
from hexglass.model.signature import Sample
from hexglass.model.workload import Workload
from hexglass.running.npu import NpuSession, compile_for_npu
from hexglass.running.settings import LOG_ONLY_FATAL, session_options
from hexglass.sessions import OptionValue, Repair, Status, status

# A Variant gets three repairs, and an alarm may have to come twice for each.
_MOST_ROUNDS = 7
_NO_RESCUES = ("requested", "max_shapes", "cannot_compile")
_REASONS = {
    "non_finite_input": "an input holds NaN or an infinity",
    "out_of_range_input": "an input is beyond the NPU's range",
    "integer_overflow": "integers may outgrow 32 bits",
    "overflow": "values outgrow FP16",
    "domain": "a divisor, or the operand of a logarithm or root, is too small",
    "failed_check": "the NPU's result differs from the CPU's",
    "no_cure": "no cure was found on the NPU",
}
_OUTPUT_OPTIONS = ("report_path", "profiling_", "node_io_", "dump_", "enable_framework_op_trace", "qnn_saver_path")


@dataclass(frozen=True)
class Settled:
    outputs: list[Sample]
    """Of the last round."""
    status: Status
    rescues: list[str]
    """Why the CPU still answered in the last round, as clauses. Empty if the NPU answered all."""

    @property
    def repairs(self) -> list[Repair]:
        return self.status["repairs"]


def rescued_runs(found: Status) -> dict[str, int]:
    """The runs whose answer from the NPU was withheld, by reason."""
    return {reason: count for reason, count in found["reasons"].items() if reason not in _NO_RESCUES}


def settle(npu: NpuSession, samples: list[Sample], step: Step = nullcontext) -> Settled:
    """Runs the samples, and again after each repair."""
    executor = "simulator" if npu.report and npu.report["backend"]["simulator"] else "NPU"
    before = status(npu.session)
    for round_number in range(_MOST_ROUNDS):
        outputs = []
        for number, sample in enumerate(samples, start=1):
            with step(f"Running sample {number} of {len(samples)} on the {executor}"):
                outputs.append(npu.run(sample))
            with step("Waiting for a repair") if status(npu.session)["repairs_under_way"] else nullcontext():
                after = interruptibly(lambda: status(npu.session, wait=True))
        rescues = [key for key, count in rescued_runs(after).items() if count > before["reasons"].get(key, 0)]
        is_cured = any(repair["cure"] not in ("none", "cpu") for repair in after["repairs"][len(before["repairs"]) :])
        may_recur = round_number == 0 and not after["repairs"] and not any(key.endswith("_input") for key in rescues)
        before = after
        if not (rescues and (is_cured or may_recur)):
            break
    npu.refresh_report()
    return Settled(outputs, before, [_REASONS.get(key, key) for key in rescues])


def settled_quietly(workload: Workload, options: Mapping[str, OptionValue], step: Step = nullcontext) -> Settled:
    """In a session that has its checks on, and that neither logs nor writes anything."""
    settings = session_options(workload.model)
    settings.log_severity_level = LOG_ONLY_FATAL
    kept = {
        key: value for key, value in options.items() if not key.startswith((*_OUTPUT_OPTIONS, "verify", "pad_shapes"))
    }
    with _without_dump_variables():
        return settle(compile_for_npu(workload.model, kept, settings), workload.samples, step)


@contextmanager
def _without_dump_variables() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("ORT_DEBUG_NODE_IO_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def default_session_note(workload: Workload, options: Mapping[str, OptionValue], step: Step = nullcontext) -> str:
    """For the commands that turn the checks off to show the NPU's own values."""
    try:
        with step("Trying a default session"):
            found = settled_quietly(workload, options)
    except HexglassError as error:
        return f"A default session fails: {error}"
    if found.rescues:
        return f"A default session has the CPU answer these inputs, since {' and '.join(found.rescues)}."
    if found.repairs:
        return f"A default session notices this, and mends it. {' '.join(each['message'] for each in found.repairs)}"
    return "A default session finds no fault with these inputs, and gives the NPU's answer."
