"""Norms as single nodes."""

import numpy as np
import pytest
from graphs import check_node, integers, model, normal, one_node, with_shapes
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from qdq import U8, U16, output_step, quantized

MICROSOFT = {"domain": "com.microsoft"}
# With no scale the sum of squares fits FP16; with the others it overflows or vanishes.
spreads = st.sampled_from([1, 3000, 0.002])
floats = st.sampled_from([np.float32, np.float16])


@given(
    op_type=st.sampled_from(["LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"]),
    shape=array_shapes(max_dims=5, min_side=3, max_side=4),
    spread=spreads,
    dtype=floats,
    constants=st.sampled_from([(), (1, 2)]),
    data=st.data(),
)
def test_a_norm_over_the_last_axes(npu, op_type, shape, spread, dtype, constants, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    inputs = [normal(*shape, scale=spread, dtype=dtype), normal(*shape[axis:], seed=1, dtype=dtype)]
    if op_type == "LayerNormalization" and data.draw(st.booleans()):
        inputs.append(normal(*shape[axis:], seed=2, dtype=dtype))
    check_node(npu, op_type, inputs, constants=constants, axis=axis, epsilon=1e-6, opset=23)


@pytest.mark.parametrize("op_type", ["LayerNormalization", "RMSNormalization"])
@pytest.mark.parametrize("scale", [(1,), (3, 1), (2, 3, 8)])
def test_a_scale_that_broadcasts(npu, op_type, scale):
    check_node(npu, op_type, [normal(2, 3, 8), normal(*scale, seed=1)], constants=[1], opset=23)


@pytest.mark.parametrize("op_type", ["LayerNormalization", "RMSNormalization"])
def test_a_row_of_zeros_and_one_with_an_outlier(npu, op_type):
    x = normal(3, 384)
    x[0], x[1, 7] = 0, 60000
    check_node(npu, op_type, [x, normal(384, seed=1)], constants=[1], epsilon=1e-12, opset=23)


@pytest.mark.parametrize("spread", [1, 1000])
def test_the_mean_and_inverse_deviation(npu, spread):
    check_node(npu, "LayerNormalization", [normal(2, 3, 16, scale=spread), normal(16)], outputs=3, atol=0)


@given(shape=array_shapes(max_dims=5, min_side=2, max_side=4), p=st.integers(1, 2), spread=spreads, data=st.data())
def test_lp_normalization(npu, shape, p, spread, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    check_node(npu, "LpNormalization", [normal(*shape, scale=spread)], axis=axis, p=p)


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization_leaves_zeros(npu, p):
    check_node(npu, "LpNormalization", [np.array([[0, 0], [3, -4]], "f")], p=p)


@pytest.mark.parametrize("axes", [{}, {"axes": [1]}, {"axes": [2, 3]}])
def test_mean_variance_normalization(npu, axes):
    graph, feed = one_node("MeanVarianceNormalization", [normal(2, 5, 3, 4, scale=300)], **axes)
    npu.assert_matches_cpu(with_shapes(graph, (2, 5, 3, 4)), feed)


@given(
    size=array_shapes(max_dims=3, min_side=3, max_side=5),
    batch=st.integers(1, 2),
    groups=st.sampled_from([None, 1, 2, 6]),
    spread=spreads,
    constants=st.sampled_from([(), (1, 2)]),
)
def test_instance_and_group_normalization(npu, size, batch, groups, spread, constants):
    inputs = [normal(batch, 6, *size, scale=spread), normal(6, seed=1), normal(6, seed=2)]
    if groups is None:
        check_node(npu, "InstanceNormalization", inputs, constants=constants, epsilon=1e-6)
    else:
        graph, feed = one_node(
            "GroupNormalization", inputs, constants=constants, epsilon=1e-6, num_groups=groups, opset=21
        )
        npu.assert_matches_cpu(with_shapes(graph, inputs[0].shape), feed)


@pytest.mark.parametrize("chip", ["SM8450", "SM8650", "SM8850"])
@pytest.mark.parametrize(
    ("op_type", "groups"), [("InstanceNormalization", {}), ("GroupNormalization", {"num_groups": 2})]
)
def test_a_norm_of_an_image_far_from_zero_on_each_generation(npu, chip, op_type, groups):
    inputs = [np.round(normal(1, 4, 24, 24, scale=20)) + 1000, normal(4, seed=1), normal(4, seed=2)]
    graph, feed = one_node(op_type, inputs, constants=(1, 2), opset=21, **groups)
    npu.assert_matches_cpu(with_shapes(graph, (1, 4, 24, 24)), feed, options={"soc_model": chip})


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 5), (2, 3, 4, 5), (2, 3, 2, 2, 3)])
@pytest.mark.parametrize("constants", [(), (1, 2, 3, 4)])
def test_batch_normalization(npu, shape, constants):
    statistics = [normal(3, seed=1), normal(3, seed=2), normal(3, seed=3), np.abs(normal(3)) + np.float32(0.5)]
    check_node(npu, "BatchNormalization", [normal(*shape), *statistics], constants=constants, epsilon=0.1)


def test_batch_statistics_beyond_fp16(npu):
    mean, variance = np.array([1000, 0], "f"), np.array([1, 1e7], "f")
    x = np.round(normal(8, 2) * np.sqrt(variance) + mean)
    check_node(npu, "BatchNormalization", [x, normal(2), normal(2, seed=1), mean, variance], constants=(1, 2, 3, 4))


def test_batch_normalization_in_training(npu):
    inputs = [normal(2, 3, 4, 5), normal(3, seed=1), normal(3, seed=2), normal(3, seed=3), np.abs(normal(3))]
    check_node(npu, "BatchNormalization", inputs, outputs=3, training_mode=1, momentum=0.7)


