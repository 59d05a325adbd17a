"""What Qualcomm's compiler and the NPU make of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx

from hexglass.errors import NpuError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample, with_input_shapes
from hexglass.running.npu import UNCHECKED, NpuSession, compile_for_npu
from hexglass.running.report import ESTIMATED_CHIP, Report, Target
from hexglass.running.settings import LOG_ONLY_ERRORS, session_options
from hexglass.sessions import OptionValue
from hexglass.tools.quantising.judged import Accuracy, Judge, Judged, accuracies

_CHIP_OPTIONS = ("soc_model", "htp_arch", "vtcm_mb", "report_path")
_SMALLEST_MODEL = '<ir_version: 10, opset_import: ["": 21]> g (int32[4] x) => (int32[4] y) { y = Add(x, x) }'


@dataclass(frozen=True)
class Cost:
    cycles: int
    unpriced_ops: int
    chip: str
    """The one that the estimate is for."""


class Chip:
    def __init__(self, options: Mapping[str, OptionValue]) -> None:
        """Fails at once for bad options."""
        self._options = {**UNCHECKED, **options}
        report = self._compile(Model(onnx.parser.parse_model(_SMALLEST_MODEL)), {}, self._options).report
        assert report is not None
        self.report: Report = report
        self._has_estimates = any(partition["estimate"] for partition in report["partitions"])

    @property
    def target(self) -> Target:
        return self.report["target"]

    def placement(self, model: Model, sample: Sample) -> Report | None:
        return self._compile(model, sample, self._options).report

    def cost(self, model: Model, sample: Sample) -> Cost | None:
        """None on a device whose chip has no estimate, and for a model that does not compile."""
        options = self._options
        if not self._has_estimates and self.report["backend"]["simulator"]:
            options = {key: value for key, value in options.items() if key not in _CHIP_OPTIONS}
            options["soc_model"] = ESTIMATED_CHIP
        try:
            report = self._compile(model, sample, options).report
        except NpuError:
            return None
        parts = [part["estimate"] for part in report["partitions"] if part["estimate"]] if report else []
        if not (report and parts):
            return None
        return Cost(
            sum(part["cycles"] for part in parts), sum(part["unpriced_ops"] for part in parts), report["target"]["name"]
        )

    def accuracies(
        self, model: Model, judged: Sequence[Judged], samples: Sequence[Sample], expected: Sequence[Sample]
    ) -> list[Accuracy]:
        judge, results = Judge(judged, model), []
        sessions: dict[str, NpuSession] = {}
        for sample in samples:
            shapes = str([array.shape for array in sample.values()])
            if shapes not in sessions:
                sessions = {shapes: self._compile(judge.model, sample, self._options)}
            results.append(judge.pick(sessions[shapes].run(sample)))
        return accuracies(results, expected)

    @staticmethod
    def _compile(model: Model, sample: Sample, options: Mapping[str, OptionValue]) -> NpuSession:
        fixed = with_input_shapes(model, {name: array.shape for name, array in sample.items()})
        settings = session_options(fixed)
        # The command lists what stays on the CPU, and only for the model that it writes.
        settings.log_severity_level = LOG_ONLY_ERRORS
        return compile_for_npu(fixed, options, settings)
