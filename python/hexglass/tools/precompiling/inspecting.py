"""Reads what is in a precompiled model or a context binary."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime as ort

from hexglass.base.files import scratch_folder
from hexglass.errors import HexglassError, ort_message
from hexglass.model.loading import context_nodes, read_proto
from hexglass.running.npu import ReportFile
from hexglass.running.report import Backend, Binary
from hexglass.running.settings import LOG_ONLY_FATAL
from hexglass.sessions import OptionValue, session
from hexglass.tools.precompiling.shape_sets import extract_members


@dataclass(frozen=True)
class Inspection:
    binaries: list[Binary]
    problem: str | None
    """Why the model does not load here. A binary alone is not loaded, and has one only if a chip is named."""
    backend: Backend


def inspect_file(path: Path, options: Mapping[str, OptionValue]) -> Inspection:
    """`path` is a precompiled model, or a context binary."""
    if not path.is_file():
        raise HexglassError(f"cannot read {path}: there is no such file")
    is_model = path.suffix.lower() in (".onnx", ".ort")
    proto = read_proto(path, str(path)) if is_model else onnx.ModelProto()
    if is_model and not context_nodes(proto):
        raise HexglassError(f"{path} is not precompiled: it has no EPContext node")
    with scratch_folder() as scratch:
        members = extract_members(proto, path.parent, Path(scratch))
        parts = [_inspect_one(each, options, is_model=is_model) for each in members or [path]]
    problem = next((part.problem for part in parts if part.problem), None)
    return Inspection([binary for part in parts for binary in part.binaries], problem, parts[0].backend)


def _inspect_one(path: Path, options: Mapping[str, OptionValue], *, is_model: bool) -> Inspection:
    settings = ort.SessionOptions()
    settings.log_severity_level = LOG_ONLY_FATAL
    if not is_model:
        settings.add_session_config_entry("ep.context_file_path", str(path.absolute()))
    with scratch_folder() as scratch:
        report_file, problem = ReportFile(Path(scratch, "report.json")), None
        try:
            session(path if is_model else _naming(path), settings, **{**options, "report_path": report_file.path})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            problem = ort_message(error)
        report = report_file.read()
    if report is None or not report["binaries"]:
        raise HexglassError(problem or f"{path} was precompiled for another provider")
    if not is_model:
        target, problem = report["target"], None
        fitting = {chip["soc_model"] for binary in report["binaries"] for chip in binary["loads_on"]}
        if options.keys() & {"soc_model", "htp_arch"} and target["soc_model"] not in fitting:
            problem = (
                f"{target['name']} (v{target['htp_arch']}) cannot load it: it is for {report['binaries'][0]['chip']}."
            )
    return Inspection(report["binaries"], problem, report["backend"])


def _naming(binary: Path) -> onnx.ModelProto:
    """A model that makes the plugin report on `binary`. No graph fits its tensors, so the binary is not loaded."""
    node = onnx.helper.make_node(
        "EPContext",
        ["x"],
        ["y"],
        binary.name,
        domain="com.microsoft",
        source="QNN",
        embed_mode=0,
        ep_cache_context=binary.name,
    )
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, [0]) for name in "xy")
    opsets = [onnx.helper.make_opsetid("", 18), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(onnx.helper.make_graph([node], "g", [x], [y]), ir_version=9, opset_imports=opsets)
