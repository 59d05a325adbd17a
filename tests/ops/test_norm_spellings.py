"""Norms as exporters spell them, and graphs that only look like them."""

import re

import numpy as np
import pytest
from graphs import model, normal

WIDTH = 96
NUMBERS = {"zero": 0, "one": 1, "two": 2, "half": 0.5, "minus_half": -0.5, "three": 3, "tiny": 1e-6, "root2": 2**0.5}
NUMBERS |= {"count": WIDTH, "share": 1 / WIDTH, "fewer": WIDTH - 1}
LISTS = {"first": [0], "second": [1], "last": [-1], "column": [2, 3, 1]}


def spelled(body, inputs=f"float[2,3,{WIDTH}] x", outputs="y", dtype=np.float32, **more):
    """A model with the constants that its body names."""
    constants = {name: dtype(number) for name, number in NUMBERS.items()} | LISTS | more
    constants |= {"scale": normal(WIDTH, dtype=dtype), "bias": normal(WIDTH, seed=1, dtype=dtype)}
    used = {name: constants[name] for name in re.findall(r"\w+", body) if name in constants}
    return model(f"g ({inputs}) => ({outputs}) {{ {body} }}", **used)


def fusions(result):
    return {(node.get("fusion") or {}).get("op_type") for node in result.report["nodes"]}


# Each makes {out} the mean of {of}.
MEANS = {
    "times": "{out}s = ReduceSum({of}, last)  {out} = Mul({out}s, share)",
    "times_swapped": "{out}s = ReduceSum({of}, last)  {out} = Mul(share, {out}s)",
    "over": "{out}s = ReduceSum({of}, last)  {out} = Div({out}s, count)",
    "reshaped": "{out}s = ReduceSum<keepdims=0>({of}, last)  {out}m = Mul({out}s, share)"
    "  {out} = Reshape({out}m, column)",
    "unsqueezed": "{out}s = ReduceSum<keepdims=0>({of}, last)  {out}u = Unsqueeze({out}s, last)"
    "  {out} = Div({out}u, count)",
}
NORMS = {
    "centred": "{m} d = Sub(x, m)  p = Pow(d, two)  {q} e = Add(q, tiny)  r = Sqrt(e)  y = Div(d, r)",
    "flax": "{m} p = Mul(x, x)  {q} m2 = Mul(m, m)  v = Sub(q, m2)  c = Max(zero, v)  e = Add(c, tiny)  r = Sqrt(e)"
    "  i = Reciprocal(r)  k = Mul(i, scale)  d = Sub(x, m)  n = Mul(d, k)  y = Add(n, bias)",
    "rms": "p = Mul(x, x)  {q} e = Add(tiny, q)  i = Pow(e, minus_half)  y = Mul(i, x)",
}


def norm(kind, mean="times"):
    return NORMS[kind].format(m=MEANS[mean].format(out="m", of="x"), q=MEANS[mean].format(out="q", of="p"))


@pytest.mark.parametrize("mean", MEANS)
@pytest.mark.parametrize("kind", NORMS)
def test_a_mean_may_be_a_scaled_sum(npu, kind, mean):
    result = npu.assert_matches_cpu(spelled(norm(kind, mean)), {"x": normal(2, 3, WIDTH, scale=500) + 1000})
    assert fusions(result) == {"RMSNormalization" if kind == "rms" else "LayerNormalization"}


def test_a_float16_share_is_rounded(npu):
    graph = spelled(norm("centred"), f"float16[2,3,{WIDTH}] x", dtype=np.float16)
    assert fusions(npu.assert_matches_cpu(graph, atol=0.004)) == {"LayerNormalization"}


@pytest.mark.parametrize("needed", ["m", "r"])
@pytest.mark.parametrize("kind", ["centred", "flax"])
def test_a_norm_whose_statistics_are_outputs(npu, kind, needed):
    graph = spelled(norm(kind), outputs=f"y, {needed}")
    npu.assert_matches_cpu(graph, {"x": normal(2, 3, WIDTH, scale=300) + 1000})


def test_a_statistic_that_a_branch_reads(npu):
    branches = "then_branch = a () => (t) { t = Neg(m) }, else_branch = b () => (u) { u = Abs(m) }"
    graph = spelled(f"{norm('centred')}  z = If<{branches}>(flag)", f"float[2,3,{WIDTH}] x, bool flag", "y, z")
    npu.assert_matches_cpu(graph, {"x": normal(2, 3, WIDTH) + 2, "flag": True})


