"""The models of the guards in src/program/guards.cc."""

from typing import Any

import numpy as np

from hexglass.tools.examining.cases import Case, case
from hexglass.tools.examining.graphs import integers, model, normal, one_node, with_shapes


def node(op_type: str, *inputs: Any, **settings: Any) -> Case:
    return Case(*one_node(op_type, list(inputs), **settings))


@case
def conv_one_window() -> Case:
    return node("Conv", normal(1, 8, 3), normal(3, 8, 3, scale=0.3), constants=[1], strides=[8], pads=[1, 0])


@case
def conv_pad_past_kernel() -> Case:
    return node("Conv", normal(1, 4, 7, 6), normal(4, 1, 3, 3, scale=0.3), constants=[1], group=4, pads=[3, 5, 5, 3])


@case
def depthwise_stride_gaps() -> Case:
    return node("Conv", normal(1, 33, 12, 9), normal(33, 1, 1, 1), constants=[1], group=33, strides=[3, 3])


@case
def turned_convolution() -> Case:
    graph = "g (float[1,32,20] x) => (float[] y) { c = Conv<pads=[1,1]>(x, w)  y = Transpose<perm=[2,0,1]>(c) }"
    return Case(model(graph, w=normal(32, 32, 3, scale=0.1)))


@case
def spread_pixel() -> Case:
    graph = "g (float[1,8,3] x) => (float[] y) { c = Conv<group=4>(x, w)  r = Reshape(c, shape)  y = Relu(r) }"
    return Case(model(graph, w=normal(12, 2, 3, scale=0.2), shape=[1, 1, 3, 4]))


@case
def pool_oblong_stride() -> Case:
    return node("MaxPool", normal(1, 3, 9, 10), kernel_shape=[2, 1], strides=[2, 2])


@case
def pool_unusual_padding() -> Case:
    return node("AveragePool", normal(1, 4, 9, 10), kernel_shape=[4, 4], pads=[0, 1, 1, 1])


@case
def pool_padded_zeros() -> Case:
    return node("AveragePool", normal(1, 1, 5, 5), kernel_shape=[3, 3], pads=[1, 1, 1, 1])


@case
def narrow_pool() -> Case:
    return node("AveragePool", normal(1, 8, 17, 9), kernel_shape=[2, 2])


@case
def slice_of_pool() -> Case:
    graph = """g (float[1,32,8,8] x) => (float[] y) {
        p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)  y = Slice(p, first, end, axis) }"""
    return Case(model(graph, first=[1], end=[3], axis=[2]))


@case
def absorbed_border() -> Case:
    return short_padded_line()


@case
def product_between_reshapes() -> Case:
    graph = """g (float[192] x) => (float[] y) {
        rows = Reshape(x, flat)  product = MatMul(rows, w)  r = Reshape(product, shape)  y = Abs(r) }"""
    return Case(
        model(graph, flat=[16, 12], w=normal(12, 32, scale=0.2), shape=[16, 1, 1, 32]),
        options={"disable_rewrites": "fold_tokens"},
    )


@case
def product_of_lines() -> Case:
    return node("MatMul", normal(2, 1, 33, 2), normal(2, 8), constants=[1])


@case
def row_as_bias() -> Case:
    return Case(model("g (float[1,5] a, float[5,1] b, float[4] row) => (y) { p = MatMul(a, b)  y = Add(row, p) }"))


@case
def offsets_then_gain() -> Case:
    graph = "g (float[4,16] x) => (float[] y) { s = Add(x, offsets)  y = Mul(s, gain) }"
    return Case(model(graph, offsets=normal(16, seed=1), gain=np.float32(0.7)))


@case
def simplified_sum() -> Case:
    graph = "g (float[4,33] x) => (float[] y) { s = Slice(x, two, four)  y = Add(s, s) }"
    return Case(model(graph, two=[2], four=[4]))


