"""What `make test` builds for the tests, and the shim backend that tests/support/shim_backend.cc describes."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
OLDEST_ORT = BUILD / "ort-oldest"


def shim_path(build="release"):
    return BUILD / (
        "win_amd64/tests/libshim_backend.dll" if sys.platform == "win32" else f"{build}/tests/libshim_backend.so"
    )
