"""Runs ONNX models on Qualcomm's NPU under stock ONNX Runtime.

Besides `session`, this module has the functions and constants of `onnxruntime_qnn`, and can be imported in its place.
"""

from importlib.metadata import version

from hexglass.paths import (
    EP_NAME,
    LIB_DIR_FULL_PATH,
    get_ep_name,
    get_ep_names,
    get_library_path,
    get_qnn_cpu_path,
    get_qnn_gpu_path,
    get_qnn_htp_path,
)
from hexglass.sessions import session

__version__ = version("hexglass")

__all__ = [
    "EP_NAME",
    "LIB_DIR_FULL_PATH",
    "__version__",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "get_qnn_cpu_path",
    "get_qnn_gpu_path",
    "get_qnn_htp_path",
    "session",
]
