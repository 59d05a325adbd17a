"""Circular and hyperbolic functions, remainders, powers and bits."""

import numpy as np
import pytest
from graphs import check_node, integers, model, normal, one_node
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

broadcastable = mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=3)


def halves(low, high):
    """Every seventh FP16 number in a range, and its ends."""
    numbers = np.arange(0, 2**16, 7).astype(np.uint16).view(np.float16).astype(np.float32)
    return np.append(numbers[(numbers > low) & (numbers < high)], np.array([low, high], "f"))


def assert_close_throughout(npu, op_type, x, function, rtol, atol):
    graph, feed = one_node(op_type, [x])
    [y] = npu.session(graph, fallback=False).run(None, feed)
    np.testing.assert_allclose(y, function(x.astype(np.float64)), rtol=rtol, atol=atol)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("op_type", "function", "low", "high", "atol"),
    [
        ("Acos", np.arccos, -1, 1, 1e-3),
        ("Acosh", np.arccosh, 1, 65504, 1e-4),
        ("Asin", np.arcsin, -1, 1, 1e-4),
        ("Asinh", np.arcsinh, -65504, 65504, 1e-4),
        ("Atan", np.arctan, -65504, 65504, 1e-3),
        ("Atanh", np.arctanh, -2047 / 2048, 2047 / 2048, 1e-4),
        ("Cos", np.cos, -65504, 65504, 0.01),
        ("Cosh", np.cosh, -11.75, 11.75, 0),
        ("Sin", np.sin, -65504, 65504, 0.01),
        ("Sinh", np.sinh, -11.75, 11.75, 1e-4),
        ("Tan", np.tan, -1.5625, 1.5625, 1e-4),
    ],
)
def test_a_function_over_its_whole_domain(npu, op_type, function, low, high, atol, dtype):
    assert_close_throughout(npu, op_type, halves(low, high).astype(dtype), function, rtol=0.01, atol=atol)


def test_tan_beyond_its_first_branch(npu):
    x = halves(-100, 100)
    assert_close_throughout(npu, "Tan", x[np.abs(np.tan(x)) < 5], np.tan, rtol=0.01, atol=0.003)


def test_erf_over_its_whole_domain(npu):
    check_node(npu, "Erf", [halves(-65504, 65504)], rtol=0.001)


FREQUENCIES = (10000.0 ** -np.linspace(0, 1, 16)).astype("f")


@pytest.mark.parametrize(
    ("positions", "angles"),
    [
        ("int64", "p = Cast<to=1>(x)  a = Mul(p, row)"),
        ("float", "a = Mul(row, x)"),
        ("int64", "p = Cast<to=1>(x)  a = Div(p, periods)"),
        ("int64", "p = Cast<to=1>(x)  m = MatMul(p, row)  a = Concat<axis=1>(m, m)"),
        ("int64", "p = Cast<to=1>(x)  t = Transpose(p)  m = MatMul(column, t)  a = Transpose(m)"),
        ("float", "p = Mul(x, third)  m = Mul(p, row)  a = Add(m, third)"),
    ],
)
def test_sin_and_cos_of_positions(npu, positions, angles):
    graph = f"g ({positions}[6,1] x) => (float[6,?] s, float[6,?] c) {{ {angles}  s = Sin(a)  c = Cos(a) }}"
    row = FREQUENCIES[None]
    constants = {"row": row, "column": row.T, "periods": 1 / row, "third": np.float32(1 / 3)}
    used = {name: value for name, value in constants.items() if name in angles}
    large = [[4097], [30001]] if positions == "int64" else [[4100], [30000]]
    npu.assert_matches_cpu(model(graph, **used), {"x": [[0], [1], [-77], [999], *large]}, rtol=0, atol=0.01)


def test_sin_and_cos_of_a_time_step_with_a_fraction(npu):
    graph = "g (float[3,1] x) => (float[3,16] s, float[3,16] c) { a = Mul(x, row)  s = Sin(a)  c = Cos(a) }"
    npu.assert_matches_cpu(model(graph, row=FREQUENCIES), {"x": [[0.3125], [-20.75], [981.5]]}, rtol=0, atol=0.01)


@pytest.mark.parametrize("op_type", ["Gelu", "FastGelu", "QuickGelu"])
@pytest.mark.parametrize("spread", [2, 10000])
def test_the_gelu_family(npu, op_type, spread):
    check_node(npu, op_type, [normal(2, 3, 16, scale=spread)], domain="com.microsoft", atol=0.003)


@pytest.mark.parametrize("op_type", ["BiasGelu", "FastGelu"])
def test_gelu_with_a_bias(npu, op_type):
    check_node(npu, op_type, [normal(2, 3, 16), normal(16)], constants=[1], domain="com.microsoft", atol=0.003)


def test_bias_split_gelu_and_bias_add(npu):
    """The CPU has no kernel for these, so it runs their definitions."""
    head = "g (float[1,3,640] x, float[1,3,320] skip) => (float[1,3,320] y)"
    fused = "g = com.microsoft.BiasSplitGelu(x, wide)  y = com.microsoft.BiasAdd(g, narrow, skip)"
    spelled = (
        "s = Add(x, wide)  a, b = Split<axis=2, num_outputs=2>(s)  e = Gelu(b)  g = Mul(a, e)  y = Sum(g, narrow, skip)"
    )
    biases = {"wide": normal(640), "narrow": normal(320)}
    result = npu.assert_matches_cpu(model(f"{head} {{ {spelled} }}", opset=20, **biases))
    [y] = npu.session(model(f"{head} {{ {fused} }}", **biases), fallback=False).run(None, result.inputs)
    np.testing.assert_allclose(y, result.outputs["y"], rtol=0.01, atol=0.01)


