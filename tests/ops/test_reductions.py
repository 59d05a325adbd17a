"""Reductions, and running sums and products."""

import numpy as np
import pytest
from graphs import check_node, integers, normal, one_node
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

OF_ANY_TYPE = ["ReduceL1", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"]
OF_FLOATS = ["ReduceL2", "ReduceLogSum", "ReduceLogSumExp"]


def some_axes(shape):
    return st.lists(st.integers(-len(shape), -1), min_size=1, unique=True)


@pytest.mark.parametrize("op_type", OF_ANY_TYPE + OF_FLOATS)
@settings(max_examples=8)
@given(shape=array_shapes(max_dims=6, max_side=3), keepdims=st.integers(0, 1), data=st.data())
def test_a_reduction(npu, op_type, shape, keepdims, data):
    axes = data.draw(st.none() | some_axes(shape))
    x = np.abs(normal(*shape)) if op_type == "ReduceLogSum" else normal(*shape)
    if op_type == "ReduceProd":
        # Hundreds of small factors underflow.
        x = np.copysign(1 + x / 20, x)
    if axes is None or data.draw(st.booleans()):
        check_node(npu, op_type, [x, axes and np.array(axes)], constants=[1], keepdims=keepdims, atol=0.004)
    else:
        check_node(npu, op_type, [x], axes=axes, opset=11, keepdims=keepdims, atol=0.004)


@pytest.mark.parametrize("op_type", OF_ANY_TYPE)
@pytest.mark.parametrize(("shape", "axes"), [((3, 5), [1]), ((2, 3, 1, 2, 2), [0, 3])])
def test_integers_are_reduced_exactly(npu, op_type, shape, axes):
    largest = {"ReduceProd": 70, "ReduceSumSquare": 20000}.get(op_type, 2**28)
    check_node(npu, op_type, [integers(*shape, low=-largest, high=largest), np.array(axes)], constants=[1])


@pytest.mark.parametrize("op_type", ["ReduceMax", "ReduceMin"])
def test_any_and_all(npu, op_type):
    check_node(npu, op_type, [np.array([[0, 0], [0, 1], [1, 1]], bool), np.array([1])], constants=[1], opset=20)


@pytest.mark.parametrize("op_type", ["ReduceL1", "ReduceL2", "ReduceProd", "ReduceSum", "ReduceSumSquare"])
def test_an_empty_set_a_scalar_and_no_axes(npu, op_type):
    check_node(npu, op_type, [normal(2, 0, 3), np.array([1])], constants=[1])
    check_node(npu, op_type, [normal()])
    check_node(npu, op_type, [normal(2, 3), np.array([], np.int64)], constants=[1], noop_with_empty_axes=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("op_type", "x"),
    [
        ("ReduceMean", np.full((2, 300), 50000)),
        ("ReduceSum", np.ones((2, 20000))),
        ("ReduceSum", [[60000, 60000, 60000, -60000, -60000, -59008]]),
        ("ReduceL2", normal(2, 64, scale=3000)),
        ("ReduceL2", normal(2, 64, scale=1e-4)),
        ("ReduceL2", [[0, 0], [3, 4]]),
        ("ReduceSumSquare", normal(1, 8000, scale=1e-3)),
        ("ReduceLogSum", np.full((2, 300), 50000)),
        ("ReduceLogSumExp", [[80, 79, -60000], [-80, -81, -200]]),
        ("ReduceLogSumExp", np.zeros((1, 300, 500))),
        ("ReduceProd", [[3000, 2000, 4000, 0.001, 0.002, 0.0005], [0.001, 0.001, 0.001, 1000, 1000, 500]]),
        ("ReduceProd", [[3000, 2000, 0, 4000]]),
    ],
)
def test_the_steps_fit_fp16_when_input_and_result_do(npu, op_type, x, dtype):
    x = np.array(x, dtype)
    check_node(npu, op_type, [x, np.arange(1, x.ndim)], constants=[1], atol=0)


def test_a_root_of_integers_is_refused(npu):
    assert "root or logarithm of integers" in npu.refusal(one_node("ReduceL2", [integers(4)])[0])


@pytest.mark.parametrize("op_type", ["CumSum", "CumProd"])
@given(
    shape=array_shapes(max_dims=5, max_side=5),
    dtype=st.sampled_from([np.float32, np.int32, np.int64]),
    exclusive=st.integers(0, 1),
    reverse=st.integers(0, 1),
    data=st.data(),
)
def test_running_totals(npu, op_type, shape, dtype, exclusive, reverse, data):
    # Past 512 elements, only numbers up to 2^24 are sure to keep their digits.
    largest = {"CumSum": (2**28, 2**21), "CumProd": (70, 27)}[op_type][int(np.prod(shape) > 512)]
    x = normal(*shape) if dtype == np.float32 else integers(*shape, low=-largest, high=largest, dtype=dtype)
    axis = np.array(data.draw(st.integers(-len(shape), len(shape) - 1)))
    constants = data.draw(st.sampled_from([(1,), ()])) if len(shape) < 3 else (1,)
    check_node(npu, op_type, [x, axis], constants=constants, exclusive=exclusive, reverse=reverse, opset=26)


def test_a_long_running_sum_does_not_stall(npu):
    check_node(npu, "CumSum", [np.ones(6000, "f"), np.array(0)], constants=[1], rtol=0.001)
