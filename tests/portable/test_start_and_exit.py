"""How the backend is found, and how a process ends, on Linux and under Wine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from graphs import dense
from sessions import saved

import hexglass

IS_WINDOWS = sys.platform == "win32"
OPENING = """
import json, sys, threading, numpy as np, onnxruntime as ort, hexglass
ort.register_execution_provider_library(hexglass.EP_NAME, hexglass.get_library_path())
def opened(**options):
    settings = ort.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    devices = [each for each in ort.get_ep_devices() if each.device.type == ort.OrtHardwareDeviceType.NPU]
    settings.add_provider_for_devices(devices, options)
    return ort.InferenceSession("m.onnx", settings, enable_fallback=0)
feed = {"x": np.ones((4, 16), np.float32)}
"""


def application(folder, script, *arguments, **environment):
    saved(dense()[0], folder / "m.onnx")
    command = [sys.executable, "-X", "utf8", "-c", OPENING + script, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, encoding="utf-8", timeout=120
    )


@pytest.mark.parametrize("way", ["backend_path", "QNN_SDK_ROOT", "wheel", "the other system's name"])
def test_the_backend_is_found(tmp_path, way):
    wheel = Path(hexglass.get_qnn_htp_path())
    root = tmp_path / "工具 包"
    copy = root / "lib" / ("x86_64-windows-msvc" if IS_WINDOWS else "x86_64-linux-clang") / wheel.name
    if way in ("backend_path", "QNN_SDK_ROOT"):
        copy.parent.mkdir(parents=True)
        for library in (*wheel.parent.glob("*Htp*"), *wheel.parent.parent.glob("onnxruntime_qnn.libs/*")):
            shutil.copy(library, copy.parent)
        # The libraries of the Linux wheel look there for their C++ runtime.
        shutil.copytree(
            copy.parent, copy.parent.parent / "onnxruntime_qnn.libs", ignore=shutil.ignore_patterns("*Htp*")
        )
    path = {"backend_path": copy, "the other system's name": "libQnnHtp.so" if IS_WINDOWS else "QnnHtp.dll"}.get(way)
    script = """
opened(report_path="r.json", **({"backend_path": sys.argv[1]} if sys.argv[1] else {})).run(None, feed)
print(json.load(open("r.json"))["backend"]["path"])
"""
    result = application(tmp_path, script, path or "", **({way: str(root)} if way == "QNN_SDK_ROOT" else {}))
    assert result.returncode == 0, result.stderr
    assert str(copy if copy.exists() else wheel) in result.stdout
    shutil.rmtree(root, ignore_errors=True)


ENDINGS = {
    "released": "opened().run(None, feed)",
    "two released": "opened()\nopened().run(None, feed)",
    "global": "session = opened()\nsession.run(None, feed)",
    "leaked": "import ctypes\nfor c in '60', '57': ctypes.pythonapi.Py_IncRef(ctypes.py_object(opened(soc_model=c)))",
    "unregistered first": """
session = opened()
ort.unregister_execution_provider_library(hexglass.EP_NAME)
session.run(None, feed)
""",
    "running on a daemon thread": """
session, has_run = opened(), threading.Event()
def serve():
    while True:
        session.run(None, feed)
        has_run.set()
threading.Thread(target=serve, daemon=True).start()
has_run.wait()
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_process_exits_with_its_own_status(tmp_path, ending):
    if "daemon" in ending and not IS_WINDOWS:
        pytest.skip("Python's way of ending such a thread aborts ONNX Runtime, with its CPU provider too")
    result = application(tmp_path, f"{ENDINGS[ending]}\nsys.exit(7)")
    assert result.returncode == 7, result.stderr
    assert "Hexglass" not in result.stderr


@pytest.mark.parametrize(("policy", "is_chosen"), [("PREFER_NPU", True), ("PREFER_CPU", False), ("DEFAULT", False)])
def test_policies_take_it_for_an_npu(tmp_path, policy, is_chosen):
    script = f"""
settings = ort.SessionOptions()
settings.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.{policy})
print(ort.InferenceSession("m.onnx", settings).get_providers())
"""
    assert (hexglass.EP_NAME in application(tmp_path, script).stdout) == is_chosen
