"""`import hexglass`: the stand-in for onnxruntime_qnn, and `session`."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime as ort
import onnxruntime_qnn
import pytest
from command_line import parse, save

import hexglass
from hexglass.base.system import library_file
from hexglass.errors import HexglassError

NEGATE = "g (float[4] x) => (float[4] y) { y = Neg(x) }"
X = np.array([1, -2, 3, -4], np.float32)


def assert_negates_on_npu(session):
    assert type(session) is ort.InferenceSession
    assert session.get_providers()[0] == "QNNExecutionProvider"
    np.testing.assert_allclose(session.run(None, {"x": X})[0], -X, rtol=1e-3)


def run_script(script, *arguments, **environment):
    """Registration is process-wide, so tests that change it have a process of their own."""
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **environment})
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


def test_has_every_function_and_constant_of_onnxruntime_qnn():
    for name, theirs in vars(onnxruntime_qnn).items():
        if name.isupper():
            assert getattr(hexglass, name) == theirs or "QNN_SDK_ROOT" in os.environ
        elif name.startswith("get_"):
            assert type(getattr(hexglass, name)()) is type(theirs())
    assert hexglass.get_ep_names() == [hexglass.get_ep_name()] == [onnxruntime_qnn.get_ep_name()]
    assert Path(hexglass.get_qnn_htp_path()).is_file()
    assert Path(hexglass.get_library_path()).name == library_file("hexglass")


def test_code_written_for_onnxruntime_qnn_runs_unchanged(tmp_path):
    script = """
        import sys, numpy, onnxruntime as ort, hexglass as onnxruntime_qnn
        name = onnxruntime_qnn.get_ep_name()
        ort.register_execution_provider_library(name, onnxruntime_qnn.get_library_path())
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
        options.add_provider_for_devices(devices, {"backend_path": onnxruntime_qnn.get_qnn_htp_path()})
        print(ort.InferenceSession(sys.argv[1], options).run(None, {"x": numpy.ones(4, "float32")})[0].round())"""
    assert run_script(script, save(tmp_path, NEGATE)) == "[-1. -1. -1. -1.]"


def test_import_loads_no_heavy_module():
    heavy = "{'numpy', 'onnx', 'onnxruntime', 'onnxruntime_qnn', 'huggingface_hub', 'typer', 'rich'}"
    assert run_script(f"import sys, hexglass; print({heavy} & sys.modules.keys())") == "set()"


@pytest.mark.linux
def test_an_sdk_is_preferred_to_the_wheel(tmp_path):
    for target in ("x86_64-linux-clang", "aarch64-oe-linux-gcc11.2"):
        (tmp_path / "lib" / target).mkdir(parents=True)
        (tmp_path / "lib" / target / "libQnnHtp.so").touch()
    found = run_script("import hexglass; print(hexglass.get_qnn_htp_path())", QNN_SDK_ROOT=str(tmp_path))
    assert Path(found).is_relative_to(tmp_path)


@pytest.mark.linux
def test_the_oldest_onnx_runtime_works_from_another_folder_than_qualcomms_wheel(pytestconfig, tmp_path):
    script = """
        import sys, numpy, hexglass, onnxruntime as ort
        session = hexglass.session(sys.argv[1])
        (y,) = session.run(None, {"x": numpy.ones(4, "float32")})
        print(ort.__version__, session.get_providers()[0], y.round())"""
    shown = run_script(script, save(tmp_path, NEGATE), PYTHONPATH=str(pytestconfig.rootpath / "build" / "ort-oldest"))
    assert shown == "1.24.4 QNNExecutionProvider [-1. -1. -1. -1.]"


@pytest.mark.parametrize("form", ["str", "path", "bytes", "proto"])
def test_session_takes_every_form_of_model(tmp_path, form):
    path = save(tmp_path, NEGATE)
    model = {"str": str(path), "path": path, "bytes": path.read_bytes(), "proto": parse(NEGATE)}[form]
    assert_negates_on_npu(hexglass.session(model))


def test_options_may_be_python_values(tmp_path):
    model = parse("g (float[4] x) => (float[4] y) { a = Tanh(x)  b = Neg(a)  y = Sigmoid(b) }")
    path = tmp_path / "report.json"
    hexglass.session(
        model, vtcm_mb=2, enable_htp_fp16_precision=True, cpu_nodes=["a", "y"], report_path=path, soc_model=None
    )
    report = json.loads(path.read_bytes())
    assert report["target"]["vtcm_mb"] == 2
    assert report["hexglass_version"] == hexglass.__version__
    assert {node["name"]: node["placement"] for node in report["nodes"]} == {"a": "cpu", "b": "npu", "y": "cpu"}


def test_a_node_name_that_would_be_split_is_refused():
    with pytest.raises(HexglassError, match="'a;b' holds ';'"):
        hexglass.session(parse(NEGATE), cpu_nodes=["a;b"])


def test_a_bad_option_is_not_answered_by_a_cpu_session():
    with pytest.raises(Exception, match="vtcm_mb"):
        hexglass.session(parse(NEGATE), vtcm_mb="plenty")


def test_session_options_can_be_used_again_but_not_with_other_provider_options():
    options = ort.SessionOptions()
    assert_negates_on_npu(hexglass.session(parse(NEGATE), options, vtcm_mb=2))
    assert_negates_on_npu(hexglass.session(parse(NEGATE), options, vtcm_mb="2"))
    with pytest.raises(HexglassError, match="pass a new SessionOptions"):
        hexglass.session(parse(NEGATE), options)


def test_first_sessions_may_come_from_several_threads(tmp_path):
    script = """
        import sys, hexglass
        from concurrent.futures import ThreadPoolExecutor
        print({session.get_providers()[0] for session in ThreadPoolExecutor(4).map(hexglass.session, sys.argv[1:] * 4)})
        """
    assert run_script(script, save(tmp_path, NEGATE)) == "{'QNNExecutionProvider'}"


def test_session_registers_again_after_the_user_unregisters(tmp_path):
    script = """
        import sys, hexglass, onnxruntime as ort, pytest
        stale = ort.SessionOptions()
        hexglass.session(sys.argv[1], stale)
        ort.unregister_execution_provider_library(hexglass.get_ep_name())
        with pytest.raises(Exception, match="unregistered since"):
            hexglass.session(sys.argv[1], stale)
        print(hexglass.session(sys.argv[1]).get_providers()[0])"""
    assert run_script(script, save(tmp_path, NEGATE)) == "QNNExecutionProvider"


def test_another_provider_under_our_name_is_not_used_in_our_place(tmp_path):
    script = """
        import sys, hexglass, onnxruntime as ort, onnxruntime_qnn as other, pytest
        ort.register_execution_provider_library(other.get_ep_name(), other.get_library_path())
        print(pytest.raises(Exception, hexglass.session, sys.argv[1]).value)"""
    message = run_script(script, save(tmp_path, NEGATE))
    assert onnxruntime_qnn.get_library_path() in message
    assert "unregister_execution_provider_library" in message
