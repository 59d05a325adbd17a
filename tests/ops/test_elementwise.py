import numpy as np
import pytest
from graphs import check_node, integers, model, normal, one_node
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

ANY_INPUT = "Abs Atan Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu Round Selu Sigmoid Sign Sin Softplus Softsign Swish Tanh ThresholdedRelu"  # noqa: E501
broadcastable = mutually_broadcastable_shapes(num_shapes=2, max_dims=6, max_side=3)


@pytest.mark.parametrize("shape", [(), (3, 50), (2, 1, 2, 3, 2, 2)])
@pytest.mark.parametrize("op_type", [*ANY_INPUT.split(), "Log", "Reciprocal", "Sqrt"])
def test_a_function_of_one_input(npu, op_type, shape):
    x = normal(*shape, scale=2)
    check_node(npu, op_type, [x if op_type in ANY_INPUT.split() else np.abs(x) + np.float32(0.125)], opset=24)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Celu", {"alpha": 2.0}),
        ("Elu", {"alpha": 0.5}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 0.4, "beta": 0.2}),
        ("LeakyRelu", {"alpha": 1.5}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Swish", {"alpha": 1.7}),
        ("ThresholdedRelu", {"alpha": -0.5}),
    ],
)
def test_attributes_of_activations(npu, op_type, attributes):
    check_node(npu, op_type, [normal(4, 16, scale=2)], opset=24, **attributes)


@pytest.mark.parametrize("op_type", ["Erf", "Mish", "Sigmoid", "Softplus", "Softsign", "Tanh", "Gelu", "Elu"])
def test_activations_of_large_values(npu, op_type):
    check_node(npu, op_type, [np.array([-30000, -100, -12, -1, 0, 1, 12, 100, 30000], "f")], opset=24)


