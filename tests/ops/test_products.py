"""Einsum, fused matrix products, and products of integers."""

import numpy as np
import pytest
import qdq
from graphs import check_node, integers, model, normal, one_node
from hypothesis import given
from hypothesis import strategies as st

bytes_types = st.sampled_from([np.uint8, np.int8])


def any_bytes(dtype, *shape, seed=0):
    return integers(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max + 1, seed=seed, dtype=dtype)


@given(terms=st.lists(st.text("abcdE", max_size=4), min_size=1, max_size=3), is_exact=st.booleans(), data=st.data())
def test_einsum(npu, terms, is_exact, data):
    extents = {"a": 2, "b": 3, "c": 1, "d": 4, "E": 2}
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = "".join(letters[: data.draw(st.integers(0, len(letters)))])
    make = integers if is_exact else normal
    inputs = [make(*(extents[letter] for letter in term), seed=seed) for seed, term in enumerate(terms)]
    constants = data.draw(st.sampled_from([(), (1,)]))
    check_node(npu, "Einsum", inputs, equation=f"{','.join(terms)}->{output}", constants=constants, atol=0.01)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ii ->...i", [(2, 3, 3)]),
        ("b...ij,b...jk", [(2, 1, 3, 2, 4), (2, 2, 1, 4, 3)]),
        ("ba,ac", [(2, 3), (3, 4)]),
        ("abcdef,fedg->gcab", [(2, 3, 2, 2, 3, 2), (2, 3, 2, 4)]),
    ],
)
def test_einsum_with_an_ellipsis_or_an_implicit_output(npu, equation, shapes):
    check_node(npu, "Einsum", [normal(*shape) for shape in shapes], equation=equation, atol=0.004)


@pytest.mark.parametrize(("equation", "constants"), [("bhqd,bhkd->bhqk", ()), ("abcd,abcd->abcd", ())])
def test_a_quantised_einsum_stays_quantised(npu, equation, constants):
    source, feed = one_node("Einsum", [normal(1, 2, 5, 8), normal(1, 2, 5, 8, seed=1)], equation=equation)
    quantized = qdq.quantized(source, feed)
    result = npu.assert_matches_cpu(quantized, feed, atol=1.5 * qdq.output_step(quantized))
    assert set(qdq.float_ops(result.report)) <= {"Dequantize"}


@given(flags=st.tuples(*[st.integers(0, 1)] * 4), alpha=st.sampled_from([1.0, 0.125, 2.0]))
def test_fused_matmul(npu, flags, alpha):
    attributes = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
    inputs = [normal(3, 3, 3, 3), normal(3, 3, 3, 3, seed=1)]
    check_node(npu, "FusedMatMul", inputs, domain="com.microsoft", alpha=alpha, atol=0.004, **attributes)


@pytest.mark.parametrize(
    "activation",
    [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
    ],
)
def test_fused_gemm(npu, activation):
    inputs = [normal(4, 3), normal(5, 3), normal(5)]
    check_node(npu, "FusedGemm", inputs, domain="com.microsoft", constants=(1, 2), transB=1, **activation)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("shapes", [((3, 7), (7, 2)), ((7,), (2, 7, 3)), ((2, 1, 3, 2, 5), (2, 1, 5, 3))])
def test_a_product_of_integers_is_exact(npu, dtype, shapes):
    check_node(npu, "MatMul", [integers(*shape, low=-9000, high=9000, dtype=dtype) for shape in shapes])


def test_gemm_of_integers(npu):
    a, b, c = (integers(*shape, low=-9000, high=9000, dtype=np.int32) for shape in [(2, 3), (4, 3), (4,)])
    source, feed = one_node("Gemm", [a, b, c], transB=1, alpha=2.0, beta=-3.0)
    np.testing.assert_array_equal(npu.session(source).run(None, feed)[0], 2 * a @ b.T - 3 * c)


def test_a_large_product_of_integers_is_refused(npu):
    assert "only up to 4194304" in npu.refusal(one_node("MatMul", [integers(200, 200)] * 2)[0])


def test_a_product_over_an_empty_axis_is_zero(npu):
    check_node(npu, "Gemm", [normal(2, 0), normal(0, 3), normal(3)])


@given(
    dtype=bytes_types, per_column=st.booleans(), constants=st.sampled_from([(), (1, 2, 3)]), depth=st.integers(1, 40)
)
def test_matmul_integer(npu, dtype, per_column, constants, depth):
    zero_points = [np.uint8(121), any_bytes(dtype, *[3] * per_column)]
    a, b = any_bytes(np.uint8, 2, 4, depth), any_bytes(dtype, depth, 3)
    source, feed = one_node("MatMulInteger", [a, b, *zero_points], constants=constants)
    # The CPU provider's own sums saturate on processors without VNNI.
    expected = (a.astype(np.int32) - zero_points[0]) @ (b.astype(np.int32) - zero_points[1])
    np.testing.assert_array_equal(npu.session(source, fallback=False).run(None, feed)[0], expected, strict=True)


