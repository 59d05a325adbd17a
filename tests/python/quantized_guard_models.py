"""The models of the guards in src/program/quantized_guards.cc."""

import numpy as np
from graphs import integers, model
from guard_cases import Case, case


@case
def small_quantize_rounding():
    graph = """g (float[16,7] x) => (float[] y) {
        n = Neg(x)  q = QuantizeLinear(n, scale, middle)  y = DequantizeLinear(q, scale, middle) }"""
    graph = model(graph, scale=np.float32(1), middle=np.uint8(128))
    return Case(graph, {"x": np.full((16, 7), 3.25)}, options={"offload_graph_io_quantization": 0})


@case
def extreme_after_transpose():
    graph = """g (uint8[3,32,5] x) => (uint8[] y) {
        real = DequantizeLinear(x, scale)  t = Transpose<perm=[2,0,1]>(real)  q = QuantizeLinear(t, scale)
        d = DequantizeLinear(q, scale)  m = ReduceMax(d, axes)  y = QuantizeLinear(m, scale) }"""
    return Case(model(graph, 21, scale=np.float32(0.1), axes=[0, 1]), {"x": integers(3, 32, 5, low=0, high=255)})
