"""Models whose shapes are known only when they run."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from graphs import STRETCH, integers, model, normal
from logs import NEW_GRAPH, loud
from sessions import WRITES, assert_like_cpu, open_session, saved

import hexglass
from hexglass.running.report import nodes_on, settled

DENSE = model(
    "g (float[n,16] x) => (float[n,16] y) { [product] p = MatMul(x, w)  [bias] b = Add(p, c)  [bend] y = Tanh(b) }",
    w=normal(16, 16, scale=0.3),
    c=normal(16),
)
WIDE_CONV = model(
    """g (float[1,2048,h,w] x) => (float[1,32,h,w] y) {
        [first] a = Relu(x)  [head] b = Conv<pads=[1,1,1,1]>(a, k)  [last] y = Tanh(b) }""",
    k=normal(32, 2048, 3, 3, scale=0.01),
)


def run_like_cpu(session, graph, *shapes):
    for shape in shapes:
        feed = {"x": normal(*shape)}
        assert_like_cpu(session.run(None, feed), graph, feed, atol=0.03)


def shapes_met(report, region=0):
    return [shape["inputs"][0]["shape"] for shape in report["regions"][region]["shapes"]]


def test_each_shape_is_compiled_once_and_runs_wholly_on_the_npu(npu, shim, capfd):
    session = npu.session(DENSE, fallback=False, log_level=1, pad_shapes=False, **shim())
    assert [(node["placement"], node["region"]) for node in npu.report["nodes"]] == [("deferred", 0)] * 2
    run_like_cpu(session, DENSE, (2, 16), (5, 16), (2, 16), (5, 16))
    logged = capfd.readouterr().err
    assert (logged.count(NEW_GRAPH), loud(logged)) == (2, [])
    assert shapes_met(npu.report) == [[2, 16], [5, 16]]
    for shape in npu.report["regions"][0]["shapes"]:
        assert [node["name"] for node in nodes_on(shape, "npu")] == npu.report["regions"][0]["nodes"]


def test_a_batch_of_nothing_and_an_input_of_any_rank(npu):
    run_like_cpu(npu.session(DENSE, fallback=False), DENSE, (0, 16), (1, 16))
    unranked = model("g (float[] x) => (float[] y) { y = Tanh(x) }")
    run_like_cpu(npu.session(unranked, fallback=False), unranked, (), (3,), (2, 0), (2, 3))
    run_like_cpu(npu.session(unranked, max_shapes=1), unranked, (), (3,), (2, 0), (2, 3), (4,))


def test_past_max_shapes_the_cpu_runs_them_with_one_warning(npu, capfd):
    session = npu.session(DENSE, max_shapes=2, pad_shapes=False)
    run_like_cpu(session, DENSE, *((n, 16) for n in (1, 2, 3, 4, 1)))
    [(severity, text)] = loud(capfd.readouterr().err)
    assert severity == "W"
    assert re.search(r"'x' float32\[3,16\].*2 other shapes.*max_shapes.*on the CPU until they recur", text)
    assert shapes_met(npu.report) == [[1, 16], [2, 16]]
    assert npu.report["regions"][0]["exceeded_max_shapes"]


def test_a_shape_that_recurs_replaces_one_that_is_no_longer_used(npu):
    session = npu.session(DENSE, max_shapes=2, pad_shapes=False)
    run_like_cpu(session, DENSE, *((n, 16) for n in (1, 2, 3, 2, 3, 3, 3, 2)))
    kept = [(shape["inputs"][0]["shape"][0], shape["dropped"]) for shape in npu.report["regions"][0]["shapes"]]
    assert kept == [(1, True), (2, False), (3, False)]
    assert hexglass.status(session)["reasons"] == {"max_shapes": 2}


def test_without_fallback_every_shape_is_compiled_at_once_and_the_report_stays_short(npu):
    session = npu.session(DENSE, fallback=False, max_shapes=1, pad_shapes=False)
    run_like_cpu(session, DENSE, *((n, 16) for n in range(1, 21)))
    assert (hexglass.status(session)["npu_runs"], npu.report["regions"][0]["compiles"]) == (20, 20)
    assert shapes_met(npu.report) == [[n, 16] for n in range(4, 21)]


@pytest.mark.parametrize("threads", [1, 3])
def test_the_cpu_runs_other_shapes_on_as_many_threads_as_the_session(threads):
    settings = ort.SessionOptions()
    settings.intra_op_num_threads = threads
    session = hexglass.session(DENSE, settings, max_shapes=1, pad_shapes=False)
    session.run(None, {"x": normal(1, 16)})
    before = set(Path("/proc/self/task").iterdir())
    session.run(None, {"x": normal(2, 16)})
    assert len(set(Path("/proc/self/task").iterdir()) - before) == threads - 1


def test_shapes_that_do_not_fit_are_an_error_and_take_no_place(npu):
    graph = model("g (float[a] x, float[b] z) => (float[a] y) { y = Add(x, z) }")
    for fallback in True, False:
        session = npu.session(graph, fallback=fallback, max_shapes=1)
        with pytest.raises(Exception, match=r"Incompatible dimensions|broadcast"):
            session.run(None, {"x": normal(2), "z": normal(3)})
        session.run(None, {"x": normal(3), "z": normal(3)})
        assert shapes_met(npu.report) == [[3]]


def test_a_size_that_depends_on_values_starts_a_second_region(npu):
    session = npu.session(STRETCH)
    for x in normal(2, 4, 3), normal(2, 4, 3, seed=1) * 2, normal(1, 4, 5):
        assert_like_cpu(session.run(None, {"x": x}), STRETCH, {"x": x}, atol=0.05)
        report = settled(npu.report)
        [frames] = [node for node in nodes_on(report, "cpu") if node["cause"] not in ("island", "precision")]
        assert (frames["name"], "depends on the values in 'total'" in frames["reason"]) == ("frames", True)
        assert {"encode", "decode", "flatten"} <= {node["name"] for node in nodes_on(report, "npu")}
    assert [len(region["shapes"]) for region in npu.report["regions"]] == [2, 3]


def test_the_fixed_part_of_a_model_is_compiled_once(npu):
    graph = model("""g (float[1,4] fixed, float[n,4] x) => (float[n,4] y) {
        [early] a = Tanh(fixed)  [late] y = Mul(x, a) }""")
    npu.assert_matches_cpu(graph, {"x": normal(3, 4)})
    assert [node["placement"] for node in npu.report["nodes"]] == ["npu", "deferred"]


def test_cpu_nodes_and_subgraphs_stay_outside_regions(npu):
    graph = model("""g (float[n,4] x, bool c) => (float[n,4] y) {
        [a] a = Tanh(x)  [b] b = Neg(a)
        [choice] i = If(c) <then_branch = t () => (float[n,4] p) { [inner] p = Exp(b) },
                            else_branch = e () => (float[n,4] q) { [other] q = Identity(b) }>
        [last] y = Sigmoid(i) }""")
    feed = {"x": normal(3, 4), "c": True}
    npu.assert_matches_cpu(graph, feed, on_cpu=["b", "choice", "other"], options={"cpu_nodes": "b"}, atol=0.005)


def test_attributes_of_every_kind_and_quantised_weights_reach_the_child(npu):
    graph = model(
        """g (float[n,2,8] x) => (float[n,?,8] y) {
            size = Shape(x)  halves = ConstantOfShape<value=float[1]{0.5}>(size)  zeros = ConstantOfShape(size)
            a = LeakyRelu<alpha=0.25>(x)  b = Sum(a, halves, zeros)  p = Pad<mode="edge">(b, pads)
            w = DequantizeLinear(steps, scale)  m = MatMul(p, w)
            r, "" = RNN<hidden_size=8, activations=["Relu"]>(m, into, back)  y = Squeeze(r, axis) }""",
        pads=[0, 1, 0, 0, 0, 0],
        steps=integers(8, 8, dtype=np.int8),
        scale=np.float32(0.01),
        into=normal(1, 8, 8, scale=0.2),
        back=normal(1, 8, 8, scale=0.1),
        axis=[1],
    )
    npu.assert_matches_cpu(graph, {"x": normal(3, 2, 8)}, atol=0.01)


def test_a_failed_compile_in_a_run_moves_only_the_guilty_node(npu, capfd):
    run_like_cpu(npu.session(WIDE_CONV, vtcm_mb=1), WIDE_CONV, (1, 2048, 8, 8))
    [(_, text)] = loud(capfd.readouterr().err)
    assert re.match(r"(?s)For 'x' float32\[1,2048,8,8\]: 1 of 3 nodes.*'head'.*on-chip memory.*Raise vtcm_mb", text)


def test_a_failed_compile_in_a_run_is_an_error_if_asked_and_the_session_lives_on(npu, shim, monkeypatch):
    with pytest.raises(Exception, match=r"(?s)'head' \(Conv, input float32\[1,2048,8,8\]\).*Raise vtcm_mb.*1002"):
        run_like_cpu(npu.session(WIDE_CONV, vtcm_mb=1, on_compile_error="fail"), WIDE_CONV, (1, 2048, 8, 8))
    session = npu.session(DENSE, fallback=False, max_shapes=1, pad_shapes=False, **shim())
    monkeypatch.setenv("SHIM_FAIL_OP", "FullyConnected")
    with pytest.raises(Exception, match="HTP cannot compile"):
        run_like_cpu(session, DENSE, (2, 16))
    assert npu.report["regions"][0]["shapes"][0]["failed"]
    monkeypatch.delenv("SHIM_FAIL_OP")
    run_like_cpu(session, DENSE, (3, 16))
    assert shapes_met(npu.report) == [[3, 16]]


def test_threads_compile_a_shape_once_and_known_shapes_do_not_wait(shim, tmp_path, capfd):
    gate = tmp_path / "gate"
    settings = ort.SessionOptions()
    settings.log_severity_level = 1
    session = hexglass.session(DENSE, settings, pad_shapes=False, **shim(gate=gate))
    run_like_cpu(session, DENSE, (1, 16))
    gate.touch()
    together = threading.Barrier(4)

    def bring(rows):
        together.wait()
        run_like_cpu(session, DENSE, (rows, 16))

    with ThreadPoolExecutor(5) as pool:
        try:
            waiting = [pool.submit(bring, rows) for rows in (2, 2, 3, 3)]
            while gate.read_text().count("\n") < 2 and not any(job.done() for job in waiting):
                time.sleep(0.01)
            pool.submit(run_like_cpu, session, DENSE, (1, 16)).result(timeout=60)
            assert not any(job.done() for job in waiting)
        finally:
            gate.unlink()
        for job in waiting:
            job.result()
    assert capfd.readouterr().err.count(NEW_GRAPH) == 3


def test_the_cache_keeps_shapes(npu, tmp_path):
    for is_kept in False, True:
        result = npu.assert_matches_cpu(DENSE, {"x": normal(3, 16)}, options={"cache_dir": tmp_path / "cache"})
        assert [partition["from_cache"] for partition in result.report["partitions"]] == [is_kept]


def test_a_precompiled_model_needs_fixed_shapes_and_the_message_says_how(tmp_path):
    with pytest.raises(Exception, match="--dim n=N"):
        open_session(saved(DENSE, tmp_path / "m.onnx"), WRITES | {"session.disable_cpu_ep_fallback": 1})


@pytest.mark.parametrize("rows", [3, "n"])
def test_a_comparison_for_which_no_shape_is_inferred(npu, rows):
    graph = f"""g (float[{rows},4] x) => (float[] y) {{
        low = LessOrEqual(x, edge)  high = GreaterOrEqual(x, edge)  both = And(low, high)  y = Cast<to=1>(both) }}"""
    npu.assert_matches_cpu(model(graph, opset=14, edge=np.float32([0, 1, 2, 3])), {"x": integers(3, 4, low=0, high=4)})