def test_swiglu(npu):
    """The CPU has no kernel for it."""
    gate, value = normal(3, 8), normal(3, 8, seed=1)
    graph, feed = one_node("SwiGLU", [gate, value], alpha=0.5, opset=28)
    [y] = npu.session(graph, fallback=False).run(None, feed)
    np.testing.assert_allclose(y, gate / (1 + np.exp(-0.5 * gate)) * value, rtol=0.01, atol=0.003)


@pytest.mark.parametrize(("x", "bias"), [(normal(4, 8, scale=2), 0.25), (integers(4, 8, low=-4, high=5), 2.0)])
def test_shrink(npu, x, bias):
    check_node(npu, "Shrink", [x], bias=bias, lambd=1.5)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("IsNaN", {}), ("IsInf", {}), ("IsInf", {"detect_negative": 0}), ("IsInf", {"detect_positive": 0})],
)
def test_nan_and_infinity_are_found_in_float16_only(npu, op_type, attributes):
    x = np.array([0, np.nan, np.inf, -np.inf, 65504, -65504], np.float16)
    check_node(npu, op_type, [x], opset=20, **attributes)
    assert "only in float16" in npu.refusal(one_node(op_type, [x.astype("f")], opset=20, **attributes)[0])


@given(
    shapes=broadcastable,
    dtype=st.sampled_from([np.int8, np.uint16, np.int32, np.int64]),
    fmod=st.integers(0, 1),
    constants=st.sampled_from([(), (0,), (1,)]),
)
def test_the_remainder_of_integers(npu, shapes, dtype, fmod, constants):
    a, b = shapes.input_shapes
    inputs = [integers(*a, low=-(2**30), high=2**30, dtype=dtype), (integers(*b, seed=1) | 1).astype(dtype)]
    check_node(npu, "Mod", inputs, fmod=fmod, constants=constants)


@pytest.mark.parametrize("constants", [(), (1,)])
def test_the_remainder_of_floats_is_exact(npu, constants):
    check_node(npu, "Mod", [normal(9, 8, scale=5000), normal(8)], fmod=1, constants=constants, rtol=0, atol=1e-4)


@pytest.mark.parametrize("constants", [(), (1,)])
def test_powers_of_integers(npu, constants):
    bases, exponents = np.array([[0, 5, -3, 2, 46340, -1, 1, 7], [0, 13, 19, 30, 2, 101, -4, -1]])
    check_node(npu, "Pow", [bases, exponents], constants=constants)


@given(
    op_type=st.sampled_from(["BitwiseAnd", "BitwiseOr", "BitwiseXor"]),
    shapes=broadcastable,
    dtype=st.sampled_from([np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64]),
    constants=st.sampled_from([(), (0,), (1,)]),
)
def test_bitwise_logic(npu, op_type, shapes, dtype, constants):
    inputs = [
        integers(*shape, low=-(2**31), high=2**31, seed=seed, dtype=dtype)
        for seed, shape in enumerate(shapes.input_shapes)
    ]
    check_node(npu, op_type, inputs, constants=constants)


@pytest.mark.parametrize("op_type", ["BitwiseAnd", "BitwiseOr", "BitwiseXor"])
@pytest.mark.parametrize("mask", [0, 255, -1, -(2**31), 2**31 - 1])
def test_the_extreme_integers_under_a_mask(npu, op_type, mask):
    check_node(npu, op_type, [np.array([-(2**31), -1, 0, 300, 2**31 - 1], np.int32), np.int32(mask)], constants=[1])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint16, np.int32, np.int64])
def test_bitwise_not(npu, dtype):
    check_node(npu, "BitwiseNot", [np.array([-(2**31), -1, 0, 100, 2**31 - 1]).astype(dtype)])


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
@pytest.mark.parametrize("constants", [(), (1,)])
def test_bit_shift(npu, direction, dtype, constants):
    x = np.array([[-(2**31)], [-77], [-1], [0], [1], [201], [2**31 - 1]]).astype(dtype)
    distances = np.array([0, 1, 7, 8, 15, 30, 31, 32], dtype)
    graph, feed = one_node("BitShift", [x, distances], constants=constants, direction=direction, opset=28)
    [y] = npu.session(graph, fallback=False).run(None, feed)
    np.testing.assert_array_equal(y, x << distances if direction == "LEFT" else x >> distances)


@pytest.mark.parametrize(("op_type", "bound"), [("Min", 2**63 - 1), ("Max", -(2**63))])
def test_a_bound_beyond_32_bits_that_cannot_be_chosen(npu, op_type, bound):
    x = np.array([-(2**31), 5, 2**31 - 1])
    check_node(npu, op_type, [x, np.array(bound)], constants=[1])
    assert "32-bit" in npu.refusal(one_node(op_type, [x, np.array(~bound)], constants=[1])[0])


@pytest.mark.parametrize("divisor", [20000.0, 1e6, -32768.0])
def test_a_large_constant_divisor(npu, divisor):
    check_node(npu, "Div", [np.array([30000, -9000, 60000], "f"), np.float32(divisor)], constants=[1], atol=0)
