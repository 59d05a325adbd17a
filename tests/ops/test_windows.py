"""Transposed and deformable convolutions, and the less common pools."""

import numpy as np
import pytest
from graphs import check_node, integers, model, normal
from hypothesis import given
from hypothesis import strategies as st


def numbers(count, low, high):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


@given(rank=st.integers(1, 3), groups=st.sampled_from([1, 2, 4]), has_bias=st.booleans(), data=st.data())
def test_conv_transpose(npu, rank, groups, has_bias, data):
    kernel, strides = data.draw(numbers(rank, 1, 3)), data.draw(numbers(rank, 1, 3))
    attributes = {
        "group": groups,
        "strides": strides,
        "pads": data.draw(numbers(2 * rank, 0, 1)),
        "dilations": data.draw(numbers(rank, 1, 2)),
        "output_padding": [data.draw(st.integers(0, stride - 1)) for stride in strides],
        "constants": data.draw(st.sampled_from([(1, 2), ()])),
    }
    inputs = [normal(2, 4, *[3, 4, 3][:rank]), normal(4, 2, *kernel), normal(2 * groups) if has_bias else None]
    check_node(npu, "ConvTranspose", inputs, **attributes)


@pytest.mark.parametrize(
    "size",
    [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"output_shape": [8, 12]}, {"pads": [3, 0, 0, 4]}],
    ids=str,
)
def test_ways_to_give_the_size_of_a_conv_transpose(npu, size):
    check_node(npu, "ConvTranspose", [normal(1, 2, 4, 5), normal(2, 3, 3, 3)], strides=[2, 2], **size)


@pytest.mark.parametrize(("kernel", "stride", "pads", "extra"), [(4, 2, [2, 0], 1), (1, 8, [0, 0], 7)])
def test_output_padding_that_the_backend_leaves_unwritten_or_crashes_on(npu, kernel, stride, pads, extra):
    inputs = [normal(1, 1, 9), normal(1, 1, kernel), normal(1)]
    check_node(npu, "ConvTranspose", inputs, constants=[1, 2], strides=[stride], pads=pads, output_padding=[extra])


def test_one_weight_in_a_conv_and_a_conv_transpose(npu):
    graph = "g (float[1,3,6,6] x) => (float[1,3,6,6] y) { h = Conv(x, w)  y = ConvTranspose(h, w) }"
    npu.assert_matches_cpu(model(graph, w=normal(3, 3, 3, 3, scale=0.3)))


@given(rank=st.integers(1, 3), data=st.data())
def test_col2im(npu, rank, data):
    block, strides, dilations = (np.array(data.draw(numbers(rank, 1, 2))) for _ in range(3))
    # ONNX Runtime's CPU provider misplaces dilated blocks unless they have two axes.
    dilations = dilations if rank == 2 else np.ones(rank, int)
    image, pads = np.array([5, 4, 3][:rank]), np.array(data.draw(numbers(2 * rank, 0, 1)))
    blocks = (image + pads[:rank] + pads[rank:] - dilations * (block - 1) - 1) // strides + 1
    inputs = [normal(2, 2 * block.prod(), blocks.prod()), image, block]
    check_node(npu, "Col2Im", inputs, constants=[1, 2], strides=strides, dilations=dilations, pads=pads)


def pool_attributes(data, rank):
    return {
        "kernel_shape": data.draw(numbers(rank, 2, 3)),
        "strides": data.draw(numbers(rank, 1, 2)),
        "pads": data.draw(numbers(2 * rank, 0, 1)),
        "dilations": data.draw(numbers(rank, 1, 2)),
    }


@given(rank=st.integers(1, 3), order=st.integers(0, 1), data=st.data())
def test_max_pool_with_indices(npu, rank, order, data):
    x = np.round(normal(2, 2, *[5, 6, 5][:rank]))
    check_node(npu, "MaxPool", [x], outputs=2, storage_order=order, **pool_attributes(data, rank))


def test_max_unpool(npu):
    graph = model("""g (float[2, 3, 4, 6] x) => (float[2, 3, 4, 6] y) {
        pooled, indices = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)
        y = MaxUnpool<kernel_shape=[2, 2], strides=[2, 2]>(pooled, indices) }""")
    npu.assert_matches_cpu(graph, {"x": normal(2, 3, 4, 6)})


@given(rank=st.integers(1, 3), p=st.integers(1, 3), scale=st.sampled_from([0.01, 1, 1000]), data=st.data())
def test_lp_pools(npu, rank, p, scale, data):
    x = normal(1, 2, *[5, 6, 5][:rank], scale=scale)
    if data.draw(st.booleans()):
        check_node(npu, "LpPool", [x], p=p, **pool_attributes(data, rank))
    else:
        check_node(npu, "GlobalLpPool", [x / 100], p=p)


def test_dilated_conv_in_three_dimensions(npu):
    check_node(
        npu, "Conv", [normal(1, 2, 5, 6, 4), normal(3, 2, 2, 3, 2)], constants=[1], dilations=[3, 2, 1], atol=0.01
    )


@given(kernel=st.integers(2, 4), has_state=st.booleans(), activation=st.sampled_from(["none", "silu"]))
def test_causal_conv(npu, kernel, has_state, activation):
    inputs = [normal(2, 3, 5), normal(3, 1, kernel), normal(3), normal(2, 3, kernel - 1) if has_state else None]
    check_node(
        npu, "CausalConvWithState", inputs, constants=[1, 2], outputs=2, opset=27, activation=activation, atol=0.01
    )


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("stride", [4, 5, 6, 7, 8])
def test_convolutions_whose_stride_leaves_elements_over_start_where_the_cpus_do(npu, auto_pad, stride):
    window = {"strides": [stride, stride], "auto_pad": auto_pad, "constants": [1]}
    check_node(npu, "Conv", [normal(1, 3, 24, 16), normal(4, 3, 3, 1, scale=0.3)], **window)
    stored = [integers(*shape, low=0, high=99, dtype=np.uint8) for shape in [(1, 3, 24, 16), (4, 3, 3, 1)]]
    check_node(npu, "ConvInteger", stored, **window)
