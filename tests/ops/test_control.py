"""If, and tensors that need no computing."""

import numpy as np
import pytest
from graphs import model, normal

BRANCHES = """g (bool[1] flag, bool inner, float[2,3] x) => (float[2,3] y, int64[2] n) {
    a = Tanh(x)
    [choice] b, n = If(flag) <
        then_branch = t () => (float[2,3] r, int64[2] k) {
            r = Mul(a, w)  k = Constant<value = int64[2] {70001, -3}>() },
        else_branch = e () => (float[2,3] r, int64[2] k) {
            k = Constant<value = int64[2] {5, 16777217}>()
            r = If(inner) <
                then_branch = et () => (float[2,3] s) { s = Sub(a, x) },
                else_branch = ee () => (float[2,3] s) { s = Exp(a) }> }>
    y = Neg(b) }"""


@pytest.mark.parametrize(("flag", "inner"), [(True, False), (False, True), (False, False)])
def test_without_fallback_an_if_runs_whole(npu, flag, inner):
    result = npu.assert_matches_cpu(model(BRANCHES, w=normal(2, 3)), {"flag": [flag], "inner": inner})
    assert len(result.report["partitions"]) == 1


def test_an_if_is_refused_for_what_its_branch_holds(npu):
    graph = """g (bool flag, float[2,2] x) => (float y) { [choice] y = If(flag) <
        then_branch = t () => (float a) { a = Det(x) },
        else_branch = e () => (float b) { b = ReduceSum<keepdims=0>(x) }> }"""
    assert "'choice' (If): Hexglass has no lowering for Det" in npu.refusal(model(graph))


def test_branches_of_different_shapes_are_not_broadcast(npu):
    graph = """g (bool flag, float[2] x, float[1] z) => (float[n] y) { y = If(flag) <
        then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[1] b) { b = Neg(z) }> }"""
    assert "'y' (If)" in npu.refusal(model(graph))


def test_a_model_of_empty_tensors_needs_no_graph(npu):
    graph = "g (float[0,4] x) => (float[0,3] y) { a = Relu(x)  y = MatMul(a, w) }"
    result = npu.assert_matches_cpu(model(graph, w=normal(4, 3)), {"x": np.zeros((0, 4), "f")})
    assert result.op_types == []


def test_empty_and_full_outputs_of_one_partition(npu):
    graph = """g (float[2,0] past, float[2,3] x) => (float[2,0] kept, float[2,3] y) {
        kept = Tanh(past)  both = Concat<axis=1>(kept, x)  y = Sigmoid(both) }"""
    assert "Sigmoid" in npu.assert_matches_cpu(model(graph), {"past": np.zeros((2, 0), "f")}).op_types


def test_a_declared_empty_shape_is_not_trusted_over_run_time_sizes(npu):
    graph = "g (float[4] x, int64[1] start, int64[1] end) => (float[0] y) { y = Slice(x, start, end) }"
    assert "'y' (Slice)" in npu.refusal(model(graph))