@pytest.mark.parametrize(
    "body",
    [
        "p = Mul(x, x)  s = ReduceSum(p, last)  v = Div(s, fewer)  r = Sqrt(v)  y = Div(x, r)",
        "p = Mul(x, x)  m = ReduceMean(p, last)  s = Mul(m, count)  v = Div(s, fewer)  y = Sqrt(v)",
        "p = Mul(x, x)  m = ReduceMean(p, last)  v = Mul(m, half)  e = Add(v, tiny)  r = Sqrt(e)  y = Div(x, r)",
        "p = Mul(x, x)  m = ReduceMean(p, last)  e = Add(m, tiny)  i = Pow(e, minus_half)  s = Mul(x, scale)"
        "  y = Mul(s, i)",
        "a = Abs(x)  s = ReduceSum(a, last)  y = Div(s, fewer)",
        "p = Mul(x, x)  s = ReduceSum(p, last)  b = Max(s, tiny)  r = Sqrt(b)  i = Reciprocal(r)  y = Mul(x, i)",
    ],
)
def test_other_statistics_of_large_values(npu, body):
    npu.assert_matches_cpu(spelled(body), {"x": normal(2, 3, WIDTH, scale=3000)}, rtol=0.002)


@pytest.mark.parametrize(
    "body",
    [
        "n = ReduceL2(x, last)  b = Max(n, tiny, z)  y = Div(x, b)",
        "n = ReduceL2(x, last)  b = Max(tiny, n, z)  y = Div(x, b)",
        "n = ReduceL2(x, last)  b = Sum(n, tiny, z)  y = Div(x, b)",
        "n = ReduceL2(x, last)  b = Clip(n, tiny, three)  d = Div(x, b)  y = Add(d, z)",
        "p = Mul(x, x)  s = ReduceSum(p, last)  zz = Mul(z, z)  b = Max(s, tiny, zz)  r = Sqrt(b)  y = Div(x, r)",
        norm("flax").replace("Max(zero, v)", "Max(zero, v, z)"),
        norm("flax").replace("Max(zero, v)", "Max(v, zero, z)"),
        norm("flax").replace("Max(zero, v)", "Clip(v, zero, half)").replace("bias", "z"),
        norm("rms").replace("Add(tiny, q)", "Sum(tiny, q, z)"),
    ],
)
def test_no_input_is_dropped(npu, body):
    graph = spelled(body, f"float[2,3,{WIDTH}] x, float[2,3,1] z")
    npu.assert_matches_cpu(graph, {"z": np.full((2, 3, 1), 30)})


@pytest.mark.parametrize(
    "body",
    [
        "p = Pow(x, deep_two)  y = ReduceMean<keepdims=0>(p, second)",
        "p = Pow(x, deep_two)  s = ReduceSum(p, second)  y = Sqrt(s)",
        "p = Pow(x, deep_two)  m = ReduceMean(p, second)  r = Sqrt(m)  y = Div(x, r)",
        "p = Pow(x, deep_two)  m = ReduceMean(p, first)  e = Add(m, one)  y = Sqrt(e)",
        "m = ReduceMean(x, second)  d = Sub(x, m)  p = Pow(d, deep_two)  v = ReduceMean(p, second)  r = Sqrt(v)"
        "  y = Div(d, r)",
        "s = Mul(x, deep_two)  y = Softmax<axis=1>(s)",
        "a = Div(x, root2)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, deep_half)",
        # Without its axis, each row's statistic meets a column.
        "n = ReduceL2<keepdims=0>(x, last)  y = Div(x, n)",
        "p = Mul(x, x)  m = ReduceMean<keepdims=0>(p, last)  r = Sqrt(m)  y = Div(x, r)",
        "p = Mul(x, x)  m = ReduceMean<keepdims=0>(p, last)  r = Sqrt(m)  u = Unsqueeze(r, first)  y = Div(x, u)",
        "p = Mul(x, x)  m = ReduceMean<noop_with_empty_axes=1>(p)  e = Add(m, one)  r = Sqrt(e)  y = Div(x, r)",
    ],
)
def test_axes_are_those_that_broadcasting_gives(npu, body):
    deep = {"deep_two": np.full((1, 1, 1), 2, "f"), "deep_half": np.full((1, 1, 1), 0.5, "f")}
    x = normal(6, 6) * np.arange(1, 7)[:, None] / 4
    npu.assert_matches_cpu(spelled(body, "float[6,6] x", **deep), {"x": x}, atol=0.003)


def test_an_epsilon_of_a_higher_rank_does_not_stop_the_fusion(npu):
    graph = spelled(norm("centred").replace("tiny", "deep"), deep=np.full((1, 1, 1, 1), 1e-6, "f"))
    assert fusions(npu.assert_matches_cpu(graph, {"x": normal(2, 3, WIDTH, scale=3000)})) == {"LayerNormalization"}


def test_a_cast_to_integers_is_not_passed_over(npu):
    body = "n = ReduceL2(x, last)  i = Cast<to=6>(n)  f = Cast<to=1>(i)  y = Div(x, f)"
    npu.assert_matches_cpu(spelled(body, "float[2,4] x"), {"x": [[1.25] * 4, [0.75] * 4]})
