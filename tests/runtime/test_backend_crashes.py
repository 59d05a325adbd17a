"""Models whose plain translation crashes Qualcomm's library."""

import numpy as np
import pytest
from graphs import check_node, integers, model, normal


def test_a_product_with_a_scale_for_each_column(npu):
    graph = """g (uint8[2,3,8] x) => (float[] y) {
        a = DequantizeLinear(x, scale, middle)  w = DequantizeLinear<axis=1>(stored, scales)  p = MatMul(a, w)
        q = QuantizeLinear(p, scale, middle)  y = DequantizeLinear(q, scale, middle) }"""
    weights = {"stored": integers(8, 4, dtype=np.int8), "scales": np.float32([1, 2, 3, 4]) / 1000}
    feed = {"x": integers(2, 3, 8, low=100, high=150)}
    npu.assert_matches_cpu(model(graph, scale=np.float32(0.02), middle=np.uint8(128), **weights), feed, atol=0.021)


def test_an_empty_operand(npu):
    check_node(npu, "Concat", [normal(2, 0), normal(2, 3)], axis=1)


@pytest.mark.parametrize("mode", ["reflect", "edge"])
def test_quantised_padding_on_five_axes(npu, mode):
    graph = f"""g (uint8[1,2,3,4,5] x) => (uint8[] y) {{
        a = DequantizeLinear(x, scale)  p = Pad<mode="{mode}">(a, pads)  y = QuantizeLinear(p, scale) }}"""
    feed = {"x": integers(1, 2, 3, 4, 5, low=0, high=255)}
    npu.assert_matches_cpu(model(graph, scale=np.float32(0.02), pads=[0, 0, 1, 1, 1] * 2), feed)


@pytest.mark.parametrize(("op_type", "gates"), [("LSTM", 4), ("GRU", 3)])
@pytest.mark.parametrize("monolithic", ["0", "1"])
def test_a_recurrent_layer_of_several_steps(npu, op_type, gates, monolithic):
    graph = f"g (float[3,1,4] x) => (float[] y) {{ y = {op_type}<hidden_size=2>(x, w, r) }}"
    layer = model(graph, w=normal(1, 2 * gates, 4, scale=0.5), r=normal(1, 2 * gates, 2, scale=0.5))
    npu.assert_matches_cpu(layer, atol=0.005, options={"enable_htp_monolithic_lstm": monolithic})
