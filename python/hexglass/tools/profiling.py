"""What each node costs in one profiled run, and what the compiler expects of the whole model."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hexglass.base.files import scratch_folder
from hexglass.base.outputs import Purpose, json_purpose, start_of
from hexglass.errors import HexglassError, NpuError
from hexglass.model.workload import Workload
from hexglass.running.npu import compile_for_npu
from hexglass.running.report import ESTIMATED_CHIP, Estimate, Report, Target, nodes_on
from hexglass.running.settings import LOG_ONLY_ERRORS, session_options
from hexglass.sessions import OptionValue

EDGES = "(inputs and outputs)"
SIMULATOR_CAVEAT = "These cycles time Qualcomm's simulator on this CPU, not the NPU, and vary from run to run."
TRACE = json_purpose("a trace", "hexglass-trace", within="otherData")
CSV = Purpose("a profile", lambda path: start_of(path).startswith(b"Msg Timestamp,Message,Time,"), in_place=True)


@dataclass(frozen=True)
class Cost:
    name: str
    op_type: str
    fused_nodes: list[str]
    """The others that run as one with it."""
    cycles: int


@dataclass(frozen=True)
class ModelEstimate:
    target: Target
    total: Estimate


@dataclass(frozen=True)
class Profile:
    report: Report
    costs: list[Cost]
    """In the order in which they first ran."""
    microseconds: int
    estimate: ModelEstimate | None

    @property
    def cycles(self) -> int:
        return sum(cost.cycles for cost in self.costs)


def profile_workload(workload: Workload, options: Mapping[str, OptionValue]) -> Profile:
    with scratch_folder() as scratch:
        path = Path(scratch, "profile.csv")
        own: dict[str, OptionValue] = {
            "profiling_level": "detailed",
            "profiling_file_path": path,
        }
        if not workload.model.is_precompiled:
            own |= {"enable_framework_op_trace": True, "framework_op_trace_dir": scratch}
        if clash := own.keys() & options.keys():
            raise HexglassError(f"this command sets the option {min(clash)} itself")
        npu = compile_for_npu(workload.model, {"repair_seconds": 0, **options, **own})
        npu.run(workload.samples[0])
        report = npu.report
        # It has files open in the folder.
        del npu
        if report is None or not report["partitions"]:
            raise NpuError("nothing ran on the NPU; `hexglass explain` says why")
        with path.open(newline="", encoding="utf-8", errors="replace") as file:
            rows = list(csv.DictReader(file))
    microseconds = sum(int(row["Time"]) for row in rows if row["Message"] == "EXECUTE")
    if workload.model.is_precompiled:
        return Profile(report, _costs_of_binaries(rows, report), microseconds, None)
    return Profile(report, _costs(rows, report), microseconds, _estimate(workload, options, report))


def _costs_of_binaries(rows: list[dict[str, str]], report: Report) -> list[Cost]:
    """A binary has lost the names of its nodes. If it does not time its ops, the whole is one row."""
    timed = [
        Cost(row["Event Identifier"].partition(":")[0], "", [], int(row["Time"]))
        for row in rows
        if row["Message"] == "NODE"
    ]
    whole = sum(
        int(row["Time"]) for row in rows if row["Message"] == "BACKEND" and row["Unit of Measurement"] == "CYCLES"
    )
    return timed or [Cost(", ".join(node["name"] for node in nodes_on(report, "npu")), "EPContext", [], whole)]


def _costs(rows: list[dict[str, str]], report: Report) -> list[Cost]:
    """An op of the backend's own making, with no source, counts for the edges."""
    origins = {";".join(op["origin"]): op["origin"] for part in report["partitions"] for op in part["ops"]}
    nodes = {node["name"]: node for node in report["nodes"]}
    cycles: dict[tuple[str, ...], int] = {}
    for row in rows:
        if row["Message"] == "NODE":
            sources = row["ONNX Source Ops"]
            origin = tuple(origins.get(sources) or origins.get(sources.removeprefix("'"), ()))
            cycles[origin] = cycles.get(origin, 0) + int(row["Time"])

    def cost_of(origin: tuple[str, ...]) -> Cost:
        if not origin:
            return Cost(EDGES, "", [], cycles[origin])
        fusion = nodes[origin[-1]]["fusion"]
        op_type = fusion["op_type"] if fusion else nodes[origin[-1]]["op_type"]
        lead = next((name for name in origin if nodes[name]["op_type"] == op_type), origin[-1])
        return Cost(lead, op_type, [name for name in origin if name != lead], cycles[origin])

    return list(map(cost_of, cycles))


def _estimate(workload: Workload, options: Mapping[str, OptionValue], report: Report) -> ModelEstimate | None:
    if report["backend"]["simulator"] and not any(part["estimate"] for part in report["partitions"]):
        settings = session_options(workload.model)
        settings.log_severity_level = LOG_ONLY_ERRORS
        kept = {key: value for key, value in options.items() if key not in ("htp_arch", "report_path")}
        try:
            stand_in = compile_for_npu(workload.model, {**kept, "soc_model": ESTIMATED_CHIP}, settings)
            if report["regions"]:
                stand_in.run(workload.samples[0])
            report = stand_in.report or report
        except HexglassError:  # Such as an option that only the target has.
            return None
    parts = [part["estimate"] for part in report["partitions"] if part["estimate"]]
    total = Estimate(
        cycles=sum(part["cycles"] for part in parts),
        microseconds=sum(part["microseconds"] for part in parts),
        unpriced_ops=sum(part["unpriced_ops"] for part in parts),
        ddr_read_bytes=sum(part["ddr_read_bytes"] for part in parts),
        ddr_written_bytes=sum(part["ddr_written_bytes"] for part in parts),
    )
    return ModelEstimate(report["target"], total) if parts else None


def trace_of(profile: Profile) -> bytes:
    """In the Trace Event Format. The backend gives no start times, so the nodes lie end to end over the run's time."""
    is_simulated = profile.report["backend"]["simulator"]
    title = "Qualcomm's simulator, not the NPU" if is_simulated else "NPU"
    events: list[dict[str, object]] = [{"name": "process_name", "ph": "M", "pid": 1, "args": {"name": title}}]
    start, per_cycle = 0.0, profile.microseconds / max(profile.cycles, 1)
    for cost in profile.costs:
        details = {"cycles": cost.cycles, "op_type": cost.op_type, "fused_nodes": cost.fused_nodes}
        place = {"ph": "X", "pid": 1, "tid": 1, "ts": start, "dur": cost.cycles * per_cycle}
        events.append({"name": cost.name, "cat": cost.op_type or "edges", **place, "args": details})
        start += cost.cycles * per_cycle
    estimate = profile.estimate.total if profile.estimate else None
    other = {"format": "hexglass-trace", "version": 1, "simulator": is_simulated, "estimate": estimate}
    return json.dumps({"traceEvents": events, "otherData": other}).encode()
