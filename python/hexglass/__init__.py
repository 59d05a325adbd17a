"""Runs ONNX models on Qualcomm's NPU under stock ONNX Runtime.

Besides `session`, `register` and `status`, this module has the functions and constants of `onnxruntime_qnn`, and can
be imported in its place.
"""

from importlib.metadata import version
from typing import TYPE_CHECKING

from hexglass import paths
from hexglass.paths import (
    EP_NAME,
    get_ep_name,
    get_ep_names,
    get_library_path,
    get_qnn_cpu_path,
    get_qnn_gpu_path,
    get_qnn_htp_path,
)
from hexglass.sessions import register, session, status

__version__ = version("hexglass")

if TYPE_CHECKING:
    LIB_DIR_FULL_PATH: str
    """The folder of Qualcomm's libraries."""
else:
    # The plugin does the search, and importing this package must not load it.
    def __getattr__(name: str) -> str:
        if name != "LIB_DIR_FULL_PATH":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return paths.backend_folder()

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
    "register",
    "session",
    "status",
]
