import os
import shutil
from types import SimpleNamespace

import pytest
from builds import shim_path
from hypothesis import HealthCheck, settings

import hexglass

# Each example compiles a model, and `npu` keeps nothing from one model to the next.
settings.register_profile(
    "hexglass",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile("quick", settings.get_profile("hexglass"), max_examples=4)
settings.load_profile("hexglass")


@pytest.fixture
def shim(monkeypatch):
    """Sets the shim backend's variables, such as `fail="QnnGraph_execute"`, and gives the options that select it."""

    def steer(**settings):
        monkeypatch.setenv("SHIM_BACKEND", hexglass.get_qnn_htp_path())
        for name, value in settings.items():
            monkeypatch.setenv(f"SHIM_{name.upper()}", str(value))
        return {"backend_path": shim_path()}

    return steer


@pytest.fixture
def device(shim, tmp_path):
    """The fake of tests/support/fake_device.h: its `options`, and its `calls()` since that was last asked."""
    record = tmp_path / "device_calls.txt"

    def calls():
        lines = record.read_text().splitlines() if record.exists() else []
        record.unlink(missing_ok=True)
        return lines

    return SimpleNamespace(options=shim(device=record), calls=calls)


@pytest.fixture(autouse=True, scope="session")
def wide_terminal(pytestconfig):
    """So that a phrase is not wrapped, also for a command that runs in this process. pytest keeps its own width."""
    pytestconfig.get_terminal_writer().fullwidth = shutil.get_terminal_size().columns
    os.environ["COLUMNS"] = "10000"
