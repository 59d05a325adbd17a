import numpy as np
import pytest
from graphs import check_node, integers, model, normal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

tensors = st.builds(
    lambda shape, dtype: integers(*shape, low=-2, high=3, dtype=dtype),
    array_shapes(max_dims=6, max_side=3),
    st.sampled_from([np.float32, np.float16, np.int32, np.int64, np.bool_]),
)


def axes_of(x):
    return st.integers(-x.ndim, x.ndim - 1)


@given(x=tensors, data=st.data())
def test_transpose(npu, x, data):
    check_node(npu, "Transpose", [x], perm=data.draw(st.permutations(range(x.ndim))))


@given(x=tensors, data=st.data())
def test_concat(npu, x, data):
    axis = data.draw(axes_of(x))
    check_node(npu, "Concat", [x, np.take(x, [], axis), np.take(x, [0, -1], axis)], axis=axis)


@given(x=tensors, data=st.data())
def test_gather(npu, x, data):
    axis = data.draw(axes_of(x))
    indices = integers(
        *data.draw(array_shapes(min_dims=0, max_dims=2, max_side=3)), low=-x.shape[axis], high=x.shape[axis]
    )
    check_node(npu, "Gather", [x, indices], constants=data.draw(st.sampled_from([(), (0,), (1,)])), axis=axis)


@given(x=tensors, step=st.sampled_from([1, 2, -1, -2]), data=st.data())
def test_slice(npu, x, step, data):
    axis = data.draw(axes_of(x))
    start = data.draw(st.integers(-x.shape[axis], x.shape[axis] - 1))
    end = 2**62 * np.sign(step)
    check_node(npu, "Slice", [x, [start], [end], [axis], [step]], constants=[1, 2, 3, 4])


def test_reshaping(npu):
    x = normal(2, 1, 6)
    check_node(npu, "Reshape", [x, [0, 3, -1]], constants=[1])
    check_node(npu, "Flatten", [x], axis=2)
    check_node(npu, "Squeeze", [x], opset=11, axes=[1])
    check_node(npu, "Unsqueeze", [integers(3), [0, 2]], constants=[1])
    check_node(npu, "Identity", [integers(3)])
    check_node(npu, "Dropout", [x])


def test_axes_that_arrive_at_run_time_are_refused(npu):
    graph = "g (float[6] x, int64[1] s) => (float[1,6] y) { y = Unsqueeze(x, s) }"
    assert "gets its axes from 's' at run time" in npu.refusal(model(graph))


def test_an_index_out_of_range_is_an_error(npu):
    session = npu.session(
        model("g (int64[2] i) => (float[2,4] y) { y = Gather(t, i) }", t=normal(5, 4)), fallback=False
    )
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"i": np.array([1, 5])})


def test_inputs_and_outputs_are_bound_by_name(npu):
    npu.assert_matches_cpu(
        model("""g (float[3] unused, float[3] _t1, float[3] a)
            => (float[3] z, float[3] inner, float[3] same, float[3] a) {
            inner = Sub(a, _t1)  z = Tanh(inner)  same = Sub(a, _t1) }""")
    )


@given(x=tensors, data=st.data())
def test_split(npu, x, data):
    axis = data.draw(axes_of(x))
    x = np.concatenate([x, np.flip(x), x], axis)
    sizes = [1, x.shape[axis] - 2, 1]
    inputs, form = data.draw(
        st.sampled_from(
            [([sizes], {}), ([], {"num_outputs": 3}), ([], {"opset": 11, "split": sizes}), ([], {"opset": 13})]
        )
    )
    check_node(npu, "Split", [x, *inputs], constants=[1], outputs=3, axis=axis, **form)


def test_an_uneven_split_shortens_the_last_piece(npu):
    check_node(npu, "Split", [normal(7)], outputs=3, num_outputs=3)


@given(x=tensors, data=st.data())
def test_tile_and_expand(npu, x, data):
    repeats = [data.draw(st.integers(1, 3)) for _ in x.shape]
    check_node(npu, "Tile", [x, repeats], constants=[1])
    shape = [count if extent == 1 else 1 for count, extent in zip(repeats, x.shape, strict=True)]
    check_node(npu, "Expand", [x, data.draw(st.sampled_from([shape, [2, *shape], shape[-1:]]))], constants=[1])
