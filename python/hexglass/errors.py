"""The two ways in which work fails; the command line turns them into exit statuses."""

import re


class HexglassError(Exception):
    """The work could not be done: a bad file, input, option or installation."""


class NpuError(HexglassError):
    """The model is valid, but failed to compile or to run on the NPU."""


def ort_message(error: Exception) -> str:
    """What ONNX Runtime said, without the status codes and C++ source locations that it puts in front."""
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    return re.sub(r"\S+\.(?:cc|h):\d+ [^(\n]*\((?:[^()\n]|\([^()\n]*\))*\)(?: const)? ", "", text).strip()
