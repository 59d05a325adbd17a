"""Writes precompiled models, and reads what is in them."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime as ort

from hexglass.errors import HexglassError, NpuError, ort_message
from hexglass.execution import ReportFile, compile_for_npu, session_options
from hexglass.files import move_into_place, scratch_beside
from hexglass.models import Model, read_proto
from hexglass.precompiled_files import check_destination
from hexglass.report import Binary, Report, nodes_on
from hexglass.sessions import OptionValue, session

_LOG_ONLY_FATAL = 4


@dataclass(frozen=True)
class Precompiled:
    report: Report
    files: dict[Path, int]
    """With their sizes. The model comes last."""


def precompile(model: Model, output: Path, options: Mapping[str, OptionValue], *, embed: bool) -> Precompiled:
    """Call `check_destination` first. Files that are there already are replaced only once all is written."""
    with scratch_beside(output) as scratch:
        # ONNX Runtime takes a name without an extension for a folder.
        staged = Path(scratch, f"{output.stem}.onnx")
        settings = session_options(model)
        entries = {"ep.context_enable": "1", "ep.context_file_path": str(staged), "ep.context_embed_mode": f"{embed:d}"}
        for key, value in entries.items():
            settings.add_session_config_entry(key, value)
        report = compile_for_npu(model, {"enable_htp_prepare_only": True, **options}, settings).report
        if report is None or not report["partitions"]:
            refused = nodes_on(report, "cpu") if report else []
            reason = "".join(f": {node['name']!r}: {node['reason']}. {node['remedy']}" for node in refused[:1])
            raise NpuError(f"no node runs on the NPU, so there is nothing to precompile{reason}".strip())
        files = [*sorted(set(Path(scratch).iterdir()) - {staged}), staged]
        sizes = {output if file == staged else output.with_name(file.name): file.stat().st_size for file in files}
        check_destination(output, model.files, embed=embed)
        for file, destination in zip(files, sizes, strict=True):
            move_into_place(file, destination)
        return Precompiled(report, sizes)


@dataclass(frozen=True)
class Inspection:
    binaries: list[Binary]
    problem: str | None
    """Why the model does not load here. Always None for a binary alone, which is not loaded."""


def inspect_file(path: Path, options: Mapping[str, OptionValue]) -> Inspection:
    """`path` is a precompiled model, or a context binary."""
    if not path.is_file():
        raise HexglassError(f"cannot read {path}: there is no such file")
    is_model = path.suffix.lower() == ".onnx"
    if is_model and not any(node.op_type == "EPContext" for node in read_proto(path, str(path)).graph.node):
        raise HexglassError(f"{path} is not precompiled: it has no EPContext node")
    settings = ort.SessionOptions()
    settings.log_severity_level = _LOG_ONLY_FATAL
    if not is_model:
        settings.add_session_config_entry("ep.context_file_path", str(path.absolute()))
    with tempfile.TemporaryDirectory(prefix="hexglass-") as scratch:
        report_file, problem = ReportFile(Path(scratch, "report.json")), None
        try:
            session(path if is_model else _naming(path), settings, **{**options, "report_path": report_file.path})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            problem = ort_message(error)
        report = report_file.read()
    if report is None or not report["binaries"]:
        raise HexglassError(problem or f"{path} was precompiled for another provider")
    return Inspection(report["binaries"], problem if is_model else None)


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
