"""Operators that pick, write or rank elements."""

import numpy as np
import pytest
from graphs import check_node, integers, model, normal, one_node
from hypothesis import given, settings
from hypothesis import strategies as st
from qdq import typed

shapes = st.lists(st.integers(1, 4), min_size=1, max_size=5)
types = st.sampled_from([np.float32, np.int64, np.int32, np.uint8, np.bool_])
constants = st.sampled_from([(), (1,)])
LARGE = 2**30


def values(shape, dtype, seed=0):
    if dtype == np.float32:
        return normal(*shape, seed=seed)
    low, high = {np.uint8: (0, 256), np.bool_: (0, 2)}.get(dtype, (LARGE, LARGE + 9))
    return integers(*shape, low=low, high=high, seed=seed, dtype=dtype)


def axis_of(data, shape):
    return data.draw(st.integers(-len(shape), len(shape) - 1))


@given(shape=shapes, dtype=types, constants=constants, data=st.data())
def test_gather_elements(npu, shape, dtype, constants, data):
    axis = axis_of(data, shape)
    picked = [data.draw(st.integers(1, extent)) for extent in shape]
    indices = integers(*picked, low=-shape[axis], high=shape[axis])
    check_node(npu, "GatherElements", [values(shape, dtype), indices], axis=axis, constants=constants)


@given(shape=shapes, dtype=types, constants=constants, data=st.data())
def test_gather_nd(npu, shape, dtype, constants, data):
    batch = data.draw(st.integers(0, len(shape) - 1))
    indexed = shape[batch : data.draw(st.integers(batch + 1, len(shape)))]
    columns = [integers(*shape[:batch], 3, low=-extent, high=extent, seed=i) for i, extent in enumerate(indexed)]
    check_node(npu, "GatherND", [values(shape, dtype), np.stack(columns, -1)], batch_dims=batch, constants=constants)


def scatter_operands(data, shape, updated):
    reduction = data.draw(st.sampled_from(["none", "add", "mul", "max", "min"]))
    dtype = data.draw(types if reduction == "none" else st.sampled_from([np.float32, np.int32]))
    if dtype == np.int32 and reduction in ("add", "mul"):
        return (
            reduction,
            integers(*shape, low=2**24, high=2**24 + 9, dtype=dtype),
            integers(*updated, low=-3, high=4, dtype=dtype),
        )
    return reduction, values(shape, dtype), values(updated, dtype, seed=1)


@given(shape=shapes, constants=constants, data=st.data())
def test_scatter_elements(npu, shape, constants, data):
    axis = axis_of(data, shape)
    updated = [data.draw(st.sampled_from([1, extent])) for extent in shape]
    reduction, x, updates = scatter_operands(data, shape, updated)
    distinct = np.argsort(normal(*updated), axis) - shape[axis]
    indices = distinct if reduction == "none" else integers(*updated, low=-shape[axis], high=shape[axis])
    check_node(
        npu, "ScatterElements", [x, indices, updates], axis=axis, reduction=reduction, constants=constants, atol=0.01
    )


@given(shape=shapes, constants=constants, data=st.data())
def test_scatter_nd(npu, shape, constants, data):
    depth = data.draw(st.integers(1, len(shape)))
    tuples = np.argwhere(np.ones(shape[:depth]))[::-2] - shape[:depth]
    reduction, x, updates = scatter_operands(data, shape, [len(tuples), *shape[depth:]])
    if reduction != "none":
        tuples[-1] = tuples[0]
    check_node(npu, "ScatterND", [x, tuples, updates], reduction=reduction, constants=constants, atol=0.01)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 3]), ("circular", [4, 7])])
