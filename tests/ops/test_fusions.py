"""Patterns that become one op, and layout changes that cancel."""

import re

import numpy as np
import onnx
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
        ("1", "y = Mul(n, scale)", True),
        ("-1", "y = Mul(n, d)", False),
    ],
)
def test_layer_norm(npu, axes, ending, is_fused):
    graph = f"""g (float[2,6,8] x) => (float[2,6,8] y) <float two = {{2}}, float epsilon = {{0.01}}> {{
        m = ReduceMean<axes=[{axes}]>(x)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean<axes=[{axes}]>(p)
        e = Add(v, epsilon)  r = Sqrt(e)  n = Div(d, r)  {ending} }}"""
    result = npu.assert_matches_cpu(model(graph, opset=11, scale=normal(8), bias=normal(8, seed=1)))
    assert ("LayerNorm" in result.op_types) == is_fused


NAMED = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "count": 32, "tiny": 1e-6}
NAMED |= {"cubic": 0.044715, "slope": 0.7978845608, "minus_half": -0.5, "minus_infinity": -np.inf}


def spelled(body, inputs="float[2,3,32] x"):
    """A model whose constants are those of NAMED that its body names, `scale`, and `last` for the last axis."""
    constants = {name: np.float32(number) for name, number in NAMED.items()} | {"scale": normal(32), "last": [-1]}
    words = re.findall(r"\w+", body)
    return model(f"g ({inputs}) => (y) {{ {body} }}", **{name: constants[name] for name in constants if name in words})


MEAN_SQUARE = "p = Pow(x, two)  m = ReduceMean(p, last)  e = Add(m, tiny)"


@pytest.mark.parametrize("spread", [1, 3000])
@pytest.mark.parametrize(
    ("op_type", "body"),
    [
        ("RmsNorm", f"{MEAN_SQUARE}  r = Sqrt(e)  n = Div(x, r)  y = Mul(scale, n)"),
        ("RmsNorm", f"{MEAN_SQUARE}  r = Sqrt(e)  i = Div(one, r)  n = Mul(x, i)  y = Mul(n, scale)"),
        ("RmsNorm", f"{MEAN_SQUARE}  r = Sqrt(e)  i = Reciprocal(r)  y = Mul(i, x)"),
        ("RmsNorm", f"{MEAN_SQUARE}  i = Pow(e, minus_half)  y = Mul(x, i)"),
        ("RmsNorm", f"{MEAN_SQUARE}  r = Sqrt(e)  s = Mul(x, scale)  y = Div(s, r)"),
        ("RmsNorm", "p = Mul(x, x)  m = ReduceMean(p, last)  y = Sqrt(m)"),
        (
            "LayerNorm",
            "m = ReduceMean(x, last)  p = Mul(x, x)  q = ReduceMean(p, last)  s = Mul(m, m)  v = Sub(q, s)"
            "  e = Add(v, tiny)  r = Sqrt(e)  d = Sub(x, m)  y = Div(d, r)",
        ),
        ("L2Norm", "n = ReduceL2(x, last)  e = Add(n, tiny)  y = Div(x, e)"),
        ("L2Norm", "n = ReduceL2(x, last)  c = Clip(n, tiny)  s = Shape(x)  e = Expand(c, s)  y = Div(x, e)"),
        ("L2Norm", "p = Mul(x, x)  s = ReduceSum(p, last)  y = Sqrt(s)"),
        ("ReduceMean", "a = Abs(x)  s = ReduceSum(a, last)  y = Div(s, count)"),
        (
            "Gelu",
            "p = Pow(x, three)  c = Mul(p, cubic)  s = Add(x, c)  a = Mul(s, slope)  t = Tanh(a)  u = Add(t, one)"
            "  h = Mul(x, half)  y = Mul(h, u)",
        ),
        ("HardSwish", "g = HardSigmoid<alpha=0.16666667>(x)  y = Mul(x, g)"),
        ("HardSwish", "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six)"),
    ],
)
def test_a_spelled_out_form_whose_steps_can_overflow(npu, op_type, body, spread):
    result = npu.assert_matches_cpu(spelled(body), {"x": normal(2, 3, 32, scale=spread)}, atol=0.003)
    assert op_type in result.op_types


