"""What a device needs before Qualcomm's library can reach its DSP. None of this has run on one."""

import ctypes
import os
from dataclasses import dataclass
from pathlib import Path

_DEVICE_FILES = ("fastrpc-cdsp", "fastrpc-cdsp-secure", "adsprpc-smd")
_RPC_LIBRARY = "libcdsprpc.so"
_DSP_LIBRARIES = "libQnnHtpV*Skel.so"


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    finding: str


def dsp_checks(backend_folder: Path, devices: Path = Path("/dev")) -> list[Check]:
    return [_access(devices), _rpc_library(), _search_path(backend_folder)]


def _access(devices: Path) -> Check:
    present = [path for name in _DEVICE_FILES if (path := devices / name).exists()]
    if usable := [path for path in present if os.access(path, os.R_OK)]:
        return Check("DSP", True, f"{usable[0]} may be opened")
    if present:
        return Check("DSP", False, f"this user may not open {present[0]}; join its group, {present[0].stat().st_gid}")
    return Check(
        "DSP", False, f"there is no {devices / _DEVICE_FILES[0]}, and Qualcomm's ARM64 library needs a real DSP"
    )


def _rpc_library() -> Check:
    try:
        ctypes.CDLL(_RPC_LIBRARY)
    except OSError as error:
        return Check("FastRPC", False, f"{error}; install the system's FastRPC package")
    return Check("FastRPC", True, f"{_RPC_LIBRARY} loads")


def _search_path(backend_folder: Path) -> Check:
    """The plugin sets the variable to the backend's folder, unless it is set."""
    folders = os.environ.get("ADSP_LIBRARY_PATH", str(backend_folder)).split(";")
    if found := [folder for folder in folders if any(Path(folder).glob(_DSP_LIBRARIES))]:
        return Check("DSP's path", True, f"{found[0]} has {_DSP_LIBRARIES}")
    remedy = "set ADSP_LIBRARY_PATH to their folder, with ';' between folders"
    return Check("DSP's path", False, f"no {_DSP_LIBRARIES} is in {';'.join(folders)}; {remedy}")
