"""Runs a Model on ONNX Runtime's CPU provider."""

import onnxruntime as ort

from hexglass.base.interrupts import interruptibly
from hexglass.errors import HexglassError, ort_message
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.settings import LOG_ONLY_FATAL, session_options


class CpuSession:
    """The reference: the model as it is written, with no optimisation."""

    def __init__(self, model: Model) -> None:
        options = session_options(model)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Its errors arrive as exceptions, and would be printed twice.
        options.log_severity_level = LOG_ONLY_FATAL
        try:
            self.session = interruptibly(
                lambda: ort.InferenceSession(model.proto.SerializeToString(), options, ["CPUExecutionProvider"])
            )
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise HexglassError(f"ONNX Runtime cannot load the model: {_one_line(error)}") from error

    def run(self, sample: Sample) -> Sample:
        try:
            return run_by_name(self.session, sample)
        except Exception as error:
            raise HexglassError(f"the model fails on the CPU with these inputs: {_one_line(error)}") from error


def run_by_name(inference: ort.InferenceSession, sample: Sample) -> Sample:
    names = [output.name for output in inference.get_outputs()]
    return dict(zip(names, interruptibly(lambda: inference.run(names, sample)), strict=True))


def _one_line(error: Exception) -> str:
    return " ".join(ort_message(error).split())