@pytest.mark.parametrize(
    ("op_type", "body"),
    [
        ("HardSwish", "g = HardSigmoid(x)  y = Mul(x, g)"),
        ("L2Norm", "n = ReduceL1(x, last)  e = Add(n, tiny)  y = Div(x, e)"),
        ("ReduceMean", "s = ReduceSum(x, last)  y = Div(s, six)"),
    ],
)
def test_a_near_miss_is_not_fused(npu, op_type, body):
    assert op_type not in npu.assert_matches_cpu(spelled(body)).op_types


def test_the_rms_norm_of_a_float16_model(npu):
    body = f"x = Cast<to=1>(h)  {MEAN_SQUARE}  r = Sqrt(e)  n = Div(x, r)  c = Cast<to=10>(n)  y = Mul(c, w)"
    npu.assert_matches_cpu(spelled(body, "float16[3,32] h, float16[32] w"), {"h": normal(3, 32, scale=3000)})


def test_log_sum_exp_spelled_out(npu):
    graph = spelled("e = Exp(x)  s = ReduceSum(e, last)  y = Log(s)")
    npu.assert_matches_cpu(graph, {"x": normal(2, 3, 32, scale=20)})


@pytest.mark.parametrize("scaling", ["Mul(x, half)", "Div(x, six)", "Mul(three, x)"])
def test_a_factor_goes_into_the_softmax(npu, scaling):
    x = normal(2, 3, 32, scale=3)
    x[0, :, 5:] = np.finfo("f").min / 4
    assert npu.assert_matches_cpu(spelled(f"s = {scaling}  y = Softmax(s)"), {"x": x}).op_types == ["Softmax"]


@pytest.mark.parametrize("lowest", [np.finfo("f").min, -np.inf, -1e9, -10000])
@pytest.mark.parametrize(
    "masking",
    [
        "s = Where(keep, x, lowest)",
        "m = Where(keep, zero, lowest)  s = Add(x, m)",
        "m = Where(keep, zero, lowest)  a = Add(x, m)  s = Add(a, m)",
    ],
)
@pytest.mark.parametrize("softmax", ["y = Softmax(s)", "l = LogSoftmax(s)  y = Exp(l)"])
def test_an_attention_mask(npu, lowest, masking, softmax):
    graph = spelled(f"{masking}  {softmax}", "float[4,4] x, bool[4,4] keep")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array(lowest, "f"), "lowest"))
    npu.assert_matches_cpu(graph, {"x": normal(4, 4, scale=30), "keep": np.tri(4, dtype=bool)})


def test_pytorchs_guard_gives_zeros_for_a_row_that_is_all_masked(npu):
    body = "m = Where(keep, zero, minus_infinity)  s = Add(x, m)  p = Softmax(s)  n = IsNaN(p)  y = Where(n, zero, p)"
    npu.assert_matches_cpu(spelled(body, "float[4,4] x, bool[4,4] keep"), {"keep": np.tri(4, k=-1, dtype=bool)})


@pytest.mark.parametrize("size", [(9,), (5, 6)])
def test_only_the_ends_of_a_convolutional_block_transpose(npu, size):
    shape, ones, kernel = ",".join(map(str, size)), [1] * len(size), [3] * len(size)
    graph = f"""g (float[1,4,{shape}] x) => (float[1,4,{shape}] y) {{
        a = Conv<auto_pad="SAME_UPPER">(x, w)  b = Add(a, x)  c = PRelu(b, slope)
        pooled = GlobalAveragePool(c)  squeezed = Conv(pooled, gate)  s = Sigmoid(squeezed)  d = Mul(c, s)
        e = Concat<axis=1>(d, a)  y = Conv(e, mix) }}"""
    weights = {"w": normal(4, 4, *kernel, scale=0.3), "gate": normal(4, 4, *ones), "mix": normal(4, 8, *ones)}
    op_types = npu.assert_matches_cpu(
        model(graph, slope=normal(4, *ones), **weights), options={"verify": "off"}
    ).op_types
    assert [position for position, op_type in enumerate(op_types) if op_type == "Transpose"] == [0, len(op_types) - 1]


def test_mish_spelled_out(npu):
    graph = model("g (float[2000] x) => (float[2000] y) { s = Softplus(x)  t = Tanh(s)  y = Mul(t, x) }")
    result = npu.assert_matches_cpu(graph, {"x": np.linspace(-10, 10, 2000)})
    assert {node["fusion"]["op_type"] for node in result.report["nodes"]} == {"Mish"}
