"""Patterns that become one op, and layout changes that cancel."""

import pytest
from graphs import model, normal

NUMBERS = (
    "float root2 = {1.4142135}, float by_root2 = {0.70710678}, float one = {1}, float two = {2}, float half = {0.5}"
)


@pytest.mark.parametrize(
    "body",
    [
        "a = Div(x, root2)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)",
        "a = Mul(by_root2, x)  b = Erf(a)  c = Add(one, b)  d = Mul(half, x)  y = Mul(d, c)",
        "a = Div(x, root2)  b = Erf(a)  c = Add(b, one)  d = Mul(c, half)  y = Mul(x, d)",
    ],
)
def test_gelu_in_any_order(npu, body):
    result = npu.assert_matches_cpu(model(f"g (float[4,8] x) => (float[4,8] y) <{NUMBERS}> {{ {body} }}"))
    assert result.op_types == ["Gelu"]
    assert {node["fusion"]["op_type"] for node in result.report["nodes"]} == {"Gelu"}


@pytest.mark.parametrize(("outputs", "divisor"), [("float[4,8] y", "two"), ("float[4,8] y, float[4,8] b", "root2")])
def test_no_gelu_with_another_constant_or_an_inner_value_that_is_needed(npu, outputs, divisor):
    body = f"a = Div(x, {divisor})  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)"
    assert (
        "Gelu"
        not in npu.assert_matches_cpu(model(f"g (float[4,8] x) => ({outputs}) <{NUMBERS}> {{ {body} }}")).op_types
    )


@pytest.mark.parametrize(
    ("axes", "ending", "is_fused"),
    [
        ("-1", "s = Mul(n, scale)  y = Add(s, bias)", True),
        ("2", "y = Mul(scale, n)", True),
        ("1, 2", "s = Mul(n, scale)  y = Add(s, x)", True),
        ("-1", "y = Mul(n, d)", False),
        ("1", "y = Mul(n, scale)", False),
    ],
)
def test_layer_norm(npu, axes, ending, is_fused):
    graph = f"""g (float[2,6,8] x) => (float[2,6,8] y) <float two = {{2}}, float epsilon = {{0.01}}> {{
        m = ReduceMean<axes=[{axes}]>(x)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean<axes=[{axes}]>(p)
        e = Add(v, epsilon)  r = Sqrt(e)  n = Div(d, r)  {ending} }}"""
    result = npu.assert_matches_cpu(model(graph, opset=11, scale=normal(8), bias=normal(8, seed=1)))
    assert ("LayerNorm" in result.op_types) == is_fused


@pytest.mark.parametrize("size", [(9,), (5, 6)])
def test_only_the_ends_of_a_convolutional_block_transpose(npu, size):
    shape, ones, kernel = ",".join(map(str, size)), [1] * len(size), [3] * len(size)
    graph = f"""g (float[1,4,{shape}] x) => (float[1,4,{shape}] y) {{
        a = Conv<auto_pad="SAME_UPPER">(x, w)  b = Add(a, x)  c = PRelu(b, slope)
        pooled = GlobalAveragePool(c)  squeezed = Conv(pooled, gate)  s = Sigmoid(squeezed)  d = Mul(c, s)
        e = Concat<axis=1>(d, a)  y = Conv(e, mix) }}"""
    weights = {"w": normal(4, 4, *kernel, scale=0.3), "gate": normal(4, 4, *ones), "mix": normal(4, 8, *ones)}
    op_types = npu.assert_matches_cpu(model(graph, slope=normal(4, *ones), **weights)).op_types
    assert [position for position, op_type in enumerate(op_types) if op_type == "Transpose"] == [0, len(op_types) - 1]
