"""Each call to Qualcomm's library fails in turn; the NPU is reset; files cannot be written."""

import ctypes
import gc
import resource
import signal
import subprocess
import sys

import pytest
from builds import shim_path
from graphs import dense
from logs import loud
from sessions import STRICT, WRITES, assert_like_cpu, open_session, saved

DENSE, FEED = dense()
STARTING = ["QnnLog_create", "QnnBackend_create", "QnnBackend_getBuildId", "QnnDevice_create"]
PROFILING = ["QnnProfile_create", "QnnProfile_getEvents", "QnnProfile_getSubEvents"]
COMPILING = [
    *("QnnBackend_validateOpConfig", "QnnContext_create", "QnnGraph_create", "QnnTensor_createGraphTensor"),
    *("QnnGraph_addNode", "QnnGraph_finalize", "QnnContext_getBinarySize", "QnnContext_getBinary"),
]
LOADING = ["QnnContext_createFromBinary", "QnnGraph_retrieve"]
RELEASING = ["QnnProfile_free", "QnnContext_free", "QnnDevice_free", "QnnBackend_free", "QnnLog_free"]


def live_handles():
    gc.collect()
    return ctypes.CDLL(shim_path()).shim_live_handles()


@pytest.fixture
def whole_life(shim, monkeypatch, tmp_path):
    """Compiles, saves, loads, runs and releases with a call failing. Then nothing is left, and a new session works."""
    options = shim() | {"enable_htp_prepare_and_load": 1, "profiling_level": "detailed"}
    options["profiling_file_path"] = tmp_path / "profile.csv"
    # A library's second backend is never freed.
    for _ in range(2):
        open_session(DENSE, **shim())
    before = live_handles()

    def live(failing):
        monkeypatch.setenv("SHIM_FAIL", failing)
        assert_like_cpu(open_session(DENSE, STRICT, **options).run(None, FEED), DENSE, FEED)

    yield live
    assert live_handles() == before
    live("")


@pytest.mark.parametrize("call", [*STARTING, *PROFILING, *COMPILING, *LOADING, "QnnGraph_execute"])
def test_the_error_names_the_call_and_the_cause(whole_life, call):
    with pytest.raises(Exception, match=rf"{call} returned 1003 \(QNN_COMMON_ERROR_SYSTEM\)") as caught:
        whole_life(call)
    del caught


@pytest.mark.parametrize("call", RELEASING)
def test_a_failed_release_is_told_on_stderr(whole_life, call, capfd):
    whole_life(call)
    assert f"Hexglass, while releasing: {call} returned 1003" in capfd.readouterr().err


def test_a_passing_fault_is_blamed_on_no_node_and_not_cached(npu, shim, monkeypatch, tmp_path):
    options = shim(fail="QnnGraph_finalize", log_in="QnnGraph_finalize") | {"cache_dir": tmp_path / "cache"}
    with pytest.raises(Exception, match="lies in no node"):
        npu.session(DENSE, **options)
    monkeypatch.delenv("SHIM_FAIL")
    npu.assert_matches_cpu(DENSE, FEED, options=options)


def test_a_graph_that_its_dead_context_cannot_save_is_compiled_again(shim, monkeypatch, capfd):
    session = open_session(DENSE, STRICT, **shim(fail="QnnContext_getBinarySize", resets=1))
    assert_like_cpu(session.run(None, FEED), DENSE, FEED)
    [(_, text)] = loud(capfd.readouterr().err)
    assert "compiled again" in text


@pytest.mark.parametrize("source", ["compiled", "precompiled", "embedded"])
def test_after_a_reset_the_context_is_loaded_again_once(shim, monkeypatch, tmp_path, capfd, source):
    path = saved(DENSE, tmp_path / "m.onnx")
    open_session(path, WRITES | {"ep.context_embed_mode": int(source == "embedded")})
    session = open_session(path if source == "compiled" else tmp_path / "m_ctx.onnx", STRICT, **shim())
    before = live_handles()
    monkeypatch.setenv("SHIM_RESETS", "1")
    assert_like_cpu(session.run(None, FEED), DENSE, FEED)
    [(severity, text)] = loud(capfd.readouterr().err)
    assert (severity, "was reset" in text) == ("W", True)
    monkeypatch.setenv("SHIM_RESETS", "4" if source == "compiled" else "2")
    with pytest.raises(Exception, match=r"(?s)DEVICE_RESET.*was reset.*Create the session again") as caught:
        session.run(None, FEED)
    assert "index" not in str(caught.value)
    monkeypatch.delenv("SHIM_RESETS")
    assert_like_cpu(session.run(None, FEED), DENSE, FEED)
    assert live_handles() == before


_WRITER = """
import signal, sys, hexglass, onnxruntime as ort
signal.signal(signal.SIGXFSZ, int(sys.argv[3]) and signal.SIG_IGN or signal.SIG_DFL)
options = ort.SessionOptions()
options.add_session_config_entry("ep.context_enable", str(int(sys.argv[2] == "context")))
hexglass.session(sys.argv[1], options, cache_dir="cache" if sys.argv[2] == "cache" else "")
"""


@pytest.mark.parametrize("survives", [True, False], ids=["full_disk", "killed"])
@pytest.mark.parametrize("what", ["cache", "context"])
def test_a_write_that_is_cut_short_leaves_nothing_that_is_mistaken_for_whole(tmp_path, what, survives):
    """A limit on the size of files fails the write in the middle, or kills the process there."""

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    path = saved(DENSE, tmp_path / "m.onnx")
    command = [sys.executable, "-B", "-c", _WRITER, path, what, str(int(survives))]
    subprocess.run([*command[:5], "context", "1"], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "m_ctx.onnx").unlink()
    old = (tmp_path / "m_qnn.bin").read_bytes()
    cut = subprocess.run(command, cwd=tmp_path, preexec_fn=limit_files, capture_output=True, text=True)
    assert cut.returncode == (-signal.SIGXFSZ if not survives else 1 if what == "context" else 0)
    assert not survives or "File too large" in cut.stderr
    assert {file.read_bytes() for file in tmp_path.glob("*.bin")} == {old}
    assert not [*tmp_path.glob("cache/*.hexglass"), *tmp_path.glob("*_ctx.onnx")]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    again = open_session(path if what == "cache" else tmp_path / "m_ctx.onnx", cache_dir=tmp_path / "cache")
    assert_like_cpu(again.run(None, FEED), DENSE, FEED)


def test_a_folder_that_takes_no_file_is_named(tmp_path):
    """Not even root can write there."""
    with pytest.raises(Exception, match="/proc/m_"):
        open_session(saved(DENSE, tmp_path / "m.onnx"), WRITES | {"ep.context_file_path": "/proc/m_ctx.onnx"})
    with pytest.raises(Exception, match=r"report_path.*/proc/r\.json"):
        open_session(DENSE, report_path="/proc/r.json")
