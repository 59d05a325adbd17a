"""Runs one case on the NPU, and gives the verdict."""

import tempfile
from pathlib import Path
from typing import Literal, get_args

import hexglass
from bench.differential.building import quiet_options
from bench.differential.cases import Case
from hexglass.errors import ort_message
from hexglass.model.signature import Sample
from hexglass.running.cpu import run_by_name
from hexglass.running.default_session import rescued_runs
from hexglass.running.report import Node, Report, nodes_on, read_report
from hexglass.sessions import OptionValue, Status

Verdict = Literal["right", "partly cpu", "cpu", "refused", "rescued", "fails", "crashes", "wrong"]
"""Only "right" is a pass. The next three have right values too, but not, or not only, from the NPU.

"rescued" is a fault that the checks have caught, or their false alarm."""
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
FAULTS: tuple[Verdict, ...] = ("rescued", "fails", "crashes", "wrong")
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")


def _run(case: Case, folder: Path) -> tuple[Sample, Status]:
    first = quiet_options()
    if case.way == "saved":
        first.add_session_config_entry("ep.context_enable", "1")
        first.add_session_config_entry("ep.context_file_path", str(folder / "saved.onnx"))
    options: dict[str, OptionValue] = {"report_path": folder / "report.json", "cache_dir": "", "repair_seconds": 0}
    session = hexglass.session(case.model, first, **options, **case.options)
    if (folder / "saved.onnx").exists():
        session = hexglass.session(folder / "saved.onnx", quiet_options(), cache_dir="", **case.options)
    return run_by_name(session, case.feed), hexglass.status(session, wait=True)


def _reason(node: Node) -> str:
    return f"{node['op_type']}: {node['cause']}: {node['reason']}"


def _is_offloaded(node: Node) -> bool:
    """By default the CPU quantises a model's inputs and dequantises its outputs."""
    return node["cause"] == "requested" and node["op_type"] in _CONVERSIONS


def _placement(report: Report | None) -> tuple[Verdict, str]:
    if report is None:
        return "cpu", "ONNX Runtime left no node to run"
    left = [node for node in report["nodes"] if node["placement"] != "npu" and not _is_offloaded(node)]
    left.sort(key=lambda node: (node["cause"] == "island", node["op_type"] in _CONVERSIONS))
    if refused := [node for node in left if node["cause"] in ("backend_refused", "compile_failed")]:
        return "refused", _reason(refused[0])
    if not nodes_on(report, "npu"):
        return "cpu", _reason(left[0]) if left else "only the quantisation of inputs and outputs is left"
    return ("partly cpu", _reason(left[0])) if left else ("right", "")


def judge(case: Case) -> tuple[Verdict, str]:
    """The verdict, and a line about it."""
    with tempfile.TemporaryDirectory(prefix="hexglass-") as scratch:
        try:
            actual, status = _run(case, Path(scratch))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            return "fails", ort_message(error)
        path = Path(scratch, "report.json")
        report = read_report(path) if path.exists() else None
    for output in case.outputs:
        if fault := output.fault_in(actual[output.name]):
            return "wrong", f"{output.name}: {fault}"
    if rescued_runs(status):
        return "rescued", " ".join(repair["message"] for repair in status["repairs"]) or str(status["reasons"])
    return _placement(report)
