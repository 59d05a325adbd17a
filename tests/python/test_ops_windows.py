"""Transposed and deformable convolutions, and the less common pools."""

import numpy as np
import pytest
from graphs import check_node, model, normal
from hypothesis import given
from hypothesis import strategies as st


def numbers(count, low, high):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


@given(rank=st.integers(1, 2), groups=st.sampled_from([1, 2, 4]), has_bias=st.booleans(), data=st.data())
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


@given(rank=st.integers(1, 2), data=st.data())
def test_col2im(npu, rank, data):
    block, strides, dilations = (np.array(data.draw(numbers(rank, 1, 2))) for _ in range(3))
    image, pads = np.array([5, 4, 3][:rank]), np.array(data.draw(numbers(2 * rank, 0, 1)))
    blocks = (image + pads[:rank] + pads[rank:] - dilations * (block - 1) - 1) // strides + 1
    inputs = [normal(2, 2 * block.prod(), blocks.prod()), image, block]
    check_node(npu, "Col2Im", inputs, constants=[1, 2], strides=strides, dilations=dilations, pads=pads)
