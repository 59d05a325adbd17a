"""The provider's name, and where the plugin and Qualcomm's libraries are."""

import atexit
import os
import sys
import warnings
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from hexglass.base.native import PLUGIN, ask
from hexglass.base.system import library_file
from hexglass.errors import HexglassError

EP_NAME = "QNNExecutionProvider"


def backend_folder() -> str:
    """The folder of Qualcomm's libraries. An empty result leaves the search to the dynamic loader."""
    wheel = find_spec("onnxruntime_qnn")
    packages = [Path(wheel.origin).parent.parent] if wheel and wheel.origin else []
    try:
        folder = os.fsdecode(bytes(ask("backend_folder", package_folders=packages)))
    except HexglassError:  # The plugin is missing or broken, as its registration will say.
        return ""
    return folder and str(Path(folder))


def get_ep_name() -> str:
    """The name to register the plugin under."""
    return EP_NAME


def get_ep_names() -> list[str]:
    """The names of all providers in the plugin."""
    return [EP_NAME]


def get_library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library`."""
    atexit.unregister(_warn_if_passed_over)
    atexit.register(_warn_if_passed_over)
    return str(PLUGIN)


def _warn_if_passed_over() -> None:
    with suppress(HexglassError):
        if "onnxruntime" in sys.modules and ask("is_passed_over"):
            warnings.warn(
                f"Hexglass was registered, but no session used it. With providers=[{EP_NAME!r}], ONNX Runtime runs on "
                "the CPU, since it keeps that name for a provider of its own. Pass providers=[hexglass.register()].",
                stacklevel=1,
            )


def get_qnn_htp_path() -> str:
    """Qualcomm's NPU backend, for the option `backend_path`."""
    return str(Path(backend_folder(), library_file("QnnHtp")))


def get_qnn_cpu_path() -> str:
    """Where Qualcomm's CPU backend is, if it is installed."""
    return str(Path(backend_folder(), library_file("QnnCpu")))


def get_qnn_gpu_path() -> str:
    """Where Qualcomm's GPU backend is, if it is installed."""
    return str(Path(backend_folder(), library_file("QnnGpu")))