@given(
    op_type=st.sampled_from(
        ["Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
    ),
    shapes=broadcastable,
    dtype=st.sampled_from([np.float32, np.float16, np.int32, np.int64]),
    constants=st.sampled_from([(), (0,), (1,)]),
)
def test_a_function_of_two_inputs(npu, op_type, shapes, dtype, constants):
    a, b = shapes.input_shapes
    check_node(npu, op_type, [integers(*a, dtype=dtype), integers(*b, low=2, seed=1, dtype=dtype)], constants=constants)


@pytest.mark.parametrize("op_type", ["Sum", "Mean", "Max", "Min"])
def test_any_number_of_inputs(npu, op_type):
    check_node(npu, op_type, [normal(2, 3), normal(2, 3, seed=1), normal(2, 3, seed=2)])
    check_node(npu, op_type, [normal(2, 3)])


@pytest.mark.parametrize("op_type", ["And", "Or", "Xor", "Equal"])
def test_logic(npu, op_type):
    check_node(npu, op_type, [np.array([[True], [False]]), np.array([True, False])])


def test_not_and_where(npu):
    flags = normal(2, 1, 3) > 0
    check_node(npu, "Not", [flags])
    check_node(npu, "Where", [flags, normal(4, 3), normal()])
    check_node(npu, "Where", [flags, integers(4, 3), integers(1)])


@pytest.mark.parametrize("op_type", ["Abs", "Neg", "Sign", "Relu"])
def test_integers_stay_exact(npu, op_type):
    check_node(npu, op_type, [np.array([-(2**30) - 1, -3, 0, 5, 2**30 + 1], np.int32)])


@pytest.mark.parametrize("exponent", [0, 0.5, 1, 2, 3, -1, 2.5])
@pytest.mark.parametrize("constants", [(), (1,)])
def test_pow(npu, exponent, constants):
    x = normal(3, 8) if exponent in (1, 2, 3) else np.abs(normal(3, 8)) + np.float32(0.25)
    x[0, 0] *= exponent < 0
    check_node(npu, "Pow", [x, np.float32(exponent)], constants=constants)


@pytest.mark.parametrize(("low", "high"), [(0, 6), (None, 0.5), (-1, None), (1, -1), (-np.inf, np.inf)])
@pytest.mark.parametrize("constants", [(), (1, 2)])
def test_clip(npu, low, high, constants):
    bounds = [None if bound is None else np.float32(bound) for bound in (low, high)]
    check_node(npu, "Clip", [normal(4, 8, scale=4), *bounds], constants=constants)


def test_clip_with_attributes(npu):
    check_node(npu, "Clip", [normal(4, 8)], opset=10, min=-0.5)


@pytest.mark.parametrize("slope", [(3, 1, 1), (1,), (5,), (2, 3, 4, 5)])
@pytest.mark.parametrize("constants", [(), (1,)])
def test_prelu(npu, slope, constants):
    check_node(npu, "PRelu", [normal(2, 3, 4, 5), normal(*slope, seed=1)], constants=constants)


@pytest.mark.parametrize("source", [np.float32, np.float16, np.int32, np.int64, np.bool_])
@pytest.mark.parametrize("target", [1, 10, 6, 7, 9])
def test_cast(npu, source, target):
    check_node(npu, "Cast", [np.array([-300, -2.75, -0.5, 0, 0.5, 1, 2.75, 256]).astype(source)], to=target)


@given(
    op_type=st.sampled_from(["Softmax", "LogSoftmax"]),
    shape=array_shapes(max_dims=6, max_side=4),
    opset=st.sampled_from([11, 13]),
    data=st.data(),
)
def test_softmax(npu, op_type, shape, opset, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    check_node(npu, op_type, [normal(*shape, scale=2)], opset=opset, axis=axis, atol=0.004)


def test_a_whole_number_leaves_the_npu_whole(npu):
    graph = model("g (float[4] x, int32[2] n) => (float[4] y, float[2] z) { y = Ceil(x)  z = Cast<to=1>(n) }")
    npu.assert_matches_cpu(graph, {"x": [0.5, -1.5, 1000.25, 0], "n": [2**23 + 1, 3]}, rtol=0, atol=0)


def test_an_int64_input_beyond_32_bits_is_an_error_and_such_a_constant_stays_on_the_cpu(npu):
    session = npu.session(model("g (int64[2] x) => (int64[2] y) { y = Neg(x) }"), fallback=False)
    with pytest.raises(Exception, match=r"'x' holds 2147483648 at element 1.*32-bit"):
        session.run(None, {"x": np.array([1, 2**31])})
    npu.assert_matches_cpu(model("g (int64[2] x) => (int64[2] y) { y = Add(x, c) }", c=[1, 2**40]), on_cpu=["y"])


@pytest.mark.parametrize(
    ("op_type", "inputs"),
    [
        ("Exp", [[-60000, -1000, -100, -20, 0, 10]]),
        ("Atan", [[-60000, 40000, 1]]),
        ("Div", [[20000, 60000, -30000, 3], [17000, 30000, 60000, 2]]),
        ("Pow", [[0.001, 2, 0, -2], [20, -100, 0, 3]]),
        ("LogSoftmax", [[[1000, 1001, 990], [-100, -101, -150]]]),
        ("LogSoftmax", [[[3], [-2]]]),
    ],
)
def test_values_that_the_backends_own_op_gets_wrong(npu, op_type, inputs):
    check_node(npu, op_type, [np.array(values, "f") for values in inputs])


def test_round_leaves_whole_numbers_alone(npu):
    check_node(npu, "Round", [np.array([0.5, 1.5, -2.5, 1023.5, 1024, 1501, -2047], "f")], rtol=0, atol=0)


def test_a_cast_to_integer_and_back_truncates(npu):
    graph = model("g (float[3] x) => (float[3] y) { n = Cast<to=6>(x)  y = Cast<to=1>(n) }")
    npu.assert_matches_cpu(graph, {"x": [-2.75, 0.5, 2.75]}, rtol=0, atol=0)


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div", "Less"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_small_integers_are_exact_and_wrap_around(npu, op_type, dtype):
    limits = np.iinfo(dtype)
    a = np.array([limits.min, limits.min + 1, 0, 1, 77, limits.max - 1, limits.max], dtype)
    check_node(npu, op_type, [a, np.array([3, 100, 1, 2, 127, 5, 101], dtype)])


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_wide_unsigned_integers_run_up_to_31_bits(npu, dtype):
    graph, feed = one_node("Add", [np.array([0, 2**30], dtype), np.array([5, 2**30 - 1], dtype)])
    npu.assert_matches_cpu(graph, feed)
    with pytest.raises(Exception, match="holds 2147483648"):
        npu.session(graph, fallback=False).run(None, feed | {"in0": np.array([0, 2**31], dtype)})
