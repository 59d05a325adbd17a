"""Which nodes go where, and what the user is told about those that stay on the CPU."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime as ort
import pytest
from graphs import model, normal
from logs import loud

import hexglass

# HTP has nothing like Det.
WITH_DET = model("""g (float[2,3,3] x) => (float[2] y) {
    a = Tanh(x)  [det1] b = Det(a)  c = Neg(x)  [det2] d = Det(c)  y = Add(b, d) }""")
DYNAMIC = model("g (float[batch,4] x) => (float[batch,4] y) { a = Relu(x)  y = Tanh(a) }")


def causes(report):
    return {node["name"]: node["cause"] for node in report["nodes"]}


def test_one_warning_gives_the_count_the_main_reason_and_where_to_see_all(npu, capfd):
    result = npu.assert_matches_cpu(WITH_DET, on_cpu=["det1", "det2"])
    assert len(result.report["partitions"]) == 2
    [(severity, text)] = loud(capfd.readouterr().err)
    assert severity == "W"
    assert re.match(r"(?s)2 of 5 nodes stay on the CPU.*no lowering for Det.*report_path", text)


def test_with_fallback_disabled_the_error_names_nodes_and_reasons(npu):
    message = npu.refusal(WITH_DET)
    assert all(part in message for part in ["'det1'", "'det2'", "no lowering for Det"])


def test_a_model_wholly_on_the_cpu_is_not_silent(npu, capfd):
    npu.session(DYNAMIC, max_shapes=0)
    [(_, text)] = loud(capfd.readouterr().err)
    assert re.match(r"(?s)2 of 2 nodes.*float32\[batch,4\].*--dim batch=N", text)


def test_a_refusal_by_the_backend_quotes_it(npu, shim):
    message = npu.refusal(model("g (float[4] x) => (float[4] y) { y = Tanh(x) }"), **shim(spoil_op="Tanh"))
    assert re.search(r"HTP refuses Tanh on float32\[4\]\.\n  backend: Wrong number of Inputs", message)


def test_a_chip_without_float_says_so(npu):
    assert re.search("SM7325 has no floating-point support.*Quantise", npu.refusal(WITH_DET, soc_model="SM7325"))


def test_cpu_nodes_are_kept_without_a_warning_and_break_up_patterns(npu, capfd):
    gelu = """g (float[2,8] x) => (float[2,8] y) <float r = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = Div(x, r)  [the_erf] b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half) }"""
    npu.assert_matches_cpu(model(gelu), on_cpu=["the_erf", "y"], options={"cpu_nodes": " the_erf; y;"})
    assert causes(npu.report)["the_erf"] == "requested"
    assert loud(capfd.readouterr().err) == []


def test_an_island_that_only_moves_data_stays_with_its_neighbours(npu):
    graph = """g (float[2,3,3] x) => (float[2] y, float[2,3,3] z) {
        t = Transpose<perm=[0,2,1]>(x)  y = Det(t)  z = Tanh(x) }"""
    npu.assert_matches_cpu(model(graph), on_cpu=["t", "y"])
    assert causes(npu.report)["t"] == "island"


def test_arithmetic_on_a_size_that_depends_on_data_stays_on_the_cpu(npu):
    graph = """g (float[8] x) => (int64[2] y) {
        r = Relu(x)  at = NonZero(r)  size = Shape(at)  y = Mul(size, size) }"""
    result = npu.assert_matches_cpu(model(graph), on_cpu=["at", "size", "y"])
    assert result.report["nodes"][-1]["cause"] == "island"


def test_chains_that_cross_through_the_cpu_make_no_cycle(npu):
    graph = """g (float[2,2] x, float[2,2] v) => (float[2,2] y, float[2,2] z) {
        a = Tanh(x)  b = Sigmoid(v)  c = Det(a)  d = Det(b)  y = Add(a, d)  z = Add(b, c) }"""
    assert len(npu.assert_matches_cpu(model(graph), on_cpu=["c", "d"]).report["partitions"]) == 2


def test_nodes_that_nothing_reads_do_no_harm(npu):
    npu.assert_matches_cpu(model("g (float[4] x) => (float[4] y) { y = Tanh(x)  dead = Neg(x) }"))
    npu.assert_matches_cpu(model("g (float[2,2] x) => (float y) { y = Det(x)  dead = Neg(y) }"), on_cpu=["y", "dead"])


def test_subgraphs_run_on_the_npu_and_the_model_gets_one_warning(npu, capfd):
    graph = """g (bool flag, float[2,2] x) => (float[2,2] y) {
        a = Tanh(x)
        [choice] y = If(flag) <
            then_branch = t () => (float[2,2] b) { b = Mul(a, w) },
            else_branch = e () => (float[2,2] d) { c = Det(a)  d = Add(c, a) }> }"""
    for flag in True, False:
        npu.assert_matches_cpu(model(graph, w=normal(2, 2)), {"flag": flag}, on_cpu=["choice", "c"])
        [(_, text)] = loud(capfd.readouterr().err)
        assert text.startswith("2 of 5 nodes")
    assert {node["name"] for node in npu.report["nodes"] if node["graph"] == "choice"} == {"b", "c", "d"}


@pytest.mark.parametrize("before", ["a = Identity(x)", "a = Softmax(x)"])
def test_local_functions_are_inlined_without_a_false_alarm(npu, capfd, before):
    graph = f"""g (float[2,4] x) => (float[2,4] y) {{ {before}  y = local.Block(a) }}
        <domain: "local", opset_import: ["": 18]> Block (p) => (q) {{ s = Shape(p)  r = Tanh(p)  q = Reshape(r, s) }}"""
    for fallback in False, True:
        npu.session(model(graph), fallback=fallback)
        assert set(causes(npu.report).values()) == {None}
    assert "Tanh" in npu.assert_matches_cpu(model(graph)).op_types
    assert loud(capfd.readouterr().err) == []


def test_a_function_op_that_onnx_runtime_expands_is_judged_by_its_body(npu, capfd):
    graph = """g (float[2,3] x, int64[2] labels) => (float y) {
        a = Tanh(x)  loss = NegativeLogLikelihoodLoss(a, labels)  y = Exp(loss) }"""
    feed = {"x": normal(2, 3), "labels": np.array([0, 2])}
    [y] = npu.session(model(graph)).run(None, feed)
    np.testing.assert_allclose(y, np.exp(-np.tanh(feed["x"])[[0, 1], [0, 2]].mean()), rtol=0.01)
    placements = {node["op_type"]: node["placement"] for node in npu.report["nodes"]}
    assert (placements["Tanh"], placements["Neg"]) == ("npu", "npu")
    assert "NegativeLogLikelihoodLoss" not in placements
    assert len(loud(capfd.readouterr().err)) == ("cpu" in placements.values())


def test_sessions_for_different_chips_can_be_created_at_once():
    graph = model("g (float[4] x) => (float[4] y) { y = Neg(x) }")

    def outcome(chip):
        options = ort.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        try:
            return hexglass.session(graph, options, soc_model=chip).run(None, {"x": np.ones(4, "f")})[0][0]
        except Exception as error:
            return str(error)

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(outcome, ["SM8650", "SM7325"] * 4))
    assert outcomes[::2] == [-1] * 4
    assert all("no floating-point support" in error for error in outcomes[1::2])
