"""Every way to end a session, each in a process of its own, at VERBOSE, on the oldest and the newest ONNX Runtime."""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
from builds import BUILD, OLDEST_ORT, shim_path
from graphs import model
from sessions import saved

import hexglass

PACKAGES = {"oldest": OLDEST_ORT, "newest": Path(onnxruntime.__file__).parents[1]}
SANITIZER_OPTIONS = {
    # Neither ONNX Runtime nor Qualcomm's library frees everything at exit.
    "ASAN_OPTIONS": "detect_leaks=0",
    "TSAN_OPTIONS": "exitcode=0",
}
# These are not instrumented, so ThreadSanitizer cannot see how they order their own accesses.
UNSEEN = ("/libQnnHtp.so+", "/libonnxruntime.so.")

PROLOGUE = """
import sys, gc, numpy, onnxruntime as ort, hexglass
assert ort.__file__.startswith(sys.argv[2])
ort.set_default_logger_severity(0)
def run(session):
    assert session.run(None, {"x": numpy.ones(4, "f")})[0].tolist() == [-1] * 4
    return session
def start(**provider_options):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return run(hexglass.session(sys.argv[1], options, **provider_options))
"""
PYTHON_SCENARIOS = {
    "either_order": "a, b = start(), start(); del a; run(b); c = start(backend_log='raw'); del c; run(b); del b",
    "exit_with_session_alive": "a = start(backend_log='raw'); cycle = [start()]; cycle.append(cycle)",
    "register_again": "start(); ort.unregister_execution_provider_library(hexglass.EP_NAME); a = start()",
    "failed_creation": "import pytest\nwith pytest.raises(Exception, match='vtcm_mb'): start(vtcm_mb=99)\nstart()",
}


# Each scenario, and whether it needs the shim.
ENDINGS = {
    "first_ends_first": False,
    "last_ends_first": False,
    "empty_logging_function": False,
    "logging_function": False,
    "exit_with_session_alive": False,
    "session_destroyed_during_exit": False,
    "register_again": False,
    "unregister_with_session_alive": False,
    "threads_share_a_session": False,
    "threads_run_during_rebuilds": False,
    "threads_open_sessions": False,
    "failed_creation": True,
    "backend_thread_logs": True,
}
SHAPE_ENDINGS = {**ENDINGS, "threads_bring_shapes": False, "new_shape_after_unregistering": False}
CPP_CASES = [
    *((scenario, "4", build) for scenario in ENDINGS for build in ("release", "address", "thread")),
    *((scenario, "n", "address") for scenario in SHAPE_ENDINGS),
    *((scenario, "n", "release") for scenario in ("session_destroyed_during_exit", "threads_bring_shapes")),
]
REPAIR_CASES = [
    ("session_ends_during_repair", "4", "address"),
    ("session_ends_during_repair", "n", "address"),
    ("session_ends_during_repair", "4", "thread"),
    ("exit_during_repair", "4", "release"),
    ("exit_during_repair", "4", "address"),
    ("threads_run_during_repair", "4", "thread"),
]


def negation(folder, size):
    """With a symbolic size, each session has child sessions."""
    return saved(model(f"g (float[{size}] x) => (float[{size}] y) {{ y = Neg(x) }}"), folder / "negation.onnx")


def assert_ends_well(command, **environment):
    done = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=os.environ | environment, timeout=120
    )
    assert (done.returncode, "done" in done.stdout.splitlines()) == (0, True), done.stdout + done.stderr[-6000:]
    assert "while releasing" not in done.stderr
    findings = [line for line in done.stderr.splitlines() if "SUMMARY: ThreadSanitizer" in line]
    assert [line for line in findings if not any(library in line for library in UNSEEN)] == []


def assert_host_ends_well(scenario, path, build, runtime, *, needs_shim):
    [library] = PACKAGES[runtime].glob("onnxruntime/capi/libonnxruntime.so.*")
    backend = shim_path(build) if needs_shim else hexglass.get_qnn_htp_path()
    host, plugin = BUILD / build / "tests/shutdown_host", BUILD / build / "libhexglass.so"
    assert_ends_well(
        [host, scenario, library, plugin, backend, path],
        SHIM_BACKEND=hexglass.get_qnn_htp_path(),
        **SANITIZER_OPTIONS,
    )


@pytest.mark.parametrize("runtime", PACKAGES)
@pytest.mark.parametrize(("scenario", "size", "build"), CPP_CASES)
def test_a_cpp_application(tmp_path, scenario, size, build, runtime):
    assert_host_ends_well(scenario, negation(tmp_path, size), build, runtime, needs_shim=SHAPE_ENDINGS[scenario])


@pytest.mark.parametrize("runtime", PACKAGES)
@pytest.mark.parametrize(("scenario", "size", "build"), REPAIR_CASES)
def test_a_cpp_application_with_a_repair_under_way(tmp_path, scenario, size, build, runtime):
    graph = model(f"g (float[{size}] x) => (float[{size}] y) {{ s = Mul(x, x)  q = Div(s, x)  y = Neg(q) }}")
    assert_host_ends_well(scenario, saved(graph, tmp_path / "detour.onnx"), build, runtime, needs_shim=True)


@pytest.mark.parametrize("runtime", PACKAGES)
@pytest.mark.parametrize("scenario", PYTHON_SCENARIOS)
@pytest.mark.parametrize("size", ["4", "n"])
def test_a_python_application(tmp_path, scenario, size, runtime):
    program = f"{PROLOGUE}\n{PYTHON_SCENARIOS[scenario]}\nprint('done')"
    search_path = os.pathsep.join([str(PACKAGES[runtime]), *sys.path])
    command = [sys.executable, "-c", program, negation(tmp_path, size), PACKAGES[runtime]]
    assert_ends_well(command, PYTHONPATH=search_path)
