"""Runs a Model on the NPU, and tells whose fault a failure is."""

import weakref
from collections.abc import Mapping
from pathlib import Path

import onnxruntime as ort

from hexglass.base.files import scratch_folder, user_path
from hexglass.base.interrupts import interruptibly
from hexglass.errors import HexglassError, NpuError, ort_message
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.cpu import run_by_name
from hexglass.running.report import Report, read_report, settled
from hexglass.running.settings import session_options
from hexglass.sessions import OptionValue, session

_ALL_SHAPES = 2**31 - 1
UNCHECKED = {"verify": "off", "pad_shapes": "0"}
"""For the tools that are to show the NPU's own answer for the very inputs, right or wrong."""


class ReportFile:
    """Where a session that is about to be created will write its report, and again for each new shape or error."""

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
            raise _blamed(error, self._report_file.read()) from error
        finally:
            if self.report and self.report["regions"]:
                self.refresh_report()

    def refresh_report(self) -> None:
        if latest := self._report_file.read():
            self.report = settled(latest)


def compile_for_npu(
    model: Model, provider_options: Mapping[str, OptionValue], options: ort.SessionOptions | None = None
) -> NpuSession:
    scratch = scratch_folder()
    # A sample that ran on the CPU for want of room would pass for one that agrees.
    defaults: dict[str, OptionValue] = {
        "report_path": Path(scratch.name, "report.json"),
        "max_shapes": _ALL_SHAPES,
        "log_findings": False,
    }
    provider_options = {**defaults, **provider_options}
    report_file = ReportFile(user_path(str(provider_options["report_path"])))
    try:
        created = interruptibly(lambda: session(model.proto, options or session_options(model), **provider_options))
    except Exception as error:
        with scratch:
            raise _blamed(error, report_file.read()) from error
    except KeyboardInterrupt:
        scratch.cleanup()
        raise
    npu = NpuSession(created, report_file)
    weakref.finalize(npu, scratch.cleanup)
    return npu


def _blamed(error: Exception, report: Report | None) -> HexglassError:
    """An NpuError if the model is at fault, rather than the options, the installation or the disk."""
    if report is None:
        # The plugin was never reached, or report_path is the trouble.
        return HexglassError(ort_message(error))
    if not (known := report["error"]):
        # ONNX Runtime failed on its own, with what the plugin gave it.
        return NpuError(ort_message(error))
    is_setup = known["stage"] in ("options", "start") or known["cause"] in ("option", "library", "file")
    return (HexglassError if is_setup else NpuError)(known["message"])
