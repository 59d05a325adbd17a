"""Quantised ops whose encodings are not those that calibration usually gives, on chips with and without floats."""

import numpy as np
import pytest
from graphs import model, normal
from qdq import U16, around, float_ops, on_stored, output_step, quantized

u8, u16 = np.uint8, np.uint16
# v73, and a v68 without floats.
CHIPS = ["SC8380XP", "SM7325"]


def check_in_integers(npu, graph, feed, chip, steps=1):
    """All but the conversions at the model's edge run on the NPU, and in integers."""
    edges = [node.name or node.output[0] for node in graph.graph.node if node.output[0] == "y"]
    edges += [node.name for node in graph.graph.node if (node.op_type, node.input[0]) == ("QuantizeLinear", "x")]
    atol = 1.01 * steps * output_step(graph)
    result = npu.assert_matches_cpu(graph, feed, on_cpu=edges, atol=atol, rtol=0, options={"soc_model": chip})
    assert float_ops(result.report) == []
    return result


PICKING = {
    "nearest": 'r = Resize<mode="nearest">(x, , twice)',
    "reflect": 'r = Pad<mode="reflect">(x, pads)',
    "edge": 'r = Pad<mode="edge">(x, pads)',
    "border": "r = Pad(x, pads, fill)",
    "pool": "r = MaxPool<kernel_shape=[3,2], pads=[1,0,0,1], dilations=[1,2]>(x)",
    "average": "r = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
    "hard_sigmoid": "r = HardSigmoid(x)",
    "softmax": "r = Softmax(x)",
}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("dtype", "levels", "steps"), [(u8, 256, 1), (u16, 65536, 40)])
@pytest.mark.parametrize("name", PICKING)
def test_a_result_has_its_own_encoding(npu, name, dtype, levels, steps, chip):
    x = around(levels // 2, levels // 3, 1, 8, 5, 6, dtype=dtype), 6 / levels, levels * 3 // 7
    constants = {"twice": np.float32([1, 1, 2, 2]), "pads": [0, 0, 1, 2, 0, 0, 2, 1], "fill": np.float32(-0.7)}
    result = 7.3 / levels, dtype(levels // 3)
    # An op that only moves data does not go to the NPU alone.
    body = PICKING[name].replace("r =", "m =") + "  p = QuantizeLinear(m, y_scale, y_zero)"
    body += "  d = DequantizeLinear(p, y_scale, y_zero)  r = Neg(d)"
    check_in_integers(npu, *on_stored(body, result, x=x, **constants), chip, steps)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("factor", [2.0**-30, 3, 100, 256, 1e4])
@pytest.mark.parametrize("name", ["w", "b"], ids=["constant", "live"])
def test_a_product_of_bytes_at_any_factor(npu, name, factor, chip):
    operands = {"x": (around(121, 2, 16, 8), 0.5, 121), name: (around(128, 2, 8, 8), 0.25, 128)}
    graph, feed = on_stored(f"r = MatMul(x, {name})", (0.125 / factor, u8(140)), **operands)
    if name == "b" and factor < 1:
        assert "only 9.31e-10 of the result's" in npu.refusal(graph, soc_model="SM7325")
    elif factor < 1 and chip == "SC8380XP":
        npu.assert_matches_cpu(graph, feed, atol=output_step(graph), options={"soc_model": chip})
    else:
        check_in_integers(npu, graph, feed, chip)


@pytest.mark.parametrize("chip", CHIPS)
# v68 scales its sums by a factor of 11 bits, which costs a value of a third of the range up to 11 steps.
@pytest.mark.parametrize(("dtype", "levels", "steps"), [(u8, 256, 1), (u16, 65536, 11)])
@pytest.mark.parametrize("scale", [0, 1e-12, 1], ids=["zero", "tiny", "one"])
def test_a_dead_channel_keeps_its_bias(npu, scale, dtype, levels, steps, chip):
    weights = around(0, 127, 4, 8, 3, 3, dtype=np.int8)
    weights[1] *= scale != 1
    operands = {"x": (around(levels // 2, levels // 3, 1, 8, 5, 5, dtype=dtype), 6 / levels, levels // 2)}
    operands |= {"w": (weights, [0.001, scale, 0.002, 0.0005], 0), "w0": (np.int32([1000, 12000, -3000, 0]), 1e-4, 0)}
    check_in_integers(npu, *on_stored("r = Conv(x, w, w0)", (12 / levels, dtype(levels // 3)), **operands), chip, steps)


@pytest.mark.parametrize("body", ["r = Conv(x, w)", "r = ConvTranspose(x, w)", "r = MatMul(x, w)", "r = Mul(x, w)"])
@pytest.mark.parametrize("name", ["w", "b"], ids=["constant", "live"])
def test_16_bit_operands_that_use_few_of_their_steps(npu, body, name):
    x = around(120, 60, 8, 8, 3, 3, dtype=u16), 0.05, 120
    other = around(129, 126, 8, 8, 3, 3, dtype=u16, seed=1), 0.002, 129
    graph, feed = on_stored(body.replace("w)", f"{name})"), (0.001, u16(32768)), x=x, **{name: other})
    npu.assert_matches_cpu(graph, feed, atol=0.03)


NETWORK = model(
    """g (float[1,8,6,6] x) => (float[1,8,12,12] y) {
        a = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(a)  c = Conv<group=8, pads=[1,1,1,1]>(r, d)
        e = Conv<group=8>(c, gains)  u = ConvTranspose<strides=[2,2]>(e, up)  m = MatMul(u, dense)
        p = Softmax(m)  y = MatMul(p, u) }""",
    opset=21,
    w=normal(8, 8, 3, 3, scale=0.15) + np.float32(0.05),
    b=normal(8),
    d=normal(8, 1, 3, 3, scale=0.3) - np.float32(0.1),
    gains=normal(8, 1, 1, 1, scale=0.3),
    up=normal(8, 8, 2, 2, scale=0.3),
    dense=np.abs(normal(12, 12, scale=0.3)),
)


@pytest.mark.parametrize("chip", ["SM7325", "SM7475", "SM7550"])
@pytest.mark.parametrize("settings", [{}, {"weights": U16}], ids=["w8", "w16"])
def test_every_product_of_a_16_bit_model_runs_on_a_chip_without_floats(npu, chip, settings):
    feed = {"x": normal(1, 8, 6, 6)}
    check_in_integers(npu, quantized(NETWORK, feed, U16, **settings), feed, chip, steps=200)


def test_numbers_too_small_for_floats_are_not_computed_in_them(npu):
    graph, _ = on_stored("r = Softsign(x)", (1e-9, u8(128)), x=(around(128, 100, 4, 8), 1e-9, 128))
    assert "too little for FP16" in npu.refusal(graph)


def test_an_average_of_a_coarse_input_is_not_rounded_before_its_edges_are_corrected(npu):
    x = around(32000, 100, 2, 4, 40, dtype=np.uint16), 0.03, 32000
    graph, feed = on_stored("r = AveragePool<kernel_shape=[10], pads=[4,5]>(x)", (1e-4, np.uint16(32000)), x=x)
    npu.assert_matches_cpu(graph, feed, atol=4e-4, rtol=0.002)


def test_a_shield_changes_no_16_bit_number(npu):
    x = around(32000, 100, 2, 4, 40, dtype=np.uint16), 0.03, 32000
    graph, feed = on_stored("r = MaxPool<kernel_shape=[7], pads=[3,3]>(x)", (0.03, np.uint16(32000)), x=x)
    [partition] = npu.assert_matches_cpu(graph, feed, atol=0.01, rtol=0).report["partitions"]
    assert "absorbed_border" in partition["guards"]


def test_a_tiled_number_keeps_its_length_through_a_quantised_sum(npu):
    body = """t = Tile(x, times)  p = QuantizeLinear(t, x_scale, x_zero)  d = DequantizeLinear(p, x_scale, x_zero)
        s = Add(d, wa)  u = QuantizeLinear(s, x_scale, x_zero)  e = DequantizeLinear(u, x_scale, x_zero)
        r = Mul(e, wb)"""
    operands = {"x": (np.uint8([[150]]), 0.02, 121), "wa": (np.uint8([[30]]), 0.01, 0)}
    factors = around(128, 100, 1, 40), 0.01, 128
    graph, feed = on_stored(body, (0.01, np.uint8(128)), times=[1, 40], wb=factors, **operands)
    npu.assert_matches_cpu(graph, feed, atol=0.021)


def test_a_factor_is_not_folded_past_the_clipping_of_a_product(npu):
    body = """c = Conv(x, w)  p = QuantizeLinear(c, step, zero)  d = DequantizeLinear(p, step, zero)  r = Div(d, w4)"""
    x, w = (around(128, 100, 1, 8, 6, 6), 0.02, 128), (around(128, 100, 4, 8, 1, 1), 0.01, 128)
    constants = {"w4": (np.uint8(200), 0.02, 0), "step": np.float32(0.01), "zero": np.uint8(128)}
    graph, feed = on_stored(body, (0.01, np.uint8(128)), x=x, w=w, **constants)
    npu.assert_matches_cpu(graph, feed, atol=0.011)
