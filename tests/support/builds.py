"""What `make test` builds for the tests, and the shim backend that tests/support/shim_backend.cc describes."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
OLDEST_ORT = BUILD / "ort-oldest"


def shim_path(build="release"):
    return BUILD / build / "tests/libshim_backend.so"