@case
def reshaped_broadcast() -> Case:
    graph = """g (int32[8, 2] a, int32[8, 2] b) => (y) {
        column = Unsqueeze(a, two)  row = Unsqueeze(b, one)  y = Mul(column, row) }"""
    return Case(model(graph, one=[1], two=[2]), {"a": integers(8, 2), "b": integers(8, 2, seed=1)})


@case
def tiled_column() -> Case:
    graph = "g (float[3,1] a, float[3,1] x) => (float[] y) { m = Abs(x)  t = Tile(m, r)  y = Sub(a, t) }"
    return Case(model(graph, r=[1, 40]), options={"disable_rewrites": "broadcast_for_tile"})


@case
def constant_sum() -> Case:
    inputs = [np.abs(normal(6000, 2)), integers(6000, low=0, high=2), np.array([0.3, 0.9], np.float32)]
    graph, feed = one_node("NegativeLogLikelihoodLoss", inputs, constants=[1, 2])
    return Case(with_shapes(graph, ()), feed)


@case
def mask_overflow() -> Case:
    graph = """g (float[4, 8] q, float[8, 6] k, bool[4, 6] causal, float[6] padding) => (float[4, 6] y) {
        m = Where(causal, zero, lowest)  both = Add(m, padding)  p = MatMul(q, k)  s = Add(p, both)  y = Softmax(s) }"""
    lowest = np.finfo(np.float32).min
    feed = {"q": np.ones((4, 8)), "k": integers(8, 6, low=-6, high=-3), "causal": np.tri(4, 6, 2, dtype=bool)}
    return Case(model(graph, zero=np.float32(0), lowest=lowest), feed | {"padding": [0, 0, 0, 0, lowest, lowest]})


@case
def large_divisor() -> Case:
    return node("Div", np.array([30000, 50000], np.float32), np.array([20000, 40000], np.float32))


@case
def log_of_zero() -> Case:
    graph = "g (float[2] x, float[2] small) => (y) { a = Log(x)  b = Log(small)  y = Less(a, b) }"
    return Case(model(graph), {"x": [0, 1], "small": [1e-4, 1e-4]})


@case
def exp_range() -> Case:
    return node("Exp", np.array([-100, -200, -1000, 1], np.float32))


@case
def atan_range() -> Case:
    return node("Atan", np.array([40000, -60000, 1], np.float32))


@case
def round_above_1024() -> Case:
    return Case(*one_node("Round", [np.array([1024, 1025, 2047], np.float32)]), rtol=0)


@case
def first_quarter_slice() -> Case:
    return node("Slice", integers(33, 8).astype(np.float32), *map(np.array, ([0], [2], [1])), constants=[1, 2, 3])


@case
def slice_of_joined_rows() -> Case:
    return node("CumSum", integers(33, 1, 32).astype(np.float32), np.int32(0), constants=[1])


@case
def window_over_edges() -> Case:
    graph = """g (float[1,3,16,39] x) => (float[] y) { c = Pad<mode="edge">(x, p)  y = Conv<pads=[1,1,1,1]>(c, w) }"""
    return Case(model(graph, p=np.array([0, 0, 1, 1, 0, 0, 0, 0], np.int64), w=normal(3, 3, 2, 2)))


@case
def square_transpose() -> Case:
    graph = "g (float[1,5,1,5] x) => (float[] y) { t = Transpose<perm=[0,2,3,1]>(x)  r = Flatten(t)  y = Abs(r) }"
    return Case(model(graph))


@case
def joined_windows() -> Case:
    graph = """g (float[6,3,1,2] x) => (float[] y) {
        n = Abs(x)  r = Reshape(n, grid)  t = Transpose<perm=[0,2,1,3]>(r)  s = Reshape(t, image)  y = Neg(s) }"""
    return Case(model(graph, grid=[2, 3, 3, 2], image=[1, 6, 3, 2]))


@case
def short_row_gather() -> Case:
    return node("Gather", integers(7, 4, low=0, high=200, dtype=np.int32), integers(40, low=0, high=7))


@case
def merged_casts() -> Case:
    graph = "g (float[4] x) => (float[4] y) { n = Neg(x)  i = Cast<to=6>(n)  y = Cast<to=1>(i) }"
    return Case(model(graph), {"x": [0.75, -1.75, 2.5, 3.75]})