def test_tensor_scatter(npu, mode, starts):
    check_node(npu, "TensorScatter", [normal(2, 3, 5, 4), normal(2, 3, 2, 4), np.array(starts)], opset=24, mode=mode)


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize("op_type", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_an_index_out_of_range_fails_the_run(npu, op_type, index, dtype):
    updates = [values([1, 1], dtype)] if op_type.startswith("Scatter") else []
    graph, feed = one_node(op_type, [values([3, 1], dtype), np.array([[index]]), *updates])
    with pytest.raises(Exception, match="out of range"):
        npu.session(graph).run(None, feed)


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence(npu, time_axis):
    inputs = [normal(4, 4, 2, 3), np.array([4, 0, 1, 3])]
    check_node(npu, "ReverseSequence", inputs, time_axis=time_axis, batch_axis=1 - time_axis)


def with_ties(shape, dtype):
    return integers(*shape, low=-2, high=3, dtype=dtype) + (0 if dtype == np.float32 else LARGE)


rankable = st.sampled_from([np.float32, np.int32, np.int64])


@given(op_type=st.sampled_from(["ArgMax", "ArgMin"]), shape=shapes, dtype=rankable, data=st.data())
def test_arg_extremes(npu, op_type, shape, dtype, data):
    flags = {name: data.draw(st.integers(0, 1)) for name in ("keepdims", "select_last_index")}
    check_node(npu, op_type, [with_ties(shape, dtype)], axis=axis_of(data, shape), **flags)


@given(shape=shapes, opset=st.sampled_from([11, 13]), data=st.data())
def test_hardmax(npu, shape, opset, data):
    check_node(npu, "Hardmax", [with_ties(shape, np.float32)], axis=axis_of(data, shape), opset=opset)


@given(shape=shapes, dtype=rankable, largest=st.integers(0, 1), data=st.data())
def test_top_k_gives_equal_values_in_order(npu, shape, dtype, largest, data):
    axis = axis_of(data, shape)
    shape[axis] *= 5
    k = np.array([data.draw(st.integers(1, shape[axis]))])
    check_node(npu, "TopK", [with_ties(shape, dtype), k], constants=[1], outputs=2, axis=axis, largest=largest)


@pytest.mark.parametrize("k", [1, 4])
def test_top_k_of_a_vocabulary(npu, k):
    logits = normal(1, 70000)
    logits[0, [69999, 3, 66000]] = [9, 8, 8]
    check_node(npu, "TopK", [logits, np.array([k])], constants=[1], outputs=2)


@given(to_space=st.booleans(), block=st.integers(1, 3), dtype=st.sampled_from([np.float32, np.uint8]), data=st.data())
def test_moves_between_depth_and_space(npu, to_space, block, dtype, data):
    if to_space:
        mode = data.draw(st.sampled_from(["DCR", "CRD"]))
        check_node(npu, "DepthToSpace", [values([2, 2 * block**2, 2, 3], dtype)], blocksize=block, mode=mode)
    else:
        check_node(npu, "SpaceToDepth", [normal(2, 3, 2 * block, 3 * block)], blocksize=block)


def test_a_shape_from_run_time_is_held_against_the_declared_one(npu):
    graph = model("g (float[2, 3, 4] x, int64[2] shape) => (float[2, 12] y) { y = Reshape(x, shape) }")
    npu.assert_matches_cpu(graph, {"x": normal(2, 3, 4), "shape": np.array([0, -1])})
    with pytest.raises(Exception, match="contradicts a shape"):
        npu.session(graph).run(None, {"x": normal(2, 3, 4), "shape": np.array([-1, 4])})


def test_non_zero_and_compress_with_declared_sizes(npu):
    graph = model("""g (float[2, 3] x, bool[3] keep) => (int64[2, 3] at, float[2, 2] kept) {
        at = NonZero(x)  kept = Compress<axis=1>(x, keep) }""")
    feed = {"x": np.float32([[0, 0.5, 0], [-3, 0, 7]]), "keep": np.array([True, False, True])}
    npu.assert_matches_cpu(graph, feed)
    with pytest.raises(Exception, match="contradicts a shape"):
        npu.session(graph).run(None, feed | {"x": np.ones((2, 3), "f")})


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), is_centred=st.integers(0, 1), most=st.integers(1, 5))
def test_non_max_suppression(npu, seed, is_centred, most):
    scores = integers(2, 2, 8, low=0, high=8, seed=seed, dtype="f") / 8
    inputs = [
        integers(2, 8, 4, low=1, high=9, seed=seed, dtype="f") * 64,
        scores,
        [most],
        np.float32([0.31]),
        np.float32([0.1]),
    ]
    graph, feed = one_node("NonMaxSuppression", inputs, constants=[2, 3, 4], center_point_box=is_centred)
    npu.assert_matches_cpu(typed(graph, feed), feed)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_a_block_quantised_table(npu, bits, has_zero_points):
    table = integers(10, 48 * bits // 8, low=0, high=256, dtype=np.uint8)
    zero_points = integers(10, 3 if bits == 8 else 2, low=0, high=256, dtype=np.uint8) if has_zero_points else None
    inputs = [table, np.array([[9, -2], [0, 3]]), normal(10, 3, scale=0.1), zero_points]
    check_node(
        npu, "GatherBlockQuantized", inputs, constants=[0, 2, 3], domain="com.microsoft", bits=bits, block_size=16
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("shape", "axis", "count"), [((64, 16), 0, (3,)), ((6, 2), 1, ()), ((6, 16, 16), 1, (40,))], ids=str
)
def test_gathering_floats_from_the_end(npu, shape, axis, count, dtype):
    check_node(npu, "Gather", [normal(*shape), integers(*count, low=-shape[axis], high=0, dtype=dtype)], axis=axis)


@pytest.mark.parametrize(("index", "shape"), [([0], (40, 1, 3)), (0, (40, 1)), ([[0, 1], [2, 3]], (5, 4))])
def test_a_gather_of_everything_is_a_reshape(npu, index, shape):
    result = npu.assert_matches_cpu(*one_node("Gather", [normal(*shape), np.int64(index)], constants=[1], axis=1))
    assert "Gather" not in result.op_types
