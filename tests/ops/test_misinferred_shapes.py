"""Nodes whose results have another shape on the CPU provider than ONNX infers."""

import numpy as np
import pytest
from graphs import model, normal, one_node

LOSES_A_WINDOW = "ceil_mode=1, kernel_shape=[2,2], pads=[1,1,1,1], strides=[2,2]"


@pytest.mark.parametrize(
    ("op_type", "opset", "attributes"),
    [
        ("MaxPool", 10, {}),
        ("MaxPool", 18, {"outputs": 2}),
        ("MaxPool", 22, {}),
        ("AveragePool", 11, {}),
        ("AveragePool", 19, {"count_include_pad": 1}),
        ("LpPool", 18, {}),
    ],
)
@pytest.mark.parametrize("size", [(5,), (5, 6), (3, 4, 5)], ids=str)
def test_no_window_starts_in_the_padding(npu, op_type, opset, attributes, size):
    window = {"kernel_shape": [2] * len(size), "strides": [2] * len(size), "pads": [1, 1] * len(size)}
    npu.assert_matches_cpu(*one_node(op_type, [normal(1, 2, *size)], opset=opset, ceil_mode=1, **window, **attributes))


@pytest.mark.parametrize("padding", [{}, {"auto_pad": "VALID"}])
def test_no_window_starts_beyond_the_input(npu, padding):
    window = {"kernel_shape": [1, 2], "strides": [2, 3], "ceil_mode": 1}
    npu.assert_matches_cpu(*one_node("MaxPool", [normal(1, 2, 6, 6)], **window, **padding))


@pytest.mark.parametrize("shape", ["1,2,5,5", "n,2,h,w"])
@pytest.mark.parametrize(
    "rest",
    [
        "y = GlobalAveragePool(p)",
        f"r = Relu(p)  t = Tanh(r)  q = AveragePool<{LOSES_A_WINDOW}>(t)  f = Flatten(q)  y = Softmax(f)",
    ],
)
def test_what_follows_a_pool_sees_its_real_shape(npu, shape, rest):
    graph = model(f"g (float[{shape}] x) => (y) {{ p = MaxPool<{LOSES_A_WINDOW}>(x)  {rest} }}")
    npu.assert_matches_cpu(graph, {"x": normal(1, 2, 5, 5)})


def test_a_model_that_declares_the_real_shape(npu):
    body = f"p = MaxPool<{LOSES_A_WINDOW}>(x)  y = Tanh(p)"
    npu.assert_matches_cpu(model(f"g (float[1,2,5,5] x) => (float[1,2,3,3] y) <float[1,2,3,3] p> {{ {body} }}"))


@pytest.mark.parametrize("window", ["kernel_shape=[3], dilations=[2]", "kernel_shape=[1], strides=[4]"])
def test_a_pool_that_the_cpu_pads_in_its_own_way_stays_there(npu, window):
    body = f'p = AveragePool<auto_pad="SAME_UPPER", {window}>(x)  y = GlobalAveragePool(p)'
    npu.assert_matches_cpu(model(f"g (float[1,2,8] x) => (y) {{ {body} }}", opset=19), on_cpu=["p"])


@pytest.mark.parametrize("end", [np.iinfo(np.int64).max, np.iinfo(np.int32).max])
@pytest.mark.parametrize("shape", ["3,7", "n,m"])
@pytest.mark.parametrize("rest", ["y = Identity(s)", "y = ReduceSum(s, axes)"])
def test_a_backward_slice_to_an_open_end(npu, end, shape, rest):
    graph = f"g (float[{shape}] x) => (y) {{ t = Tanh(x)  s = Slice(t, starts, ends, axes, steps)  {rest} }}"
    bounds = {"starts": [-2], "ends": [end], "axes": [1], "steps": [-2]}
    npu.assert_matches_cpu(model(graph, **bounds), {"x": normal(3, 7)}, atol=0.003)


def test_an_open_end_beside_a_start_that_arrives_at_run_time(npu):
    graph = "g (float[7] x, int64[1] starts) => (float[3] y) { y = Slice(x, starts, ends, axes, steps) }"
    npu.assert_matches_cpu(model(graph, ends=[np.iinfo(np.int64).max], axes=[0], steps=[-2]), {"starts": [5]})
