"""HTP has no empty tensors. A node that meets one is right, or stays on the CPU."""

import numpy as np
import pytest
from graphs import check_node, integers, normal, one_node


@pytest.mark.parametrize("shape", [(0, 2, 3), (4, 0, 3), (4, 2, 0)], ids=str)
def test_reverse_sequence(npu, shape):
    check_node(npu, "ReverseSequence", [normal(*shape), np.zeros(shape[1], np.int64)])


@pytest.mark.parametrize(
    ("equation", "operands"),
    [("ii->", [normal(0, 0)]), ("ij->i", [integers(3, 0)]), ("ij,jk->ik", [normal(2, 0), normal(0, 3)])],
)
def test_an_einsum_of_no_terms_is_zero(npu, equation, operands):
    graph, feed = one_node("Einsum", operands, equation=equation)
    result = npu.session(graph, fallback=False).run(None, feed)[0]
    np.testing.assert_array_equal(result, np.einsum(equation, *operands), strict=True)


def test_an_empty_result_from_inputs_of_one_axis(npu):
    check_node(npu, "Gather", [normal(0, 4), integers(3, low=0, high=4)], axis=1)
    check_node(npu, "Add", [normal(0, 4), normal(4)])
