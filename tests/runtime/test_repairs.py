"""A session notices a wrong answer, withholds it, and mends itself."""

import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import onnxruntime as ort
import pytest
from graphs import dense, model, normal
from logs import loud
from sessions import STRICT, open_session, saved

import hexglass
from hexglass.running.report import nodes_on, read_report, settled

# Without its guard, the compiler gets 'pool' wrong, and only a check can tell.
UNGUARDED = {"disable_guards": "narrow_pool"}
IMAGE = {"x": normal(1, 8, 17, 9)}


def pooled(batch=1):
    return model(f"""g (float[{batch},8,17,9] x) => (float[{batch},8,16,8] y) {{
        [bend] t = Tanh(x)  [pool] p = AveragePool<kernel_shape=[2,2]>(t)  [wave] y = Sin(p) }}""")


def swelling(seed=0):
    """With LARGE, 'grow' outgrows FP16 and the result does not."""
    graph = """g (float[4,16] x) => (float[4,16] y) {
        [grow] p = MatMul(x, up)  [norm] y = LayerNormalization(p, gain) }"""
    return model(graph, up=normal(16, 16, scale=100, seed=seed), gain=normal(16))


POOLED, SWELLING = pooled(), swelling()
SMALL, LARGE = {"x": normal(4, 16, scale=0.01)}, {"x": normal(4, 16, scale=500)}


def sqnr(actual, graph, feed):
    [expected] = ort.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, feed)
    with np.errstate(all="ignore"):
        return 10 * np.log10(np.sum(expected.astype(float) ** 2) / np.sum((actual - expected).astype(float) ** 2))


def answerer(session, graph, feed):
    """FP16 leaves an error that float32 does not, and the status must tell the same."""
    before = hexglass.status(session)
    decibels = sqnr(session.run(None, feed)[0], graph, feed)
    side = "cpu" if decibels > 100 else "npu"
    assert hexglass.status(session)[f"{side}_runs"] == before[f"{side}_runs"] + 1
    return side if decibels > 35 else "wrong"


def cures(session):
    return [(repair["cure"], repair["cpu_nodes"]) for repair in hexglass.status(session, wait=True)["repairs"]]


def warnings(capfd):
    return [text for _, text in loud(capfd.readouterr().err)]


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@contextmanager
def repair_held(session, gate):
    """Has SWELLING overflow, and keeps its repair in the first compile."""
    gate.touch()
    try:
        assert answerer(session, SWELLING, LARGE) == "cpu"
        while not gate.read_text():
            assert hexglass.status(session)["repairs_under_way"] == 1
            time.sleep(0.005)
        yield
    finally:
        gate.unlink()


@pytest.mark.parametrize("batch", [1, "n"])
def test_an_unknown_fault_of_the_compiler_costs_one_node_and_one_warning(batch, tmp_path, capfd):
    graph = pooled(batch)
    session = open_session(graph, report_path=tmp_path / "report.json", **UNGUARDED)
    assert answerer(session, graph, IMAGE) == "cpu"
    assert cures(session) == [("cpu_nodes", ["pool"])]
    for seed in range(4):
        assert answerer(session, graph, {"x": normal(1, 8, 17, 9, seed=seed)}) == "npu"
    [warning] = warnings(capfd)
    assert re.search("differs from the CPU's.*The fault lies in 'pool'. Cure: 'pool' is now on the CPU", warning)
    report = read_report(tmp_path / "report.json")
    assert (report["status"]["npu_runs"], report["status"]["reasons"]) == (4, {"failed_check": 1})
    assert [node["name"] for node in nodes_on(settled(report), "npu")] == ["bend", "wave"]


def test_without_fallback_a_fault_with_no_cure_fails_every_run():
    session = open_session(POOLED, STRICT, **UNGUARDED)
    for _ in range(5):
        with pytest.raises(Exception, match=r"differs from the CPU's.*none was found.*disable_cpu_ep_fallback"):
            session.run(None, IMAGE)
    found = hexglass.status(session)
    assert (found["npu_runs"], found["cpu_runs"], len(found["repairs"])) == (0, 0, 1)


def test_without_fallback_a_run_waits_for_its_cure():
    session = open_session(SWELLING, STRICT)
    assert answerer(session, SWELLING, LARGE) == "npu"
    assert cures(session) == [("headroom", [])]


def test_a_late_overflow_is_repaired_when_it_comes_again():
    session = open_session(SWELLING)
    assert [answerer(session, SWELLING, SMALL) for _ in range(5)] == ["npu"] * 5
    assert (answerer(session, SWELLING, LARGE), cures(session)) == ("cpu", [])
    assert (answerer(session, SWELLING, LARGE), cures(session)) == ("cpu", [("headroom", [])])
    assert answerer(session, SWELLING, LARGE) == "npu"


def test_the_cache_remembers_a_cure_for_these_weights_only(tmp_path):
    first = open_session(SWELLING, cache_dir=tmp_path)
    assert (answerer(first, SWELLING, LARGE), cures(first)) == ("cpu", [("headroom", [])])
    second = open_session(SWELLING, cache_dir=tmp_path)
    assert answerer(second, SWELLING, LARGE) == "npu"
    assert [repair["from_cache"] for repair in hexglass.status(second)["repairs"]] == [True]
    other = open_session(swelling(seed=1), cache_dir=tmp_path)
    assert (answerer(other, swelling(seed=1), SMALL), cures(other)) == ("npu", [])


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-20], lambda data: data.replace(b'"headroom_bits":6', b'"headroom_bits":9')],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_cure_is_found_anew(tmp_path, damage):
    def first_answerer():
        session = open_session(SWELLING, cache_dir=tmp_path)
        side = answerer(session, SWELLING, LARGE)
        assert cures(session) == [("headroom", [])]
        return side

    first_answerer()
    [file] = [file for file in tmp_path.rglob("*.hexglass") if b"hexglass-cures" in file.read_bytes()]
    file.write_bytes(damage(file.read_bytes()))
    assert [first_answerer(), first_answerer()] == ["cpu", "npu"]


