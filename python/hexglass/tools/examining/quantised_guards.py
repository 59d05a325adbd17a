"""The models of the guards in src/program/quantized_guards.cc."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from hexglass.model.signature import Array
from hexglass.tools.examining.cases import Case, case
from hexglass.tools.examining.graphs import around, integers, model, normal, on_stored

u8, u16 = np.uint8, np.uint16
Encoding = tuple[float, Any]
Operand = tuple[Array, Any, int]


def stored_case(body: str, result: Encoding, *, steps: float = 1, **operands: Any) -> Case:
    """Right within `steps` of the result."""
    return Case(*on_stored(body, result, **operands), atol=1.01 * steps * result[0], rtol=0.002)


def clipped_case(first: str, second: str, middle: Encoding, result: Encoding, *, steps: float, **operands: Any) -> Case:
    """`first` makes `s`, which passes through the encoding `middle` to become `d`, of which `second` makes `r`."""
    body = f"{first}  p = QuantizeLinear(s, step, zero)  d = DequantizeLinear(p, step, zero)  {second}"
    return stored_case(body, result, steps=steps, step=np.float32(middle[0]), zero=middle[1], **operands)


def bytes_around(spread: int, *shape: int, scale: float = 0.02, seed: int = 0) -> Operand:
    return around(121, spread, *shape, seed=seed), scale, 121


def words_around(spread: int, *shape: int, scale: float = 1e-4, seed: int = 0) -> Operand:
    return around(32000, spread, *shape, dtype=u16, seed=seed), scale, 32000


def symmetric(*shape: int, scale: Any = 0.002, spread: int = 127) -> Operand:
    return around(0, spread, *shape, dtype=np.int8), scale, 0


@case
def small_quantize_rounding() -> Case:
    graph = """g (float[16,7] x) => (float[] y) {
        n = Neg(x)  q = QuantizeLinear(n, scale, middle)  y = DequantizeLinear(q, scale, middle) }"""
    rounding = model(graph, scale=np.float32(1), middle=np.uint8(128))
    return Case(rounding, {"x": np.full((16, 7), 3.25)}, options={"offload_graph_io_quantization": 0})


@case
def extreme_after_transpose() -> Case:
    graph = """g (uint8[3,32,5] x) => (uint8[] y) {
        real = DequantizeLinear(x, scale)  t = Transpose<perm=[2,0,1]>(real)  q = QuantizeLinear(t, scale)
        d = DequantizeLinear(q, scale)  m = ReduceMax(d, axes)  y = QuantizeLinear(m, scale) }"""
    return Case(model(graph, 21, scale=np.float32(0.1), axes=[0, 1]), {"x": integers(3, 32, 5, low=0, high=255)})


@case
def bilinear_fine_result() -> Case:
    body = 'r = Resize<mode="linear">(x, , twice)'
    return stored_case(
        body, (0.02 / 70, u8(108)), x=bytes_around(2, 1, 32, 4, 8), twice=np.array([1, 1, 2, 2], np.float32)
    )


@case
def channel_zero_points() -> Case:
    weights = around(128, 60, 4, 8, 1, 1), [0.002] * 4, [100, 110, 140, 150]
    return stored_case("r = Conv(x, w)", (0.01, u8(128)), x=bytes_around(100, 1, 8, 4, 4), w=weights)


@case
def clipped_weights() -> Case:
    weights = around(127, 127, 32, 8), 0.002, 60
    return stored_case("r = MatMul(x, w)", (2e-4, u16(32000)), steps=8, x=words_around(9000, 16, 32), w=weights)


@case
def coarse_kernel() -> Case:
    return stored_case("r = Gelu(x)", (1e-4, u16(2000)), steps=40, x=words_around(12, 8, 32, scale=0.25))


@case
def coarse_result() -> Case:
    return stored_case("r = ReduceMean(x, last)", (0.5, u16(32000)), x=words_around(30000, 1, 4, 8, 32), last=[3])


@case
def conv_9_by_9_border() -> Case:
    body = "r = Conv<pads=[4,4,4,4]>(x, w)"
    return stored_case(body, (0.03, u8(128)), x=bytes_around(50, 1, 3, 16, 16), w=symmetric(8, 3, 9, 9, scale=0.001))


@case
def copied_encoding() -> Case:
    body = 'r = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , twice)'
    return stored_case(body, (0.03, u8(100)), x=bytes_around(100, 1, 8, 4, 4), twice=np.array([1, 1, 2, 2], np.float32))


@case
def depthwise_one_tap() -> Case:
    operands: dict[str, Any] = {"x": words_around(30000, 1, 8, 5, 8), "w": symmetric(8, 1, 1, 1)}
    return stored_case("r = Conv<group=8>(x, w)", (3e-5, u16(30000)), steps=4, **operands)


@case
def fine_result_16_bit() -> Case:
    return stored_case("r = Neg(x)", (1e-2 / 17000, u16(32512)), steps=20, x=words_around(200, 8, 32, scale=1e-2))


@case
def fine_result_8_bit() -> Case:
    return stored_case("r = Neg(x)", (0.02 / 300, u8(108)), x=bytes_around(2, 8, 32))


@case
def hard_sigmoid_encoding() -> Case:
    return stored_case("r = HardSigmoid(x)", (1e-5, u16(0)), steps=4, x=words_around(20000, 8, 32))


@case
def long_16_bit_kernel() -> Case:
    x, weights = (around(12000, 9000, 1, 32, 40, dtype=u16), 7e-5, 3042), words_around(30000, 4, 32, 9, scale=1e-6)
    return stored_case("r = Conv(x, w)", (1e-4, u16(32768)), steps=20, x=x, w=weights)


@case
def odd_row_gather() -> Case:
    columns = integers(300, low=0, high=115)
    return stored_case("r = Gather<axis=1>(x, i)", (0.02, u8(121)), x=bytes_around(100, 12, 115), i=columns)


@case
def prelu_wraps() -> Case:
    x = around(32767, 32767, 16, 32, dtype=u16), 1.7e-5, 25396
    return stored_case("r = LeakyRelu<alpha=0.5>(x)", (1.83e-5, u16(33047)), steps=4, x=x)


@case
def product_large_factor() -> Case:
    return stored_case("r = Conv(x, w)", (1e-7, u8(0)), x=bytes_around(100, 1, 8, 6, 6), w=symmetric(8, 8, 3, 3))


@case
def product_tiny_factor() -> Case:
    weights = symmetric(4, 8, 1, 1, scale=[0.002, 1e-9, 0.001, 0.002])
    return stored_case("r = Conv(x, w)", (1e-4, u16(32000)), steps=4, x=words_around(20000, 1, 8, 4, 4), w=weights)


@case
def product_zero_point() -> Case:
    operands: dict[str, Any] = {"x": words_around(300, 16, 32), "w": symmetric(32, 8, scale=(1 + 2**-11) / 1024)}
    return stored_case("r = MatMul(x, w)", (1e-4, u16(57000)), steps=4, **operands)


@case
def quantized_clamp() -> Case:
    operands: dict[str, Any] = {"x": words_around(30000, 1, 8, 6, 6, scale=4e-4), "w": symmetric(8, 8, 1, 1)}
    bounds: dict[str, Any] = {"low": np.float32(-1), "high": np.float32(1)}
    return stored_case("c = Conv(x, w)  r = Clip(c, low, high)", (4e-4, u16(32768)), steps=4, **operands, **bounds)


@case
def rounded_16_bit_sums() -> Case:
    operands: dict[str, Any] = {"x": words_around(60, 16, 32, scale=0.05), "b": words_around(60, 32, 8, scale=0.002)}
    return stored_case("r = MatMul(x, b)", (0.001, u16(32768)), steps=4, **operands)


@case
def softmax_8_bit() -> Case:
    shares = stored_case("r = Softmax(x)", (0.0007, u8(128)), x=bytes_around(30, 16, 25))
    return replace(shares, also_disabled=["unclipped_floats"])


@case
def softmax_tiny_scale() -> Case:
    return stored_case("r = Softmax(x)", (2**-16, u16(0)), steps=40, x=words_around(32000, 2, 9, scale=2**-22))


@case
def sum_fine_result() -> Case:
    operands: dict[str, Any] = {"x": bytes_around(2, 8, 32), "b": bytes_around(2, 8, 32, scale=0.013, seed=1)}
    return stored_case("r = Sub(x, b)", (0.02 / 280, u8(108)), steps=2, **operands)


@case
def tanh_times_16_rows() -> Case:
    body = "t = Tanh(x)  p = QuantizeLinear(t, step, middle)  d = DequantizeLinear(p, step, middle)  r = Mul(d, b)"
    operands: dict[str, Any] = {"x": words_around(20000, 16, 64), "b": words_around(20000, 16, 64, seed=1)}
    return stored_case(body, (6e-5, u16(33000)), steps=8, step=np.float32(2**-15), middle=u16(32768), **operands)


@case
def unclipped_sum() -> Case:
    body = """s = Add(x, b)  p = QuantizeLinear(s, step, zero)  d = DequantizeLinear(p, step, zero)
        r = Concat<axis=1>(d, x)"""
    operands: dict[str, Any] = {"x": bytes_around(100, 1, 8, 8, 8), "b": bytes_around(100, 1, 8, 8, 8, seed=1)}
    return stored_case(body, (0.041, u8(117)), steps=2, step=np.float32(0.021), zero=u8(0), **operands)


@case
def uneven_blocks() -> Case:
    graph = "g (float[3,80] x) => (float[] y) { w = DequantizeLinear<axis=0, block_size=32>(q, s)  y = MatMul(x, w) }"
    return Case(model(graph, 21, q=around(0, 127, 80, 64, dtype=np.int8), s=normal(3, 64, scale=0.001)))


@case
def unclipped_root() -> Case:
    body = "s = Sqrt(x)  p = QuantizeLinear(s, step, zero)  d = DequantizeLinear(p, step, zero)  r = Div(w, d)"
    operands: dict[str, Any] = {
        "x": (around(30000, 20000, 4, 35, dtype=u16), 6e-5, 0),
        "w": (np.array(65535, u16), 1 / 65535, 0),
    }
    return stored_case(body, (2.5e-5, u16(0)), steps=8, step=np.float32(1 / 65535), zero=u16(0), **operands)


@case
def uneven_weight_rows() -> Case:
    graph = "g (float[13,185] x) => (float[] y) { w = DequantizeLinear(q, s)  y = MatMul(x, w) }"
    return Case(model(graph, q=around(0, 127, 185, 64, dtype=np.int8), s=np.float32(1e-3)))


@case
def unclipped_product() -> Case:
    steps = "s = Conv(x, w)", "r = LeakyRelu<alpha=0.5>(d)"
    operands: dict[str, Any] = {"x": bytes_around(100, 1, 16, 8, 16), "w": symmetric(16, 16, 1, 1)}
    return clipped_case(*steps, (0.004, u8(128)), (0.02, u8(128)), steps=2, **operands)


@case
def unclipped_before_bias() -> Case:
    operands: dict[str, Any] = {
        "x": words_around(30000, 1, 300, 1, 4),
        "w": symmetric(4, 4),
        "wb": words_around(3000, 4),
    }
    steps = "s = MatMul(x, w)", "r = Add(wb, d)"
    return clipped_case(*steps, (1.5e-5, u16(32768)), (1e-4, u16(32768)), steps=8, **operands)


@case
def product_of_one_number() -> Case:
    operands: dict[str, Any] = {"x": words_around(30000, 1, 1), "w": symmetric(7, 1, scale=np.linspace(0.005, 0.01, 7))}
    return replace(stored_case("r = Gemm<transB=1>(x, w)", (2e-4, u16(32768)), steps=8, **operands), seconds=15)


@case
def elu_tiny_scale() -> Case:
    return stored_case(
        "r = Elu(x)", (7.7e-7, u16(40000)), steps=1000, x=(around(32768, 32767, 4, 32, dtype=u16), 1e-6, 32768)
    )


@case
def slopes_along_rows() -> Case:
    graph = "g (float[1,429,64] x) => (float[] y) { p = MatMul(x, w)  r = PRelu(p, slopes)  y = MatMul(r, v) }"
    weights: dict[str, Any] = {"w": normal(64, 256, scale=0.1), "v": normal(256, 64, scale=0.05)}
    return Case(model(graph, slopes=normal(429, 1, scale=0.3), **weights))


@case
def sum_with_zero() -> Case:
    graph = """g (uint8[78,13] x) => (uint8[] y) {
        real = DequantizeLinear(x, step, middle)  nothing = DequantizeLinear(zero, tiny)
        s = Add(real, nothing)  y = QuantizeLinear(s, finer) }"""
    scales: dict[str, Any] = {"step": np.float32(0.02), "tiny": np.float32(4e-12), "finer": np.float32(0.01)}
    return Case(model(graph, 21, middle=u8(128), zero=u8(0), **scales), {"x": around(190, 60, 78, 13)})


@case
def depthwise_2_by_2() -> Case:
    operands: dict[str, Any] = {"x": bytes_around(100, 2, 4, 16, 16), "w": (around(128, 40, 4, 1, 2, 2), 0.025, 128)}
    return stored_case("r = Conv<group=4, strides=[2,2]>(x, w)", (0.06, u8(85)), **operands)


@case
def depthwise_small_image() -> Case:
    graph = "g (float[2,80,7,14] x) => (float[] y) { y = Conv<group=80, strides=[2,2], pads=[6,6,6,6]>(x, w) }"
    return Case(model(graph, w=normal(80, 1, 13, 13, scale=0.1)))


@case
def norm_of_sum() -> Case:
    steps = "s = ReduceSum<keepdims=0>(x, axes)", "r = LayerNormalization(d, w)"
    operands: dict[str, Any] = {"x": bytes_around(100, 5, 16, 224), "w": (around(150, 100, 224), 0.005, 0)}
    return clipped_case(*steps, (0.08, u8(128)), (0.04, u8(128)), steps=4, axes=[0], **operands)


@case
def unclipped_gain() -> Case:
    operands: dict[str, Any] = {"x": words_around(30000, 1, 16, 8, 16), "w": (np.array(65535, u16), 0.7 / 65535, 0)}
    return clipped_case("s = Mul(x, w)", "r = Softmax(d)", (2e-5, u16(32768)), (2**-16, u16(0)), steps=40, **operands)


@case
def unclipped_gate() -> Case:
    steps = "s = Sigmoid(x)", "r = Mul(x, d)"
    return clipped_case(*steps, (0.5 / 255, u8(0)), (0.01, u8(40)), steps=2, x=bytes_around(100, 1, 16, 8, 16))


@case
def unclipped_input() -> Case:
    operands: dict[str, Any] = {
        "x": words_around(30000, 1, 1, 33, 128),
        "w": symmetric(8, 128, scale=np.linspace(5e-4, 1e-3, 8)),
    }
    steps = "s = Relu(x)", "rows = Reshape(d, matrix)  r = Gemm<transB=1>(rows, w)"
    return clipped_case(*steps, (5e-5, u16(0)), (1e-4, u16(32768)), steps=8, matrix=[33, 128], **operands)


@case
def unclipped_floats() -> Case:
    graph = """g (float[1,16] x) => (float[] y) {
        n = Neg(x)  q = QuantizeLinear(n, scale, middle)  d = DequantizeLinear(q, scale, middle)  y = Neg(d) }"""
    return Case(model(graph, 21, scale=np.float32(1e-5), middle=u16(32768)))


@case
def slice_of_border() -> Case:
    body = "r = CumSum<exclusive=1, reverse=1>(x, first)"
    return stored_case(body, (0.02, u8(121)), x=bytes_around(50, 2, 16, 33, 16), first=np.array(0))


@case
def corner_border() -> Case:
    padded = stored_case("r = Pad(x, pads)", (0.015, u8(121)), x=bytes_around(100, 1, 16, 191), pads=[0, 0, 0, 0, 1, 1])
    return replace(padded, options={"offload_graph_io_quantization": 0})


@case
def padded_stride_of_4() -> Case:
    operands: dict[str, Any] = {"x": words_around(30000, 1, 4, 12, 24), "w": symmetric(4, 4, 3, 3)}
    return stored_case("r = Conv<strides=[4,4], pads=[0,2,0,0]>(x, w)", (3e-4, u16(32000)), steps=4, **operands)


@case
def saturated_result() -> Case:
    operands: dict[str, Any] = {"x": bytes_around(100, 16, 31), "w": (around(150, 100, 31), 0.005, 0)}
    saturated = stored_case("r = LayerNormalization(x, w)", (4e-8, u8(121)), **operands)
    return replace(saturated, atol=1e-6)


@case
def square_pool_16_bit() -> Case:
    x = words_around(100, 2, 8, 16, 16)
    return stored_case("r = AveragePool<kernel_shape=[3,3]>(x)", (1e-4 / 256, u16(32000)), steps=4, x=x)


@case
def dilated_16_bit_kernel() -> Case:
    operands: dict[str, Any] = {"x": words_around(30000, 2, 32, 42), "w": words_around(30000, 16, 32, 3, scale=1e-5)}
    return stored_case("r = Conv<dilations=[2]>(x, w)", (4e-4, u16(32000)), steps=40, **operands)


@case
def grouped_channel_scales() -> Case:
    operands: dict[str, Any] = {
        "x": bytes_around(100, 3, 16, 7),
        "w": symmetric(8, 16, 2, scale=np.linspace(0.001, 0.003, 8)),
    }
    body = "t = Transpose<perm=[1,0,2]>(w)  r = ConvTranspose<group=2, strides=[2]>(x, t)"
    return stored_case(body, (0.02, u8(128)), **operands)


@case
def one_tap_tiny_factor() -> Case:
    operands: dict[str, Any] = {
        "x": words_around(30000, 1, 4, 4, 4),
        "w": symmetric(4, 1, 1, 1, scale=[0.02, 0.001, 0.001, 0.01]),
    }
    return stored_case("r = Conv<group=4>(x, w)", (0.025, u16(40000)), steps=2, **operands)


@case
def coarse_term() -> Case:
    mask = np.where(np.arange(31) < 28, 65535, 0).astype(u16), 0.458, 65535
    scores = words_around(30000, 31, 31, scale=3e-5)
    return stored_case("r = Add(x, m)", (0.00155, u16(64000)), steps=4, x=scores, m=mask)


@case
def mean_of_many_images() -> Case:
    return stored_case("r = ReduceMean(x, last)", (0.01, u8(128)), x=bytes_around(90, 16, 512, 8), last=[-1], steps=2)


@case
def strided_16_bit_kernel() -> Case:
    operands: dict[str, Any] = {"x": words_around(20000, 2, 3, 17, 17), "w": symmetric(3, 3, 3, 9, scale=[0.001] * 3)}
    return stored_case("r = Conv<strides=[2,2]>(x, w)", (2e-4, u16(32768)), steps=16, **operands)


@case
def bias_rounded_down() -> Case:
    operands: dict[str, Any] = {
        "x": (np.zeros((1, 32, 4, 4), u16), 2**-7, 0),
        "w": symmetric(8, 32, 1, 1, scale=[2**-10] * 8),
    }
    bias = np.arange(8, dtype=np.int32) * 256 + 250, [2**-17] * 8, 0
    case = stored_case("r = Conv(x, w, w0)", (2**-16, u16(32768)), steps=16, w0=bias, **operands)
    case.options = {"soc_model": "SM7325"}
    return case


@case
def swish_height_16_bit() -> Case:
    first = "c = MatMul(x, w)  n = QuantizeLinear(c, fine, mid)  o = DequantizeLinear(n, fine, mid)  s = Sigmoid(o)"
    operands: dict[str, Any] = {"x": words_around(10000, 9, 5, 44), "w": symmetric(44, 64, scale=0.001)}
    operands |= {"fine": np.float32(5e-5), "mid": u16(32768)}
    return clipped_case(first, "r = Mul(o, d)", (2.0**-16, u16(0)), (2.6e-5, u16(11000)), steps=16, **operands)


@case
def pool_in_two_steps() -> Case:
    pool = "r = AveragePool<kernel_shape=[4,4], strides=[4,4]>(x)"
    return stored_case(pool, (0.005, u8(128)), x=bytes_around(120, 1, 32, 16, 16))


@case
def product_of_equal_step() -> Case:
    operands: dict[str, Any] = {
        "x": bytes_around(10, 8, 16, 16, scale=2**-5),
        "g": bytes_around(10, 8, 16, 16, scale=2**-9, seed=1),
    }
    return replace(stored_case("r = Mul(x, g)", (2**-14 / 1.000001, u8(135)), **operands), seconds=10)


@case
def long_quantized_sum() -> Case:
    x = around(55000, 8000, 1, 4, 200, 200, dtype=u16), 1e-4, 0
    return stored_case("r = GlobalAveragePool(x)", (1e-4, u16(0)), steps=2, x=x)


@case
def long_quantized_norm() -> Case:
    operands: dict[str, Any] = {"x": (around(200, 50, 1, 70000), 0.02, 0), "w": (around(200, 20, 70000), 0.005, 0)}
    return stored_case("r = LayerNormalization(x, w)", (0.02, u8(128)), steps=2, **operands)


@case
def prelu_of_long_rows() -> Case:
    x = words_around(20000, 130, 2100, scale=2**-13)
    clipped = clipped_case("s = Relu(x)", "r = LeakyRelu(d)", (2**-14, u16(0)), (2**-15, u16(0)), steps=0, x=x)
    # A Dequantize on the NPU would hide it.
    clipped.model.graph.node.pop()
    clipped.model.graph.output[0].CopyFrom(onnx.ValueInfoProto(name="q"))
    return clipped


@case
def sum_with_larger_constant() -> Case:
    operands: dict[str, Any] = {"x": bytes_around(50, 2), "w": bytes_around(100, 7, 2, scale=0.01), "rows": [7, 1, 2]}
    second = """h = Reshape(d, rows)  n = QuantizeLinear(h, step, zero)  e = DequantizeLinear(n, step, zero)
        r = Mul(e, w_gain)"""
    operands["w_gain"] = np.array(200, u8), 0.004, 0
    return clipped_case("s = Add(x, w)", second, (0.02, u8(128)), (0.02, u8(128)), steps=2, **operands)


@case
def stride_of_single_row() -> Case:
    operands: dict[str, Any] = {
        "x": bytes_around(100, 1, 8, 2, 112),
        "z": bytes_around(100, 1, 8, 1, 56),
        "w": symmetric(8, 8, 1, 1),
    }
    # The pool keeps the sum in the convolution's layout.
    second = """a = Add(z, d)  b = QuantizeLinear(a, step, zero)  e = DequantizeLinear(b, step, zero)
        r = MaxPool<kernel_shape=[1,2]>(e)"""
    return clipped_case("s = Conv<strides=[2,2]>(x, w)", second, (0.02, u8(128)), (0.04, u8(128)), steps=2, **operands)


@case
def maximum_of_slices() -> Case:
    pool = "r = MaxPool<kernel_shape=[1,3], dilations=[2,2]>(x)"
    return stored_case(pool, (0.02, u8(121)), x=bytes_around(60, 1, 8, 14, 10))


@case
def pool_of_padded_lines() -> Case:
    pool = "r = MaxPool<kernel_shape=[2], pads=[1,1]>(x)"
    return stored_case(pool, (0.02, u8(121)), steps=0, x=bytes_around(60, 2, 3, 62))
