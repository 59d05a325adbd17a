"""Runs a Model on ONNX Runtime's CPU provider and on the NPU, and tells whose fault a failure is."""

import re
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path

import onnxruntime as ort

from hexglass.errors import HexglassError, NpuError, ort_message
from hexglass.files import user_path
from hexglass.models import Model
from hexglass.report import Report, read_report, settled
from hexglass.sessions import OptionValue, option_text, session
from hexglass.signature import Sample

_LOG_ONLY_FATAL = 4
_ALL_SHAPES = 2**31 - 1
_UNWRITTEN_FILE = re.compile(r"The option '\w+' cannot be honoured|variables ask for cannot start")


class CpuSession:
    """The reference: the model as it is written, with no optimisation."""

    def __init__(self, model: Model) -> None:
        options = session_options(model)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Its errors arrive as exceptions, and would be printed twice.
        options.log_severity_level = _LOG_ONLY_FATAL
        try:
            self.session = ort.InferenceSession(model.proto.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise HexglassError(f"ONNX Runtime cannot load the model: {_one_line(error)}") from error

    def run(self, sample: Sample) -> Sample:
        try:
            return run_by_name(self.session, sample)
        except Exception as error:
            raise HexglassError(f"the model fails on the CPU with these inputs: {_one_line(error)}") from error


class ReportFile:
    """Where a session that is about to be created will write its report, and write it again for each new shape."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen = self._version()
        self._report: Report | None = None

    def _version(self) -> tuple[int, int] | None:
        return (self.path.stat().st_ino, self.path.stat().st_mtime_ns) if self.path.is_file() else None

    def read(self) -> Report | None:
        if (version := self._version()) != self._seen:
            self._seen, self._report = version, read_report(self.path)
        return self._report


class NpuSession:
    def __init__(self, session: ort.InferenceSession, report_file: ReportFile) -> None:
        self.session, self._report_file = session, report_file
        self.report = report_file.read()
        """Settled for the latest shapes. None if ONNX Runtime folded the whole model away."""

    def run(self, sample: Sample) -> Sample:
        try:
            return run_by_name(self.session, sample)
        except Exception as error:
            # What comes before is the generated name of the partition.
            kind = HexglassError if _UNWRITTEN_FILE.search(str(error)) else NpuError
            raise kind(ort_message(error).rpartition("Status Message: ")[2]) from error
        finally:
            if self.report and self.report["regions"] and (latest := self._report_file.read()):
                self.report = settled(latest)


def compile_for_npu(
    model: Model, provider_options: Mapping[str, OptionValue], options: ort.SessionOptions | None = None
) -> NpuSession:
    scratch = tempfile.TemporaryDirectory(prefix="hexglass-")
    # A sample that ran on the CPU for want of room would pass for one that agrees.
    defaults: dict[str, OptionValue] = {"report_path": Path(scratch.name, "report.json"), "max_shapes": _ALL_SHAPES}
    provider_options = {**defaults, **provider_options}
    report_file = ReportFile(user_path(str(provider_options["report_path"])))
    try:
        created = session(model.proto, options or session_options(model), **provider_options)
    except Exception as error:
        with scratch:
            kind = NpuError if _accepted_options(report_file.read(), provider_options) else HexglassError
        # A file that is in the way of a graph's dump is met only after the report is written.
        raise (HexglassError if _UNWRITTEN_FILE.search(str(error)) else kind)(ort_message(error)) from error
    npu = NpuSession(created, report_file)
    weakref.finalize(npu, scratch.cleanup)
    return npu


def _accepted_options(report: Report | None, provider_options: Mapping[str, OptionValue]) -> bool:
    """The plugin reports only once it has a backend and good options, or else to list the names for cpu_nodes."""
    if report is None:
        return False
    requested = {name.strip() for name in option_text("cpu_nodes", provider_options.get("cpu_nodes") or "").split(";")}
    return requested <= {"", *(node["name"].strip() for node in report["nodes"])}


def session_options(model: Model, *, cpu_fallback: bool = True) -> ort.SessionOptions:
    options = ort.SessionOptions()
    if model.folder:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(model.folder))
    if not cpu_fallback:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


def run_by_name(inference: ort.InferenceSession, sample: Sample) -> Sample:
    names = [output.name for output in inference.get_outputs()]
    return dict(zip(names, inference.run(names, sample), strict=True))


def _one_line(error: Exception) -> str:
    return " ".join(ort_message(error).split())
