"""Convolutions, pools and matrix products."""

import numpy as np
import pytest
from graphs import check_node, model, normal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes


@st.composite
def windows(draw):
    """The spatial size of an input, and attributes that suit it."""
    rank = draw(st.integers(1, 3))
    kernel = [draw(st.integers(1, 3)) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, "strides": [draw(st.integers(1, size)) for size in kernel]}
    auto_pad = draw(st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if auto_pad == "NOTSET":
        attributes["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    else:
        attributes["auto_pad"] = auto_pad
    return [draw(st.integers(5, 8)) for _ in range(rank)], attributes


@given(window=windows(), groups=st.sampled_from([1, 2, 4]), per_group=st.integers(1, 2), data=st.data())
def test_conv(npu, window, groups, per_group, data):
    size, attributes = window
    if "pads" in attributes and len(size) < 3:
        attributes["dilations"] = [data.draw(st.integers(1, 2)) for _ in size]
    filters = groups * per_group
    inputs = [normal(2, 4, *size), normal(filters, 4 // groups, *attributes["kernel_shape"]), normal(filters)]
    constants = data.draw(st.sampled_from([(1, 2), ()]))
    check_node(npu, "Conv", inputs[: data.draw(st.integers(2, 3))], constants=constants, group=groups, **attributes)


@given(window=windows(), ceil_mode=st.integers(0, 1))
def test_max_pool(npu, window, ceil_mode):
    size, attributes = window
    check_node(
        npu, "MaxPool", [normal(2, 3, *size) - 2], opset=22, ceil_mode=ceil_mode * ("pads" in attributes), **attributes
    )


@given(window=windows(), ceil_mode=st.integers(0, 1), count_include_pad=st.integers(0, 1))
def test_average_pool(npu, window, ceil_mode, count_include_pad):
    size, attributes = window
    attributes |= {"ceil_mode": ceil_mode * ("pads" in attributes), "count_include_pad": count_include_pad}
    check_node(npu, "AveragePool", [normal(2, 3, *size)], opset=22, **attributes)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool"])
@pytest.mark.parametrize("size", [(7,), (3, 4), (2, 3, 2), (1, 1)])
def test_global_pool(npu, op_type, size):
    check_node(npu, op_type, [normal(2, 3, *size)])


def test_an_output_that_is_not_computed_is_refused(npu):
    graph = "g (float[4] x) => (float[4] y, bool[4] mask) { r = Relu(x)  y, mask = Dropout(r) }"
    assert "its output 1 ('mask') is used" in npu.refusal(model(graph))


@given(
    shapes=mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=3, max_side=4),
    constants=st.sampled_from([(), (0,), (1,)]),
)
def test_matmul(npu, shapes, constants):
    a, b = shapes.input_shapes
    check_node(npu, "MatMul", [normal(*a), normal(*b, seed=1)], constants=constants)


@given(
    flips=st.tuples(st.integers(0, 1), st.integers(0, 1)),
    alpha=st.sampled_from([1.0, 0.25, 3.0]),
    beta=st.sampled_from([1.0, 0.0, 0.5]),
    bias=st.sampled_from([None, (), (5,), (1, 5), (5, 1), (5, 5)]),
    constants=st.sampled_from([(), (1,), (1, 2)]),
)
def test_gemm(npu, flips, alpha, beta, bias, constants):
    a, b = normal(5, 3), normal(3, 5, seed=1)
    inputs = [a.T if flips[0] else a, b.T if flips[1] else b, None if bias is None else normal(*bias, seed=2)]
    check_node(npu, "Gemm", inputs, constants=constants, transA=flips[0], transB=flips[1], alpha=alpha, beta=beta)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    ("kernel", "strides", "pads", "dilations"),
    [
        ([3, 3], [2, 2], [1, 1, 1, 1], [1, 1]),
        ([3, 3], [2, 2], [2, 2, 1, 1], [1, 1]),
        ([2, 2], [2, 2], [1, 1, 1, 1], [1, 1]),
        ([7, 7], [1, 1], [3, 3, 3, 3], [1, 1]),
        ([3, 1], [2, 2], [0, 0, 0, 0], [1, 1]),
        ([2, 3], [1, 2], [1, 1, 0, 2], [2, 3]),
    ],
)
def test_windows_that_the_backends_own_pools_get_wrong(npu, op_type, kernel, strides, pads, dilations):
    window = {"kernel_shape": kernel, "strides": strides, "pads": pads, "dilations": dilations}
    check_node(npu, op_type, [normal(1, 40, 4, 11) - 1], opset=22, **window)


@pytest.mark.parametrize("groups", [1, 40])
@pytest.mark.parametrize(
    "window", [{"pads": [2, 1, 1, 0]}, {"pads": [3, 0, 0, 2]}, {"strides": [2, 2], "dilations": [2, 2]}]
)
def test_windows_that_the_backends_own_convolutions_get_wrong(npu, groups, window):
    check_node(
        npu, "Conv", [normal(1, 40, 7, 11), normal(40, 40 // groups, 2, 1)], constants=[1], group=groups, **window
    )


def test_a_border_that_the_model_adds_itself_before_a_pool(npu):
    graph = """g (float[2,3,4,5] x) => (float[2,3,4,5] y) {
        padded = Concat<axis=3>(zeros, x)  y = AveragePool<kernel_shape=[1,2]>(padded) }"""
    npu.assert_matches_cpu(model(graph, zeros=np.zeros((2, 3, 4, 1), "f")))
