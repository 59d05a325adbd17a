import numpy as np
import pytest
from graphs import check_node, declared, integers, model, normal, one_node
from hypothesis import given, settings
from hypothesis import strategies as st
from test_shape import tensors

MODES = ["constant", "reflect", "edge", "wrap"]


@settings(max_examples=40)
@given(x=tensors, mode=st.sampled_from(MODES), data=st.data())
def test_pad(npu, x, mode, data):
    # The CPU has no kernel that wraps or reflects every type at every width, so NumPy is the reference.
    before = [data.draw(st.integers(1 - extent, 4 if x.ndim < 5 else 1)) for extent in x.shape]
    after = [data.draw(st.integers(1 - extent - min(b, 0), 2)) for extent, b in zip(x.shape, before, strict=True)]
    kept = x[tuple(slice(max(-b, 0), extent + min(a, 0)) for extent, b, a in zip(x.shape, before, after, strict=True))]
    fill = np.array(-3).astype(x.dtype)
    extra = {"constant_values": fill} if mode == "constant" else {}
    expected = np.pad(kept, np.maximum([before, after], 0).T, mode, **extra)
    constants = data.draw(st.sampled_from([(1, 2), (1, 2), (1,), (2,)]))
    graph, feed = one_node("Pad", [x, before + after, fill], constants=constants, opset=19, mode=mode)
    [result] = npu.session(declared(graph, expected), fallback=False).run(None, feed)
    np.testing.assert_array_equal(result, expected)


def test_other_forms_of_pad(npu):
    check_node(npu, "Pad", [normal(2, 3)], opset=10, pads=[1, 0, 0, 2], value=1.5)
    check_node(npu, "Pad", [normal(2, 3, 4), [1, 0, 2, -1], None, [-1, 0]], constants=[1, 3])
    check_node(npu, "Pad", [normal(0, 3), [1, 0, 1, 0], np.float32(2)], constants=[1])
    check_node(npu, "Pad", [integers(2, 3, dtype=np.int8), [1, 0, 1, 2]], constants=[1])


@pytest.mark.parametrize(
    "window", ["AveragePool<kernel_shape=[3,3]>(p)", "MaxPool<kernel_shape=[3,3]>(p)", "Conv(p, w)"]
)
@pytest.mark.parametrize("fill", [0, 2])
def test_a_border_is_not_mistaken_for_the_padding_of_a_window(npu, window, fill):
    graph = f"g (float[1,2,5,5] x) => (float[1,2,7,5] y) {{ p = Pad(x, pads, fill)  y = {window} }}"
    constants = {"pads": [0, 0, 3, 1, 0, 0, 1, 1], "fill": np.float32(fill), "w": normal(2, 2, 3, 3)}
    npu.assert_matches_cpu(model(graph, **constants), atol=0.02)


@given(x=tensors.filter(lambda x: x.dtype != bool), data=st.data())
@settings(max_examples=8)
def test_center_crop_pad(npu, x, data):
    shape = [data.draw(st.integers(1, 5)) for _ in x.shape[-2:]]
    check_node(npu, "CenterCropPad", [x, shape], constants=[1], axes=list(range(-len(shape), 0)))
