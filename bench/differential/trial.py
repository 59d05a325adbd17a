"""One seed: its graph, the way in which it is run, and the verdict."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import hexglass
from bench.differential.building import LOG_ONLY_FATAL, Builder, UnfitError, Value
from bench.differential.steps import EXTENTS, INTEGERS, STEPS, quantised
from hexglass.errors import ort_message
from hexglass.execution import CpuSession, run_by_name
from hexglass.models import Model
from hexglass.report import nodes_on, read_report
from hexglass.signature import Sample

GENERATIONS = (69, 73, 75, 79, 81)
WAYS: dict[str, dict[str, str]] = {
    "default": {},
    "saved": {},
    "plain": {"disable_rewrites": "all"},
    "mode 3": {"htp_graph_finalization_optimization_mode": "3"},
}
_FEWEST_NODES, _MOST_NODES = 2, 30
# How many times the effect of the noise a result may be off.
_SLACK = 6
# The one error that docs/limits.md allows for these graphs.
_STATED_LIMIT = "whose last digits the NPU can lose"


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feed: Sample
    outputs: list[Value]
    way: str
    options: dict[str, str]


def _first_value(net: Builder, is_integer: bool) -> Value:
    shape = [net.pick(*EXTENTS) for _ in range(net.pick(0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6))]
    while np.prod(shape) > 2048:
        shape[int(np.argmax(shape))] = net.pick(1, 2, 4)
    return net.input(net.draw(tuple(shape), net.pick(*INTEGERS) if is_integer else np.float32))


def case_for(seed: int) -> Case:
    net = Builder(seed)
    kind = net.pick("float", "float", "integer", "quantised")
    storage = net.pick(np.uint8, np.uint8, np.uint16, np.int8)
    values = [_first_value(net, kind == "integer")]
    wanted = net.random.integers(_FEWEST_NODES, _MOST_NODES + 1)
    for _ in range(10 * _MOST_NODES):
        count = len(net.nodes)
        if count >= wanted:
            break
        try:
            result = net.pick(*STEPS)(net, net.pick(values[-1], values[-1], net.pick(*values)), values)
            if kind == "quantised" and result.is_float:
                result = quantised(net, result, storage)
            if len(net.nodes) > _MOST_NODES:
                raise UnfitError
            values.append(result)
        except UnfitError:
            del net.nodes[count:]
    read = {name for node in net.nodes for name in node.input}
    outputs = [x for x in values[1:] if x.name not in read or net.random.random() < 0.1]
    model = net.model(outputs)
    feed = {x.name: x.array for x in net.inputs if x.name in read}
    way = list(WAYS)[seed % len(WAYS)]
    return Case(model, feed, outputs, way, {"htp_arch": str(GENERATIONS[seed % len(GENERATIONS)]), **WAYS[way]})


def _run(case: Case, folder: Path) -> Sample:
    def settings() -> ort.SessionOptions:
        options = ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = LOG_ONLY_FATAL, 1
        return options

    first = settings()
    if case.way == "saved":
        first.add_session_config_entry("ep.context_enable", "1")
        first.add_session_config_entry("ep.context_file_path", str(folder / "saved.onnx"))
    session = hexglass.session(case.model, first, report_path=folder / "report.json", **case.options)
    if (folder / "saved.onnx").exists():
        session = hexglass.session(folder / "saved.onnx", settings(), **case.options)
    return run_by_name(session, case.feed)


def judge(case: Case) -> tuple[str, str]:
    """The verdict, which is "right", "cpu", "uncompiled", "refused", "fails" or "wrong", and a line about it."""
    expected = CpuSession(Model(case.model)).run(case.feed)
    with tempfile.TemporaryDirectory(prefix="hexglass-") as scratch:
        try:
            actual = _run(case, Path(scratch))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            return "refused" if _STATED_LIMIT in str(error) else "fails", ort_message(error)
        path = Path(scratch, "report.json")
        report = read_report(path) if path.exists() else None
    for output in case.outputs:
        ours, cpus = (np.asarray(side[output.name], np.float64) for side in (actual, expected))
        noise = max(np.abs(output.shaken.astype(np.float64) - output.array).max(), output.grain / 2)
        allowed = _SLACK * noise + 0.005 * np.abs(cpus).max() + 1e-4 if output.is_float else 0
        if ours.shape != cpus.shape or not np.abs(ours - cpus).max() <= allowed:
            return "wrong", f"{output.name} is off by more than {allowed:.3g}"
    if report is None or not nodes_on(report, "npu"):
        return "cpu", ""
    moved = [node for node in nodes_on(report, "cpu") if node["cause"] == "compile_failed"]
    return ("uncompiled", f"{moved[0]['name']}: {moved[0]['reason']}") if moved else ("right", "")
