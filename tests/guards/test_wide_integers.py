"""Large integers at the edges of a partition."""

import numpy as np
import pytest
from graphs import check_node, integers, model
from sessions import WRITES, open_session, saved


def with_one(number, size, dtype):
    values = integers(size, dtype=dtype)
    values[7] = number
    return values


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.uint32])
@pytest.mark.parametrize("shape", [(4096,), (2, 16, 12, 1), (128, 512)], ids=str)
def test_every_digit_is_kept(npu, shape, dtype):
    check_node(npu, "Max", [integers(*shape, low=2**25, high=2**31, seed=seed, dtype=dtype) for seed in (0, 1)])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("op_type", "number"), [("Max", 10**9), ("Max", 123456792), ("Max", 2**31 - 1), ("Min", -(2**31))]
)
def test_one_large_number_among_small_ones(npu, op_type, number, dtype):
    check_node(npu, op_type, [with_one(number, 1024, dtype), np.zeros(1024, dtype)])


def test_results_that_all_fit_float32_are_not_taken_for_rounded(npu):
    check_node(npu, "Mul", [integers(1024, low=2**20, high=2**22), np.int64(256)], constants=[1])


def test_a_precompiled_graph_converts_for_itself_and_is_checked(tmp_path):
    source = saved(
        model("g (int64[4096] x) => (int64[4096] y) { y = Min(x, top) }", top=np.int64(2**30)), tmp_path / "m.onnx"
    )
    open_session(source, WRITES)
    session = open_session(tmp_path / "m_ctx.onnx")
    for number in (10**9, -(2**31)):
        x = with_one(number, 4096, np.int64)
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)
    with pytest.raises(Exception, match=r"'y' holds numbers beyond 16777216.*cpu_nodes"):
        session.run(None, {"x": integers(4096, low=2**25, high=2**30)})
