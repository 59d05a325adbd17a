"""A forked child works, or fails at once and says what to do."""

import subprocess
import sys
from pathlib import Path

from builds import ROOT

_PRELUDE = """
import gc, os, signal, sys, threading, traceback
import onnxruntime as ort, pytest
from graphs import dense, model, normal
from sessions import STRICT, WRITES, assert_like_cpu, open_session, saved
import hexglass

DENSE, FEED = dense()
OPEN = model("g (float[n] x) => (float[n] y) { y = Tanh(x) }")

def in_child(work, leave=os._exit):
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        leave(7)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == 7, status

def refused():
    return pytest.raises(Exception, match="was forked .* 'spawn' or 'forkserver'.* after the fork")

def works():
    assert_like_cpu(open_session(DENSE, STRICT).run(None, FEED), DENSE, FEED)
"""


def run_program(text, folder):
    path = f"import sys; sys.path[:0] = {[str(Path(__file__).parent), str(ROOT / 'tests/support')]}"
    result = subprocess.run([sys.executable, "-c", path + _PRELUDE + text], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_inherited_sessions_refuse_to_run_and_can_be_released(tmp_path):
    program = """
from pathlib import Path
open_session(saved(DENSE, Path("m.onnx")), WRITES)
settings = ort.SessionOptions()
settings.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == hexglass.EP_NAME], {})
settings.enable_profiling = True
sessions = {
    "with Python's retry on the CPU": (ort.InferenceSession("m.onnx", settings), FEED),
    "precompiled": (open_session("m_ctx.onnx"), FEED),
    "region": (open_session(OPEN), {"x": normal(4)}),
}
on_cpu = open_session(DENSE, cpu_nodes="product;bend")

def child():
    for name in sessions:
        with refused():
            sessions[name][0].run(None, sessions[name][1])
    assert_like_cpu(on_cpu.run(None, FEED), DENSE, FEED)
    for _ in range(2):
        with refused():
            ort.InferenceSession("m.onnx", settings)
        sessions.clear()
        gc.collect()
    ort.unregister_execution_provider_library(hexglass.EP_NAME)
    with refused():
        open_session("m_ctx.onnx")

for _ in ("before any run", "after one"):
    in_child(child, leave=sys.exit)
    for name in sessions:
        sessions[name][0].run(None, sessions[name][1])
    gc.freeze()
works()
"""
    run_program(program, tmp_path)


def test_the_plugin_itself_lets_go_of_an_inherited_session(tmp_path):
    """Without its Python wrapper the session is really freed, as in C++, where it must have no pool of threads."""
    program = """
settings = ort.SessionOptions()
settings.intra_op_num_threads = 1
held = [hexglass.session(DENSE, settings)]
held[0].run(None, FEED)
held[0] = held[0]._sess
in_child(held.clear, leave=sys.exit)
"""
    run_program(program, tmp_path)


def test_a_child_has_the_npu_whenever_its_parent_has_no_session(tmp_path):
    program = """
ort.register_execution_provider_library(hexglass.EP_NAME, hexglass.get_library_path())
for sessions_so_far in 0, 1, 3, 2:
    for _ in range(sessions_so_far):
        works()
    in_child(works)
"""
    run_program(program, tmp_path)


def test_locks_that_other_threads_hold_at_the_fork(tmp_path):
    program = """
busy, done = [open_session(DENSE, profiling_level="basic", profiling_file_path="p.csv")], threading.Event()

def keep_running():
    while not done.is_set():
        busy[0].run(None, FEED)

def child():
    with refused():
        busy[0].run(None, FEED)
    with refused():
        open_session(DENSE)

thread = threading.Thread(target=keep_running, daemon=True)
thread.start()
for _ in range(10):
    in_child(child)
done.set()
thread.join()
"""
    run_program(program, tmp_path)
