"""A live session's Pieces are built anew, moved to the CPU and dropped."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from graphs import dense, model, normal
from sessions import STRICT, WRITES, open_session, saved

from hexglass.running.report import read_report

CHAIN = model(
    """g (float[4,64] x) => (float[4,64] y) { [product] p = MatMul(x, w)  [shift] s = Add(p, b)  [bend] y = Sin(s) }""",
    w=normal(64, 64, scale=0.1),
    b=normal(4, 64),
)
FEED = {"x": normal(4, 64)}


def on_cpu(graph, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feed)[0]


def assert_answered_by(side, session, graph, feed):
    """FP16 leaves an error that float32 does not."""
    error = np.abs(session.run(None, feed)[0] - on_cpu(graph, feed)).max()
    assert 1e-5 < error < 0.02 if side == "npu" else error < 1e-5


def change(session, **options):
    session.set_ep_dynamic_options({f"ep.dynamic.{key}": value for key, value in options.items()})


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


def test_a_static_variant_is_swapped_while_eight_threads_run_it(tmp_path):
    session = open_session(CHAIN, report_path=tmp_path / "report.json")
    [before] = session.run(None, FEED)
    done, answers = threading.Event(), [[] for _ in range(8)]

    def keep_running(own):
        while not done.is_set():
            own.append(session.run(None, FEED)[0].tobytes())

    def wait_for_two_more_runs_each():
        counts = [len(own) for own in answers]
        while any(
            len(own) < count + 2 and not run.done() for own, count, run in zip(answers, counts, runs, strict=True)
        ):
            time.sleep(0.01)

    with ThreadPoolExecutor(8) as pool:
        runs = [pool.submit(keep_running, own) for own in answers]
        try:
            wait_for_two_more_runs_each()
            change(session, cpu_nodes="bend")
            wait_for_two_more_runs_each()
        finally:
            done.set()
    assert [run.exception() for run in runs] == [None] * 8
    [after] = session.run(None, FEED)
    assert not np.array_equal(before, after)
    for own in answers:
        old = own.count(before.tobytes())
        assert 0 < old < len(own)
        assert own == [before.tobytes()] * old + [after.tobytes()] * (len(own) - old)
    assert_answered_by("npu", session, CHAIN, FEED)
    [partition] = read_report(tmp_path / "report.json")["partitions"]
    assert [node["name"] for node in partition["rebuilt"]["nodes"] if node["placement"] == "cpu"] == ["bend"]


def test_a_recipe_that_comes_before_the_first_run_is_built_by_it(tmp_path):
    graph = model("g (float[4,512] x) => (float[4,512] y) { y = MatMul(x, w) }", w=normal(512, 512, scale=0.04))
    session = open_session(graph, report_path=tmp_path / "report.json")
    change(session, disable_rewrites="all")
    assert_answered_by("npu", session, graph, {"x": normal(4, 512)})
    [partition] = read_report(tmp_path / "report.json")["partitions"]
    assert (partition["rewrites"], partition["rebuilt"]["partitions"][0]["rewrites"]) == (["half_weights"], [])


BRANCHES = model(
    """g (float[4,64] x, bool c) => (float[4,64] y) {
        y = If(c) <
            then_branch = a () => (float[4,64] t) <float own = {0.3}> { p = MatMul(x, w)  t = Mul(p, own) },
            else_branch = b () => (float[4,64] e) {
                e = If(c) <
                    then_branch = d () => (float[4,64] never) { never = Neg(x) },
                    else_branch = f () => (float[4,64] inner) { inner = Sin(x) }> }> }""",
    w=normal(64, 64, scale=0.1),
)
FILLED = model(
    """g (float[n,64] x) => (float[n,64] y) {
        size = Shape(x)  fill = ConstantOfShape<value = float[1] {0.3}>(size)  p = MatMul(x, w)  y = Mul(p, fill) }""",
    w=normal(64, 64, scale=0.1),
)


@pytest.mark.parametrize(
    ("graph", "feed"),
    [
        (CHAIN, FEED),
        (BRANCHES, FEED | {"c": np.array(True)}),
        (BRANCHES, FEED | {"c": np.array(False)}),
        (FILLED, FEED),
    ],
    ids=["static", "then", "else", "tensor_attribute"],
)
def test_the_same_piece_answers_from_the_cpu_and_from_the_npu_again(graph, feed):
    session = open_session(graph, STRICT)
    assert_answered_by("npu", session, graph, feed)
    change(session, variants="cpu")
    assert_answered_by("cpu", session, graph, feed)
    change(session, disable_rewrites="")
    assert_answered_by("npu", session, graph, feed)


def table(rows):
    """Its weights take 96 MiB, and half of that in FP16."""
    graph = f"g (int64[{rows}] i) => (float[{rows},1024] y) {{ r = Gather(table, i)  y = Sin(r) }}"
    return model(graph, table=np.tile(normal(96, 1024), (256, 1))), {"i": np.int64([5, 20000])}


def test_the_cpu_borrows_the_weights(tmp_path):
    graph, feed = table(2)
    session = open_session(saved(graph, tmp_path / "m.onnx"))
    session.run(None, feed)
    change(session, variants="drop")
    before = resident_mib()
    change(session, variants="cpu")
    session.run(None, feed)
    assert resident_mib() - before < 16
    assert_answered_by("cpu", session, graph, feed)


@pytest.mark.linux
@pytest.mark.parametrize("rows", [2, "n"])
def test_dropping_a_variant_gives_its_memory_back(tmp_path, rows):
    graph, feed = table(rows)
    session = open_session(saved(graph, tmp_path / "m.onnx"))
    for _ in range(2):
        assert_answered_by("npu", session, graph, feed)
        change(session, workload_type="Default")
        before = resident_mib()
        change(session, variants="drop")
        assert before - resident_mib() > 40


def test_a_recipe_that_cannot_be_built_leaves_the_variant_as_it_was():
    session = open_session(CHAIN, STRICT)
    [before] = session.run(None, FEED)
    with pytest.raises(Exception, match=r"'bend' \(Sin\): the option cpu_nodes names it"):
        change(session, cpu_nodes="bend")
    with pytest.raises(Exception, match=r"'bnd', which is not in the graph.*'bend'"):
        change(session, cpu_nodes="bnd")
    change(session, variants="drop")
    np.testing.assert_array_equal(session.run(None, FEED)[0], before)


def test_a_session_without_checks_can_be_rebuilt_too():
    session = open_session(CHAIN, verify="off")
    assert_answered_by("npu", session, CHAIN, FEED)
    change(session, variants="cpu")
    assert_answered_by("cpu", session, CHAIN, FEED)


def test_precompiled_models_have_no_nodes_to_rebuild(tmp_path):
    path = saved(dense()[0], tmp_path / "m.onnx")
    for session in open_session(path, WRITES), open_session(tmp_path / "m_ctx.onnx"):
        with pytest.raises(Exception, match="a precompiled model has no nodes to build anew"):
            change(session, variants="cpu")


def test_an_application_cannot_pass_for_a_child():
    with pytest.raises(Exception, match="Unknown option 'child_token'"):
        open_session(CHAIN, child_token=1)