@given(
    size=st.sampled_from([1, 3, 5]),
    channels=st.sampled_from([2, 7, 40]),
    alpha=st.sampled_from([1e-4, 0.5]),
    beta=st.sampled_from([0.5, 0.75]),
    spread=st.sampled_from([1, 400]),
)
def test_lrn(npu, size, channels, alpha, beta, spread):
    check_node(npu, "LRN", [normal(2, channels, 3, 4, scale=spread)], size=size, alpha=alpha, beta=beta, bias=2.0)


@given(
    has_mean=st.booleans(),
    has_bias=st.booleans(),
    skip=st.sampled_from([(2, 3, 16), (1, 3, 16), (3, 16)]),
    spread=spreads,
    constants=st.sampled_from([(), (2, 3, 4)]),
)
def test_skip_layer_normalization(npu, has_mean, has_bias, skip, spread, constants):
    inputs = [normal(2, 3, 16, scale=spread), normal(*skip, scale=spread, seed=1), normal(16)]
    inputs += [normal(16, seed=2)] * has_mean + [normal(16, scale=spread, seed=3)] * has_bias
    op_type = "SkipLayerNormalization" if has_mean else "SkipSimplifiedLayerNormalization"
    check_node(npu, op_type, inputs, constants=constants, epsilon=1e-6, **MICROSOFT)


def test_skip_layer_normalization_hands_on_its_sum(npu):
    graph = """g (float[2,3,8] x, float[2,3,8] skip) => (float[2,3,8] y, float[2,3,8] sum) {
        y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.001>(x, skip, scale) }"""
    npu.assert_matches_cpu(model(graph, scale=normal(8)))


@pytest.mark.parametrize(("has_segments", "has_mask", "has_positions"), [(1, 1, 0), (0, 0, 0), (1, 0, 1)])
def test_embed_layer_normalization(npu, has_segments, has_mask, has_positions):
    def ids(count):
        return integers(2, 5, low=0, high=count, dtype=np.int32)

    mask = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32)
    inputs = [ids(30), ids(2) if has_segments else None, normal(30, 16), normal(9, 16)]
    inputs += [normal(2, 16) if has_segments else None, normal(16), normal(16, seed=1), mask if has_mask else None]
    inputs += [ids(9)] * has_positions
    check_node(npu, "EmbedLayerNormalization", inputs, constants=range(2, 7), outputs=3, epsilon=1e-6, **MICROSOFT)


@pytest.mark.parametrize(("activation", "skip"), [(0, None), (1, (2, 3, 4, 6)), (1, (2, 6))])
def test_the_group_norm_of_stable_diffusion(npu, activation, skip):
    """The CPU has no kernel for it."""
    x, scale, shift, bias = normal(2, 3, 4, 6), normal(6), normal(6, seed=1), normal(6, seed=2)
    constants = {"scale": scale, "shift": shift} | ({"skip": normal(*skip, seed=3), "bias": bias} if skip else {})
    graph = f"""g (float[2,3,4,6] x) => (float[2,3,4,6] y) {{
        y = com.microsoft.{"SkipGroupNorm" if skip else "GroupNorm"}<groups=2, activation={activation}>(
            x, {", ".join(constants)}) }}"""
    [y] = npu.session(model(graph, **constants), fallback=False).run(None, {"x": x})

    total = x + constants["skip"].reshape(skip if len(skip) == 4 else (2, 1, 1, 6)) + bias if skip else x
    groups = total.reshape(2, 12, 2, 3)
    groups = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    expected = groups.reshape(x.shape) * scale + shift
    np.testing.assert_allclose(y, expected / (1 + np.exp(-expected)) if activation else expected, atol=0.01, rtol=0.01)


BEFORE_A_NORM = {
    "directly": "y = LayerNormalization(s, gain)",
    "with a residual": "n = LayerNormalization(s, gain)  y = Add(s, n)",
    "through a product": "p = MatMul(s, w)  a = Gelu(p)  b = Add(a, gain)  y = LayerNormalization(b, gain)",
}


@pytest.mark.parametrize("rest", BEFORE_A_NORM.values(), ids=BEFORE_A_NORM)
@pytest.mark.parametrize("op", ["Add", "Mul"])
@pytest.mark.parametrize(
    ("shape", "shared"),
    [([2, 64, 96], [1, 64, 96]), ([7, 16, 96], [16, 96]), ([4, 24, 96], [24, 1]), ([2, 3, 32, 96], [2, 1, 32, 96])],
)
def test_every_line_gets_the_positions_before_a_norm(npu, shape, shared, op, rest):
    graph = f"g (float{shape} x, float{shared} positions) => (float[] y) {{ s = {op}(x, positions)  {rest} }}"
    weights = {"w": normal(96, 96, scale=0.1)} if "MatMul" in rest else {}
    feed = {"x": normal(*shape), "positions": 2 + normal(*shared, scale=0.5, seed=1)}
    npu.assert_matches_cpu(model(graph, 20, gain=normal(96, seed=2), **weights), feed, atol=0.02)


@pytest.mark.parametrize("activations", [U8, U16])
def test_every_line_gets_the_positions_before_a_quantised_norm(npu, activations):
    graph = "g (float[3,32,96] x) => (float[] y) { s = Add(x, positions)  y = LayerNormalization(s, gain, shift) }"
    constants = {"positions": normal(1, 32, 96, seed=1), "gain": 1 + normal(96, scale=0.1), "shift": normal(96, seed=2)}
    feed = {"x": normal(3, 32, 96)}
    graph = quantized(model(graph, **constants), feed, activations)
    npu.assert_matches_cpu(graph, feed, atol=max(0.01, 2.01 * output_step(graph)))
