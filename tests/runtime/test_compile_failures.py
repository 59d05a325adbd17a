"""Ops that validate and then fail to compile."""

import re

import pytest
from graphs import model, normal
from logs import loud, records

WIDE_WEIGHTS = normal(32, 2048, 3, 3, scale=0.01)
ONE_WIDE_CONV = model(
    """g (float[1,2048,8,8] x) => (float[1,32,8,8] y) {
        [first] a = Relu(x)
        [head] b = Conv<pads=[1,1,1,1]>(a, w)
        [last] y = Tanh(b) }""",
    w=WIDE_WEIGHTS,
)
TWO_WIDE_CONVS = model(
    """g (float[1,2048,8,8] x) => (float[1,32,8,8] y) {
        [first] a = Relu(x)
        [left] b = Conv<pads=[1,1,1,1]>(a, w)
        [between] c = Neg(a)
        [right] d = Conv<pads=[1,1,1,1]>(c, w)
        [join] e = Sub(b, d)
        [last] y = Tanh(e) }""",
    w=WIDE_WEIGHTS,
)
CHAIN = model("""g (float[2,8] x) => (float[2,8] y) {
    a = Tanh(x)  b = Abs(a)  c = Sigmoid(b)  d = Neg(c)  e = Exp(d)  y = Relu(e) }""")


def test_the_error_names_the_guilty_node_its_shape_the_cause_and_a_remedy(npu, capfd):
    message = npu.refusal(ONE_WIDE_CONV, vtcm_mb=1)
    assert message.startswith(
        "HTP cannot compile node 'head' (Conv, input float32[1,2048,8,8]): it needs 1.4 MiB of on-chip"
    )
    assert "Raise vtcm_mb (SC8380XP has 8)" in message
    assert re.search(r"backend: Operator named \S+ \S+ not sufficiently tiled to fit in TCM", message)
    assert "QnnGraph_finalize returned 1002" in message
    assert not re.search("'first'|'last'|Tanh", message)
    logged = records(capfd.readouterr().err)
    assert {severity for severity, text in logged if "fit in TCM" in text} == {"E"}
    assert {severity for severity, text in logged if "unable to tile" in text} == {"W"}


def test_the_remedy_works(npu):
    npu.session(ONE_WIDE_CONV, fallback=False, vtcm_mb=8)
    assert len(npu.report["partitions"]) == 1


def test_with_fallback_only_the_guilty_node_moves_with_one_warning(npu, capfd):
    npu.assert_matches_cpu(ONE_WIDE_CONV, on_cpu=["head"], options={"vtcm_mb": 1})
    [(severity, text)] = loud(capfd.readouterr().err)
    assert severity == "W"
    assert re.search(r"(?s)1 of 3 nodes stays on the CPU.*'head'.*on-chip memory.*Raise vtcm_mb", text)


def test_two_guilty_nodes_are_both_found(npu, capfd):
    npu.assert_matches_cpu(TWO_WIDE_CONVS, on_cpu=["left", "right"], options={"vtcm_mb": 1})
    [(_, warning)] = loud(capfd.readouterr().err)
    for message in warning, npu.refusal(TWO_WIDE_CONVS, vtcm_mb=1):
        assert sorted(re.findall(r"node '(\w+)'", message)) == ["left", "right"]


def test_on_compile_error_fail_fails_although_fallback_is_allowed(npu):
    with pytest.raises(Exception, match=r"(?s)node 'head'.*remove on_compile_error=fail"):
        npu.session(ONE_WIDE_CONV, vtcm_mb=1, on_compile_error="fail")
    assert [node["cause"] for node in npu.report["nodes"]] == [None, "compile_failed", None]


def test_a_last_axis_that_is_too_long_is_explained(npu):
    message = npu.refusal(model("g (float[1,300000] x) => (float[1,300000] y) { y = Tanh(x) }"), vtcm_mb=1)
    assert re.search(r"node 'y' \(Tanh, input float32\[1,300000\]\): it needs [\d.]+ MiB", message)


def test_a_failure_that_is_not_about_memory_is_narrowed_too(npu, shim):
    options = shim(fail_op="Sigmoid")
    npu.assert_matches_cpu(CHAIN, on_cpu=["c"], options=options)
    assert re.match(
        r"(?s)HTP cannot compile node 'c' \(Sigmoid.*backend: shim cannot schedule", npu.refusal(CHAIN, **options)
    )


def test_nodes_that_fail_only_together_are_split_and_stay_on_the_npu(npu, shim, capfd):
    result = npu.assert_matches_cpu(CHAIN, options=shim(most_ops=4))
    assert [partition["nodes"] for partition in result.report["partitions"]] == [["a", "b", "c"], ["d", "e", "y"]]
    [(_, warning)] = loud(capfd.readouterr().err)
    assert "as one graph" in warning


def test_a_fused_pattern_that_fails_to_compile_runs_as_its_nodes(npu, shim):
    gelu = """g (float[2,8] x) => (float[2,8] y) <float r = {1.4142135}, float one = {1}, float half = {0.5}> {
        a = Div(x, r)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half) }"""
    assert npu.assert_matches_cpu(model(gelu)).op_types == ["Gelu"]
    assert "Gelu" not in npu.assert_matches_cpu(model(gelu), options=shim(fail_op="Gelu")).op_types


def test_no_node_is_blamed_when_no_graph_can_be_made(npu, shim):
    with pytest.raises(Exception, match=r"(?s)cannot start a new graph.*QnnContext_create returned 1003"):
        npu.session(CHAIN, **shim(fail="QnnContext_create"))