@case
def integer_division() -> Case:
    return node("Div", np.array([-77, -20, 5], np.int32), np.int32(2), constants=[1])


@case
def integer_sum() -> Case:
    return node("ReduceSum", integers(3, 5, low=2**25, high=2**27, dtype=np.int32), np.array([1]), constants=[1])


@case
def integer_slice_step() -> Case:
    graph = "g (int32[7,6,13] x) => (int32[] y) { s = Sign(x)  y = Slice(s, begin, end, axis, step) }"
    return Case(model(graph, begin=[4], end=[7], axis=[2], step=[2]), {"x": integers(7, 6, 13)})


@case
def integer_row_split() -> Case:
    return node("Reshape", integers(64, low=2**25, high=2**30), np.array([2, 32]), constants=[1])


@case
def integer_batch_concat() -> Case:
    graph, feed = one_node("Concat", [integers(2, 9, 9, 1), integers(2, 4, 9, 1)], constants=[0], axis=1)
    return Case(graph, feed, also_disabled=["wide_integer_ports"])


@case
def large_border() -> Case:
    return node("Concat", np.full((2, 1), 29538745), integers(2, 3), constants=[0], axis=1)


@case
def merged_bounds() -> Case:
    graph = "g (int32[7] x) => (int32[] y) { a = Min(x, high)  y = Max(a, low) }"
    return Case(model(graph, high=np.int32(0), low=np.int32(0)), {"x": integers(7)})


@case
def small_integer_round_trip() -> Case:
    graph = "g (int16[4,6] x) => (int32[] y) { m = Add(x, x)  y = Cast<to=6>(m) }"
    return Case(model(graph, 21), {"x": integers(4, 6, low=-16000, high=16000)})


@case
def int8_sign() -> Case:
    graph = "g (int8[4,6] x, int64[3] i) => (int32[] y) { m = Gather(table, i)  y = Cast<to=6>(m) }"
    return Case(model(graph, 21, table=integers(4, 6, dtype=np.int8)), {"i": [3, 0, 2]})


@case
def long_dilated_depthwise() -> Case:
    inputs = normal(1, 16, 50), normal(16, 1, 9, scale=0.2), normal(16)
    return node("Conv", *inputs, constants=[1, 2], group=16, dilations=[2], pads=[8, 8])


@case
def short_padded_line() -> Case:
    return node("Conv", normal(1, 2, 16), normal(32, 2, 7, scale=0.2), constants=[1], pads=[3, 3])


@case
def tanh_as_activation() -> Case:
    graph = model("g (float[1,32,16,16] x) => (y) { c = Conv(x, w)  y = Tanh(c) }", w=normal(32, 32, 1, 1, scale=0.17))
    return Case(graph, {"x": normal(1, 32, 16, 16, scale=0.05)}, atol=0, rtol=0.005)


@case
def sigmoid_as_activation() -> Case:
    graph = "g (float[1,32,16,16] x) => (y) { c = Conv(x, w)  s = Sigmoid(c)  y = Mul(c, s) }"
    return Case(model(graph, w=np.eye(32, dtype="f")[..., None, None] * 2), atol=0.005, rtol=0.002)


@case
def depthwise_9_by_9() -> Case:
    graph = "g (float[1,32,14,14] x) => (y) { y = Conv<group=32, strides=[2,2], pads=[3,3,4,4]>(x, w) }"
    return Case(model(graph, w=normal(32, 1, 9, 9, scale=0.1)))


@case
def tiled_gather_elements() -> Case:
    graph = "g (float[4,128,512] x) => (y) { y = GatherElements<axis=2>(x, i) }"
    return Case(model(graph, i=integers(4, 128, 8, low=0, high=512)))


@case
def gather_cube_of_indices() -> Case:
    return Case(model("g (float[1000] x) => (y) { y = Gather(x, i) }", i=integers(6, 128, 16, low=0, high=1000)))