def test_with_no_time_for_a_repair_the_cpu_answers(capfd):
    session = open_session(POOLED, repair_seconds=0, **UNGUARDED)
    for _ in range(3):
        assert (answerer(session, POOLED, IMAGE), cures(session)) == ("cpu", [("cpu", [])])
    [warning] = warnings(capfd)
    assert re.search("whole partition now runs on the CPU.*repair_seconds was up", warning)


def test_an_overflow_without_a_cure_leaves_other_runs_on_the_npu():
    session = open_session(SWELLING, repair_seconds=0)
    assert (answerer(session, SWELLING, LARGE), cures(session)) == ("cpu", [("none", [])])
    assert [answerer(session, SWELLING, feed) for feed in (SMALL, LARGE, SMALL)] == ["npu", "cpu", "npu"]


def test_threads_get_right_answers_during_a_repair_and_across_its_end(shim, gate):
    session = open_session(SWELLING, **shim(gate=gate))

    def worst_of_some_runs(seed):
        feed = {"x": normal(4, 16, scale=500, seed=seed)}
        return np.min([sqnr(session.run(None, feed)[0], SWELLING, feed) for _ in range(3)])

    with ThreadPoolExecutor(4) as pool:
        with repair_held(session, gate):
            assert all(worst > 100 for worst in pool.map(worst_of_some_runs, range(4)))
            assert hexglass.status(session)["reasons"] == {"overflow": 1, "repairing": 12}
        while hexglass.status(session)["repairs_under_way"]:
            assert all(worst > 35 for worst in pool.map(worst_of_some_runs, range(4)))
    assert cures(session) == [("headroom", [])]
    assert answerer(session, SWELLING, LARGE) == "npu"


_ENDS_DURING_REPAIR = """
import pathlib, sys, time, numpy as np, hexglass
path, backend, gate, feed = sys.argv[1:]
gate = pathlib.Path(gate)
session = hexglass.session(path, backend_path=backend, disable_guards="narrow_pool")
gate.touch()
session.run(None, dict(np.load(feed)))
while not gate.read_text():
    assert hexglass.status(session)["repairs_under_way"] == 1
    time.sleep(0.005)
gate.unlink()
"""
ENDINGS = {
    "deleted": "del session",
    "exit": "",
    "never_freed": "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_process_may_end_its_session_or_itself_during_a_repair(ending, tmp_path, shim, gate):
    np.savez(tmp_path / "feed.npz", **IMAGE)
    arguments = [saved(POOLED, tmp_path / "m.onnx"), shim(gate=gate)["backend_path"], gate, tmp_path / "feed.npz"]
    program = f"{_ENDS_DURING_REPAIR}{ENDINGS[ending]}\nprint('done')"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120)
    assert (done.returncode, "done" in done.stdout.splitlines()) == (0, True), done.stderr


@pytest.mark.parametrize("earlier_runs", [0, 4])
def test_one_request_with_a_nan_leaves_a_service_on_the_npu(earlier_runs):
    graph, feed = dense()
    session = open_session(graph)
    for _ in range(earlier_runs):
        session.run(None, feed)
    odd = feed["x"].copy()
    odd[1, 3] = np.nan
    assert np.isnan(session.run(None, {"x": odd})[0]).sum(axis=1).tolist() == [0, 16, 0, 0]
    assert cures(session) == []
    assert [answerer(session, graph, feed) for _ in range(3)] == ["npu"] * 3
    assert hexglass.status(session)["reasons"] == {"non_finite_input": 1}


@pytest.mark.parametrize("verify", ["auto", "off"])
@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("rows", [4, "n"])
def test_weights_that_the_application_replaces_are_used(tmp_path, rows, is_cached, verify):
    def product(weights):
        return model(f"g (float[{rows},16] x) => (float[{rows},16] y) {{ y = MatMul(x, w) }}", w=weights)

    own, other, third = (normal(16, 16, seed=seed) for seed in range(3))
    path = saved(product(own), tmp_path / "m.onnx")
    for weights in own, other, third, own:
        settings, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(weights)
        if weights is not own:
            settings.add_initializer("w", value)
        session = hexglass.session(path, settings, verify=verify, cache_dir=tmp_path / "cache" if is_cached else None)
        assert (answerer(session, product(weights), {"x": normal(4, 16)}), cures(session)) == ("npu", [])
        del session


def test_verify_off_neither_watches_nor_checks(tmp_path):
    def sentinels():
        return read_report(tmp_path / "report.json")["partitions"][0]["sentinels"]

    open_session(SWELLING, report_path=tmp_path / "report.json")
    assert sentinels()
    session = open_session(SWELLING, verify="off", report_path=tmp_path / "report.json")
    assert sentinels() == []
    assert [answerer(session, SWELLING, feed) for feed in (SMALL, LARGE)] == ["npu", "wrong"]
    assert hexglass.status(session)["checked_runs"] == 0


@pytest.mark.parametrize(("verify", "checks"), [("auto", 3), ("always", 6)])
def test_the_first_runs_are_checked_or_all(verify, checks, capfd):
    graph, feed = dense()
    session = open_session(graph, verify=verify)
    assert [answerer(session, graph, feed) for _ in range(6)] == ["npu"] * 6
    assert hexglass.status(session)["checked_runs"] == checks
    assert warnings(capfd) == []
