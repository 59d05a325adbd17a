"""The provider's name, and where the plugin and Qualcomm's libraries are."""

import os
import platform
from importlib.util import find_spec
from pathlib import Path

EP_NAME = "QNNExecutionProvider"

_PACKAGE = Path(__file__).resolve().parent
_SDK_TARGET = "aarch64-oe-linux-gcc11.2" if platform.machine() == "aarch64" else "x86_64-linux-clang"


def _find_qnn_folder() -> str:
    """Searches in the plugin's own order. An empty result leaves the search to the dynamic loader."""
    folders = []
    if sdk := os.environ.get("QNN_SDK_ROOT"):
        folders.append(Path(sdk, "lib", _SDK_TARGET))
    if (wheel := find_spec("onnxruntime_qnn")) and wheel.origin:
        folders.append(Path(wheel.origin).parent)
    return next((str(folder) for folder in folders if (folder / "libQnnHtp.so").is_file()), "")


LIB_DIR_FULL_PATH = _find_qnn_folder()
"""The folder of Qualcomm's libraries."""


def get_ep_name() -> str:
    """The name to register the plugin under."""
    return EP_NAME


def get_ep_names() -> list[str]:
    """The names of all providers in the plugin."""
    return [EP_NAME]


def get_library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library`."""
    return str(_PACKAGE / "libhexglass.so")


def get_qnn_htp_path() -> str:
    """Qualcomm's NPU backend, for the option `backend_path`."""
    return str(Path(LIB_DIR_FULL_PATH, "libQnnHtp.so"))


def get_qnn_cpu_path() -> str:
    """Where Qualcomm's CPU backend is, if it is installed."""
    return str(Path(LIB_DIR_FULL_PATH, "libQnnCpu.so"))


def get_qnn_gpu_path() -> str:
    """Where Qualcomm's GPU backend is, if it is installed."""
    return str(Path(LIB_DIR_FULL_PATH, "libQnnGpu.so"))