@case
def edge_padding() -> Case:
    return node("Pad", normal(1, 3, 20, 20), np.array([0, 0, 1, 1] * 2), constants=[1], mode="edge")


@case
def padding_without_left() -> Case:
    return node("Pad", normal(1, 3, 5, 9), np.array([0] * 6 + [1, 1]), constants=[1])


@case
def resize_last_column() -> Case:
    inputs = normal(1, 4, 5, 17), None, np.array([1, 1, 2, 2], np.float32)
    return node("Resize", *inputs, constants=[2], mode="linear", coordinate_transformation_mode="asymmetric")


@case
def rms_norm_of_image() -> Case:
    return node("RMSNormalization", normal(10, 4, 64), normal(64), constants=[1], opset=23)


@case
def broadcast_before_norm() -> Case:
    graph = "g (float[2,16,32] x) => (float[] y) { s = Add(x, positions)  y = LayerNormalization(s, gain) }"
    return Case(model(graph, positions=normal(1, 16, 32, seed=1), gain=normal(32, seed=2)))


@case
def stacked_images() -> Case:
    graph = """g (float[1,8,4,128] x, float[1,8,4,128] z) => (float[] y) {
        s = Add(x, z)  r = Reshape(s, images)  t = Transpose<perm=[0,3,1,2]>(r)
        y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(t) }"""
    return Case(model(graph, images=[2, 4, 4, 128]))


@case
def rms_norm_bias() -> Case:
    graph = """g (float[24,120] x) => (y) {
        squares = Mul(x, x)  mean = ReduceMean(squares, last)  safe = Add(mean, epsilon)  root = Sqrt(safe)
        unit = Div(x, root)  scaled = Mul(unit, scale)  y = Add(scaled, bias) }"""
    return Case(model(graph, last=[-1], epsilon=np.float32(1e-5), scale=normal(120), bias=normal(120, seed=1)))


@case
def wide_integer_ports() -> Case:
    return node("Abs", integers(4096, low=2**25, high=2**30))


@case
def slice_then_border() -> Case:
    graph = "g (int32[4,6] x) => (y) { s = Slice(x, one, four)  p = Pad(s, pads)  y = Abs(p) }"
    return Case(model(graph, one=[1], four=[4], pads=[1, 0, 0, 0]), {"x": integers(4, 6)})


@case
def depthwise_last_channels() -> Case:
    return node("Conv", normal(1, 257, 7, 7), normal(257, 1, 3, 3, scale=0.3), constants=[1], group=257, pads=[1] * 4)


@case
def pool_uneven_strides() -> Case:
    return node("AveragePool", normal(1, 3, 28, 28), kernel_shape=[9, 4], strides=[1, 4])


@case
def clamp_after_large_kernel() -> Case:
    graph = "g (float[3,8,10,6] x) => (float[] y) { c = Conv<pads=[4,4,4,4], strides=[2,2]>(x, w)  y = Relu(c) }"
    return Case(model(graph, w=normal(8, 8, 9, 9, scale=0.05)))


@case
def sum_of_shifted_rows() -> Case:
    graph = model("g (float[2000,24] x) => (float[] y) { y = CumSum(x, first) }", first=np.int64(0))
    return Case(graph, {"x": normal(2000, 24, scale=0.1)}, atol=0.05)


@case
def reversed_axes() -> Case:
    graph = "g (float[256,12] x) => (float[] y) { a = Abs(x)  t = Transpose(a)  r = Reshape(t, s)  y = Transpose(r) }"
    return Case(model(graph, s=[1, 12, 4, 64]))


@case
def transposed_depthwise() -> Case:
    graph = "g (float[1,4,3,3] x) => (float[] y) { y = ConvTranspose<group=4, strides=[2,2]>(x, w) }"
    return Case(model(graph, w=normal(4, 1, 5, 5)))


@case
def pool_of_scaled_border() -> Case:
    graph = "g (float[1,16,4,80] x) => (float[] y) { y = AveragePool<kernel_shape=[7,7], pads=[3,3,3,3]>(x) }"
    return Case(model(graph))