def test_a_cpu_whose_sums_of_bytes_saturate_raises_no_false_alarm(npu):
    x, weights = np.full((1, 16, 8), -128, np.int8), np.full((4, 16, 2), 255, np.uint8)
    x[0, 0] = np.arange(8)
    source, feed = one_node("ConvInteger", [x, weights, np.int8(99)], constants=(1, 2))
    expected = 255 * (x.astype(np.int32) - 99).sum(axis=1)
    [actual] = npu.session(source, fallback=False).run(None, feed)
    np.testing.assert_array_equal(actual[:, 0], expected[:, 1:] + expected[:, :-1])


@given(rank=st.integers(1, 3), groups=st.integers(1, 2), constants=st.sampled_from([(), (1, 2, 3)]), data=st.data())
def test_conv_integer(npu, rank, groups, constants, data):
    kernel, strides, dilations = (data.draw(st.lists(st.integers(1, 2), min_size=rank, max_size=rank)) for _ in "ksd")
    pads = data.draw(st.lists(st.integers(0, 1), min_size=2 * rank, max_size=2 * rank))
    inputs = [any_bytes(np.uint8, 2, 2, *[4, 5, 3][:rank]), any_bytes(np.uint8, 4, 2 // groups, *kernel)]
    window = {"strides": strides, "dilations": dilations, "pads": pads, "group": groups}
    check_node(npu, "ConvInteger", [*inputs, np.uint8(100), np.uint8(7)], constants=constants, **window)


@pytest.mark.parametrize("pads", [[24, 24, 0, 0], [0, 0, 24, 24], [13, 11, 11, 13]], ids=str)
def test_conv_integer_drops_the_taps_that_meet_only_padding(npu, pads):
    inputs = [any_bytes(np.uint8, 1, 2, 7, 4), any_bytes(np.uint8, 3, 2, 5, 5), np.uint8(100), np.uint8(7)]
    report = check_node(npu, "ConvInteger", inputs, constants=(1, 2, 3), dilations=[6, 6], pads=pads).report
    assert not any(",50," in op["text"] for op in report["partitions"][0]["ops"]), "all 50 taps are there"


@pytest.mark.parametrize(
    ("op_type", "shapes", "scales"),
    [
        ("MatMulInteger", [(70, 256), (256, 256)], np.float32(3e-7)),
        ("MatMulInteger", [(2, 3, 64), (64, 4)], np.array([1e-4, 2e-4, 3e-5, 1e-3], "f")),
        ("ConvInteger", [(1, 8, 5, 5), (2, 8, 3, 3)], np.array([[[1e-4]], [[3e-4]]], "f")),
    ],
)
def test_a_scaled_product_of_integers_may_have_sums_beyond_fp16(npu, op_type, shapes, scales):
    x, weights = any_bytes(np.uint8, *shapes[0]), any_bytes(np.int8, *shapes[1])
    graph = f"""g (uint8{list(x.shape)} x) => (float[{",".join("?" * x.ndim)}] y) {{
        sums = {op_type}(x, weights, zero)  real = Cast<to=1>(sums)  y = Mul(real, scales) }}"""
    npu.assert_matches_cpu(model(graph, weights=weights // 2, zero=np.uint8(20), scales=scales), {"x": x}, atol=1e-5)


@given(dtype=bytes_types, columns=st.sampled_from([(), (5,)]), is_constant=st.booleans())
def test_products_with_quantised_weights(npu, dtype, columns, is_constant):
    weights, zero, bias = any_bytes(dtype, 16, 5) // 2, any_bytes(dtype, *columns), normal(5)
    scales = integers(*columns, low=1, high=9, dtype=np.float32) / np.float32(1024)
    node = {"domain": "com.microsoft", "constants": range(1, 7) if is_constant else ()}
    # Whole steps of 1/64 from -2, which the CPU's rounding to 8 bits leaves as they are.
    x = any_bytes(np.uint8, 2, 3, 16)
    x[0, 0, :2] = 0, 255
    check_node(npu, "DynamicQuantizeMatMul", [x.astype("f") / 64 - 2, weights, scales, zero, bias], **node)
    inputs = [x, weights, np.float32(1 / 64), scales, np.uint8(128), zero, bias]
    check_node(npu, "MatMulIntegerToFloat", inputs, **node)


def test_inverse(npu):
    matrices = np.float32([[[4, 7], [2, 6]], [[300, -20], [50, 400]], [[0, 0.01], [0.02, 0]]])
    check_node(npu, "Inverse", [matrices], domain="com.microsoft")
