"""Graphs that HTP's compiler gets wrong unless Hexglass guards them."""

import numpy as np
import pytest
from graphs import check_node, integers, model, normal, one_node, with_shapes
from qdq import around, float_ops, on_stored


@pytest.mark.parametrize("between", ["Identity", "Relu"])
@pytest.mark.parametrize(("before", "after"), [([1, 4, 3, 32], [1, 4, 3, 32]), ([4, 3, 8], [4, 3, 16])], ids=str)
def test_a_product_between_reshapes_that_keep_the_leading_axes(npu, before, after, between):
    graph = f"""g (float{before} x) => (float{after} y) {{
        rows = Reshape(x, flat)  product = MatMul(rows, w)
        z = {between}(product)  r = Reshape(z, shape)  y = Abs(r) }}"""
    weights = normal(3 * before[-1], 3 * after[-1], scale=0.2)
    npu.assert_matches_cpu(model(graph, flat=[4, -1], w=weights, shape=after), atol=0.005)


@pytest.mark.parametrize("divisor", [2, 256, -4, [2, 4, 8, 16, 32], [2, 3, 4, 5, 6], 2**30], ids=str)
def test_integer_division_by_a_power_of_two_rounds_towards_zero(npu, divisor):
    check_node(npu, "Div", [np.int32([-77, -20, 5, -(2**31), 2**31 - 1]), np.int32(divisor)], constants=[1])


@pytest.mark.parametrize("op_type", ["Mul", "Sub", "Max", "Less"])
def test_an_outer_product_of_integers(npu, op_type):
    graph = f"""g (int32[8, 2] a, int32[8, 2] b) => (y) {{
        column = Unsqueeze(a, two)  row = Unsqueeze(b, one)  y = {op_type}(column, row) }}"""
    npu.assert_matches_cpu(model(graph, one=[1], two=[2]), {"a": integers(8, 2), "b": integers(8, 2, seed=1)})


@pytest.mark.parametrize("then", ["Slice(joined, one, minus_one)", "Pad(joined, pads)"])
def test_integers_with_a_border_of_zeros(npu, then):
    graph = f"""g (int32[2, 3, 4, 5] x) => (y) {{
        a = Abs(x)  joined = Concat<axis=0>(a, zeros)  z = {then}  y = Add(z, z) }}"""
    constants = {"one": [1], "minus_one": [-1], "pads": [0] * 7 + [2], "zeros": np.zeros((2, 3, 4, 5), np.int32)}
    used = {name: value for name, value in constants.items() if name in graph}
    npu.assert_matches_cpu(model(graph, **used), {"x": integers(2, 3, 4, 5)})


@pytest.mark.parametrize("clamp", ["Relu(c)", "Clip(c, low, high)"])
def test_a_clamp_after_a_quantised_convolution_whose_output_has_a_wider_range(npu, clamp):
    graph = f"""g (uint8[1, 1, 2, 2] x) => (uint8[1, 1, 2, 2] y) {{
        real = DequantizeLinear(x, scale, middle)  w = DequantizeLinear(stored, scale, middle)  c = Conv(real, w)
        clamped = {clamp}  y = QuantizeLinear(clamped, scale, middle) }}"""
    constants = {"scale": np.float32(0.1), "middle": np.uint8(128), "stored": np.full((1, 1, 1, 1), 138, np.uint8)}
    bounds = {"low": np.float32(0), "high": np.float32(6)} if "Clip" in clamp else {}
    npu.assert_matches_cpu(model(graph, **constants, **bounds), {"x": [[[[3, 120], [140, 250]]]]})


@pytest.mark.parametrize(
    ("channels", "size", "kernel", "stride"), [(1, 5, 3, 1), (1, 5, 3, 2), (1, 5, 5, 1), (3, 2, 3, 2), (3, 7, 3, 4)]
)
def test_padded_averages_that_come_out_as_zero(npu, channels, size, kernel, stride):
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
    check_node(npu, "AveragePool", [normal(1, channels, size, size)], **window)


def test_a_mask_of_minus_infinity_is_still_equal_to_that(npu):
    graph = """g (bool[2, 2] sees, float[2, 2] x) => (bool[2, 1] blind) {
        mask = Where(sees, zero, lowest)  s = Add(x, mask)  top = ReduceMax(s, one)  blind = Equal(top, lowest) }"""
    constants = {"zero": np.float32(0), "lowest": np.float32(-np.inf), "one": [1]}
    npu.assert_matches_cpu(model(graph, **constants), {"sees": [[True, False], [False, False]], "x": normal(2, 2)})


def test_a_long_sum_of_constants_in_the_body_of_a_function(npu):
    inputs = [np.abs(normal(6000, 2)), integers(6000, low=0, high=2), np.float32([0.3, 0.9])]
    graph, feed = one_node("NegativeLogLikelihoodLoss", inputs, constants=[1, 2])
    npu.assert_matches_cpu(with_shapes(graph, ()), feed)


def test_the_logarithm_of_zero_is_the_lowest(npu):
    [y] = npu.session(model("g (float[2] x) => (float[2] y) { y = Log(x) }"), verify="off").run(
        None, {"x": np.float32([0, 1e-6])}
    )
    np.testing.assert_allclose(y, np.log([2**-24, 1e-6]), rtol=0.01)


def test_where_and_div_on_the_first_generation(npu):
    graph = model(
        "g (float[3, 4] a, float[3, 4] b, bool[3, 4] c) => (float[3, 4] y) { q = Div(a, b)  y = Where(c, q, a) }"
    )
    npu.assert_matches_cpu(graph, options={"soc_model": "SM8350"})


@pytest.mark.parametrize("chip", ["SM8350", "SM8550", "SM8750", "SM8850"])
@pytest.mark.parametrize("lowest", [np.finfo(np.float32).min, -np.inf])
def test_two_masks_and_a_negative_score_on_each_generation(npu, chip, lowest):
    graph = """g (float[4, 8] q, float[8, 6] k, bool[4, 6] causal, float[6] padding) => (float[4, 6] y) {
        m = Where(causal, zero, lowest)  both = Add(m, padding)  p = MatMul(q, k)  s = Add(p, both)  y = Softmax(s) }"""
    feed = {"q": np.ones((4, 8)), "k": integers(8, 6, low=-6, high=-3), "causal": np.tri(4, 6, 2, dtype=bool)}
    feed["padding"] = np.float32([0, 0, 0, 0, lowest, lowest])
    npu.assert_matches_cpu(
        model(graph, zero=np.float32(0), lowest=np.float32(lowest)), feed, atol=0.005, options={"soc_model": chip}
    )


def test_an_outer_product_of_floats_on_the_first_generation(npu):
    graph = """g (float[2, 32] a, float[2, 32] b) => (y) {
        column = Reshape(a, tall)  row = Reshape(b, wide)  y = Mul(column, row) }"""
    npu.assert_matches_cpu(model(graph, tall=[2, 4, 8, 1], wide=[2, 4, 1, 8]), options={"soc_model": "SM8350"})


@pytest.mark.parametrize(("before", "after"), [([64], [2, 32]), ([128], [4, 32]), ([5, 1, 128], [5, 2, 64])])
def test_cutting_rows_of_integers_keeps_their_digits(npu, before, after):
    check_node(npu, "Reshape", [integers(*before, low=2**25, high=2**30), np.array(after)], constants=[1])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize(
    "producer",
    ["m = Gather(table, i)", "m = Gather(x, i)", "m = Transpose(x)", "m = Add(x, table)", "m = Reshape(x, flat)"],
)
def test_small_integers_pass_exactly_from_node_to_node(npu, dtype, producer):
    limits, name = np.iinfo(dtype), np.dtype(dtype).name
    table, x = (integers(4, 6, low=limits.min, high=limits.max, dtype=dtype, seed=seed) for seed in (0, 1))
    graph = f"""g ({name}[4,6] x, int64[3] i) => (int32[] wide, float[] real, {name}[] same) {{
        {producer}  wide = Cast<to=6>(m)  real = DequantizeLinear(m, scale)  same = Add(m, m) }}"""
    constants = {"table": table, "scale": np.float32(0.01), "flat": [-1]}
    npu.assert_matches_cpu(model(graph, 21, **constants), {"x": x, "i": [3, 0, -2]}, rtol=0.002)


def test_gathering_from_an_int8_result(npu):
    graph = model("g (int8[4,6] x) => (int8[] y) { m = Neg(x)  y = Gather(m, i) }", i=[3, 0])
    npu.assert_matches_cpu(graph, {"x": integers(4, 6)})


def test_joining_a_large_integer_keeps_its_digits(npu):
    check_node(npu, "Concat", [np.full((2, 1), 29538745), integers(2, 3)], constants=[0], axis=1)


@pytest.mark.parametrize(("end", "step"), [(7, 2), (5, 2), (0, -3)])
def test_integers_sliced_with_a_step_after_another_op(npu, end, step):
    graph = "g (int32[7,6,13] x) => (int32[] y) { s = Sign(x)  y = Slice(s, begin, end, axis, step) }"
    npu.assert_matches_cpu(model(graph, begin=[4], end=[end], axis=[2], step=[step]), {"x": integers(7, 6, 13)})


def test_adding_back_an_integer_that_was_subtracted(npu):
    graph = model("g (int32[1] s, int32[7,2,7] x) => (int32[] y) { m = Sub(s, x)  y = Add(m, x) }")
    npu.assert_matches_cpu(graph, {"s": [-9], "x": integers(7, 2, 7)})
    npu.assert_matches_cpu(model("g (int64[33,8] x) => (y) { m = Neg(x)  y = Add(m, x) }"), {"x": integers(33, 8)})


@pytest.mark.parametrize("op_type", ["ReduceMin", "ReduceMean"])
@pytest.mark.parametrize(("shape", "axes"), [([4, 4, 1], [1, 2]), ([1, 5, 5, 5], [0, 2])], ids=str)
def test_a_quantised_reduction_that_names_an_axis_of_one_element(npu, op_type, shape, axes):
    graph = f"""g (uint8{shape} x) => (float[] y) {{
        real = DequantizeLinear(x, scale)  m = {op_type}(real, axes)
        q = QuantizeLinear(m, scale)  y = DequantizeLinear(q, scale) }}"""
    feed = {"x": integers(*shape, low=20, high=250)}
    npu.assert_matches_cpu(model(graph, scale=np.float32(0.01), axes=axes), feed, atol=0.011)


@pytest.mark.parametrize(("size", "kernel"), [((17, 9), [2, 2]), ((35, 7), [3, 1]), ((20, 11), [4, 4])], ids=str)
def test_averages_over_a_tall_and_narrow_image(npu, size, kernel):
    check_node(npu, "AveragePool", [normal(1, 8, *size)], kernel_shape=kernel)


@pytest.mark.parametrize(("kernel", "stride"), [(2, 3), (3, 2), (4, 1)])
def test_one_window_over_a_line_as_long_as_there_are_filters(npu, kernel, stride):
    check_node(npu, "Conv", [normal(1, 4, 4), normal(4, 4, kernel, scale=0.3)], constants=[1], strides=[stride])


@pytest.mark.parametrize(("kernel", "strides", "pads"), [(1, [1, 2], 0), (1, [3, 3], 0), (3, [4, 4], 2)], ids=str)
def test_depthwise_convolutions_with_odd_strides(npu, kernel, strides, pads):
    inputs = [normal(1, 33, 12, 9), normal(33, 1, kernel, kernel, scale=0.3)]
    check_node(npu, "Conv", inputs, constants=[1], group=33, strides=strides, pads=[0, pads, 0, 0])


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.uint16])
@pytest.mark.parametrize("row", [2, 4, 8])
def test_gathering_many_short_rows_of_integers(npu, dtype, row):
    check_node(npu, "Gather", [integers(7, row, low=0, high=200, dtype=dtype), integers(40, low=0, high=7)])


def test_moving_the_last_axis_of_int8(npu):
    check_node(npu, "Transpose", [integers(1, 2, 14, dtype=np.int8)], perm=[0, 2, 1])


def test_a_small_tensor_is_quantised_to_the_nearest_step(npu):
    graph = model(
        "g (float[16,7] x) => (uint8[] y) { n = Neg(x)  y = QuantizeLinear(n, scale, middle) }",
        scale=np.float32(1),
        middle=np.uint8(128),
    )
    [y] = npu.session(graph).run(None, {"x": np.full((16, 7), 3.25, np.float32)})
    assert (y == 125).all()


@pytest.mark.parametrize("chip", ["SM8450", "SM8550"])
@pytest.mark.parametrize("cut", ["s = Slice(n, zero, eight, last)", "s, rest = Split<axis=-1>(n, sizes)"])
def test_the_first_quarter_of_32_floats(npu, chip, cut):
    graph = f"g (float[3,32] x) => (float[] y) {{ n = Abs(x)  {cut}  y = Neg(s) }}"
    npu.assert_matches_cpu(model(graph, zero=[0], eight=[8], last=[-1], sizes=[8, 24]), options={"soc_model": chip})


def test_a_slice_that_is_added_to_itself(npu):
    graph = "g (float[4,33] x) => (float[] y) { s = Slice(x, two, four)  y = Add(s, s) }"
    npu.assert_matches_cpu(model(graph, two=[2], four=[4]))


@pytest.mark.parametrize(("before", "after"), [([192], [16, 1, 1, 32]), ([2, 96], [8, 1, 2, 32])], ids=str)
def test_a_product_between_reshapes_that_keep_height_and_width(npu, before, after):
    graph = f"g (float{before} x) => (float[] y) {{ r = Reshape(x, rows)  p = MatMul(r, w)  y = Reshape(p, shape) }}"
    npu.assert_matches_cpu(model(graph, rows=[16, 12], w=normal(12, 32, scale=0.2), shape=after), atol=0.005)


@pytest.mark.parametrize("op_type", ["Sub", "Mul"])
def test_a_tiled_column_beside_an_operand_that_is_one_too(npu, op_type):
    graph = f"g (float[3,1] a, float[3,1] x) => (float[] y) {{ m = Abs(x)  t = Tile(m, r)  y = {op_type}(a, t) }}"
    npu.assert_matches_cpu(model(graph, r=[1, 40]), atol=0.005)


def test_flattening_a_transposed_square(npu):
    graph = "g (float[1,5,1,5] x) => (float[] y) { t = Transpose<perm=[0,2,3,1]>(x)  r = Flatten(t)  y = Abs(r) }"
    npu.assert_matches_cpu(model(graph))


def test_slices_of_joined_rows_of_32_floats(npu):
    check_node(npu, "CumSum", [integers(33, 1, 32).astype(np.float32), np.int32(0)], constants=[1])


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("row", [4, 8, 16])
def test_the_first_quarter_of_short_rows(npu, dtype, row):
    ranges = map(np.array, ([0], [row // 4], [1]))
    check_node(npu, "Slice", [integers(33, row).astype(dtype), *ranges], constants=[1, 2, 3])


def test_a_product_over_two_channels_of_a_batch_of_lines(npu):
    check_node(npu, "MatMul", [normal(2, 1, 33, 2), normal(2, 8)], constants=[1])


def test_flattening_the_product_of_a_batch_of_rows(npu):
    graph = "g (float[14,1,1,8] x) => (float[] y) { p = MatMul(x, w)  r = Reshape(p, flat)  y = Abs(r) }"
    npu.assert_matches_cpu(model(graph, w=normal(8, 32, scale=0.2), flat=[-1]), atol=0.005, options={"htp_arch": 69})


def test_a_16_bit_softmax_of_tiny_numbers(npu):
    graph = """g (uint16[2,9] x) => (float[] y) {
        r = DequantizeLinear(x, tiny)  m = Softmax(r)  q = QuantizeLinear(m, scale, zero)
        y = DequantizeLinear(q, scale) }"""
    constants = {"tiny": np.float32(2**-22), "scale": np.float32(2**-16), "zero": np.uint16(0)}
    npu.assert_matches_cpu(model(graph, 21, **constants), {"x": integers(2, 9, low=0, high=65535)})


@pytest.mark.parametrize(("shape", "pads"), [((3, 3), [0, 0, 2, 0]), ((1, 1, 1), [0, 1, 0, 0, 2, 0])], ids=str)
def test_bytes_with_a_border_at_the_end(npu, shape, pads):
    check_node(npu, "Pad", [np.full(shape, 200, np.uint8), np.int64(pads)], constants=[1])


@pytest.mark.parametrize(("fixed", "given", "axis"), [((1025,), (1024,), 0), ((2, 9, 9, 1), (2, 4, 9, 1), 1)], ids=str)
def test_wide_integers_joined_to_a_constant(npu, fixed, given, axis):
    pieces = [integers(*shape).astype(np.int64) for shape in (fixed, given)]
    check_node(npu, "Concat", pieces, constants=[0], axis=axis)


@pytest.mark.parametrize("total", ["y = Add(row, p)", "s = Add(one, p)  y = Add(fixed, s)"])
def test_a_row_added_to_a_product_of_one_column(npu, total):
    graph = f"""g (float[1,5] a, float[5,1] b, float[4] row, float[1,1] one) => (float[] y) {{
        p = MatMul(a, b)  {total} }}"""
    npu.assert_matches_cpu(model(graph, fixed=normal(4)), atol=0.005)


@pytest.mark.parametrize("between", ["Identity(c)", "Mul(c, gain)"])
@pytest.mark.parametrize("channels", [1, 32])
def test_a_padded_convolution_whose_steps_then_come_first(npu, channels, between):
    graph = f"""g (float[1,{channels},20] x) => (float[] y) {{
        c = Conv<pads=[1,1]>(x, w)  m = {between}  y = Transpose<perm=[2,0,1]>(m) }}"""
    npu.assert_matches_cpu(
        model(graph, w=normal(channels, channels, 3, scale=0.1), gain=normal(channels, 1)), atol=0.005
    )


@pytest.mark.parametrize(("windows", "image"), [([6, 3, 1, 2], [1, 6, 3, 2]), ([6, 1, 3, 2], [6, 3, 2])], ids=str)
def test_joining_windows_of_one_line_into_an_image(npu, windows, image):
    graph = f"""g (float{windows} x) => (float[] y) {{
        n = Abs(x)  r = Reshape(n, grid)  t = Transpose<perm=[0,2,1,3]>(r)  s = Reshape(t, image)  y = Neg(s) }}"""
    npu.assert_matches_cpu(model(graph, grid=[2, 3, 3, 2], image=image))


@pytest.mark.parametrize("op_type", ["Add", "Max"])
def test_broadcasting_a_padded_column_keeps_its_digits(npu, op_type):
    graph = f"g (int64[2,1] x, int64[2] row) => (int64[] y) {{ p = Pad(x, pads)  y = {op_type}(p, row) }}"
    npu.assert_matches_cpu(model(graph, pads=[1, 0, 1, 0]), {"x": np.full((2, 1), 129160979), "row": [3, 1]})


@pytest.mark.parametrize(("dtype", "row"), [("uint8", 16), ("uint8", 32), ("uint16", 16)])
def test_gathering_the_last_of_short_quantised_rows(npu, dtype, row):
    graph = f"""g ({dtype}[7,{row}] x, int64[40] i) => ({dtype}[] y) {{
        real = DequantizeLinear(x, scale, zero)  m = Gather(real, i)  y = QuantizeLinear(m, scale, zero) }}"""
    constants = {"scale": np.float32(0.1), "zero": np.zeros((), dtype)}
    npu.assert_matches_cpu(
        model(graph, 21, **constants), {"x": integers(7, row, low=1, high=200), "i": np.arange(40) % 7}
    )


@pytest.mark.parametrize(("first", "second"), [("Min(real, high)", "Max(b, low)"), ("Max(real, low)", "Min(b, high)")])
def test_two_16_bit_bounds_with_scales_of_their_own(npu, first, second):
    graph = f"""g (uint16[40] x) => (float[] y) {{
        real = DequantizeLinear(x, scale, zero)  a = {first}  qa = QuantizeLinear(a, scale, zero)
        b = DequantizeLinear(qa, scale, zero)  c = {second}  qc = QuantizeLinear(c, scale, zero)
        y = DequantizeLinear(qc, scale, zero) }}"""
    constants = {"scale": np.float32(1e-5), "zero": np.uint16(0), "low": np.float32(0.1), "high": np.float32(0.5)}
    npu.assert_matches_cpu(model(graph, 21, **constants), {"x": np.arange(40) * 1600})


@pytest.mark.parametrize("channels", [1, 4])
def test_a_16_bit_convolution_that_scales_each_channel_into_a_narrower_range(npu, channels):
    graph = f"""g (uint16[1,{channels},8,3] x) => (float[] y) {{
        real = DequantizeLinear(x, scale, zero)  w = DequantizeLinear(stored, step)  c = Conv<group={channels}>(real, w)
        q = QuantizeLinear(c, scale, top)  y = DequantizeLinear(q, scale, top) }}"""
    constants = {"scale": np.float32(5e-5), "zero": np.uint16(0), "top": np.uint16(60000), "step": np.float32(0.01)}
    stored = np.full((channels, 1, 1, 1), -70, np.int8)
    feed = {"x": integers(1, channels, 8, 3, low=0, high=65535)}
    npu.assert_matches_cpu(model(graph, 21, stored=stored, **constants), feed)


@pytest.mark.parametrize(("shape", "offsets"), [([1, 3, 8, 8], (3, 1, 1)), ([4, 16], (16,)), ([2, 3], (2, 3))], ids=str)
@pytest.mark.parametrize("product", ["Mul(s, gain)", "Mul(gain, s)"])
def test_several_offsets_and_then_one_gain(npu, shape, offsets, product):
    graph = f"g (float{shape} x) => (float[] y) {{ s = Add(x, offsets)  y = {product} }}"
    npu.assert_matches_cpu(model(graph, offsets=normal(*offsets, seed=1), gain=np.float32(0.7)), atol=0.005)


@pytest.mark.parametrize("argument", ["t = Add(x, map)", "t = Mul(map, x)", "s = Mul(x, map)  t = Add(s, x)"])
@pytest.mark.parametrize(("shape", "shared"), [([2, 3, 32, 32], [2, 1, 32, 32]), ([2, 3, 64, 1], [64, 1])], ids=str)
def test_a_sigmoid_of_channels_that_share_a_map(npu, shape, shared, argument):
    graph = f"g (float{shape} x, float{shared} map) => (float[] y) {{ {argument}  y = Sigmoid(t) }}"
    npu.assert_matches_cpu(model(graph), atol=0.005)


def test_later_rows_of_an_average_pool(npu):
    graph = """g (float[1,32,8,8] x) => (float[] y) {
        p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)  y = Slice(p, first, end, axis) }"""
    npu.assert_matches_cpu(model(graph, first=[1], end=[3], axis=[2]), atol=0.005)


def test_the_greatest_byte_over_two_transposed_axes(npu):
    graph = """g (uint8[3,32,5] x) => (uint8[] y) {
        real = DequantizeLinear(x, scale)  t = Transpose<perm=[2,0,1]>(real)  q = QuantizeLinear(t, scale)
        d = DequantizeLinear(q, scale)  m = ReduceMax(d, axes)  y = QuantizeLinear(m, scale) }"""
    feed = {"x": integers(3, 32, 5, low=0, high=255)}
    npu.assert_matches_cpu(model(graph, 21, scale=np.float32(0.1), axes=[0, 1]), feed)


@pytest.mark.parametrize("shape", [[1, 1, 3, 4], [1, 3, 1, 4]], ids=str)
def test_channels_cut_into_as_many_pixels_as_their_convolution_reads(npu, shape):
    graph = "g (float[1,8,3] x) => (float[] y) { c = Conv<group=4>(x, w)  r = Reshape(c, shape)  y = Relu(r) }"
    npu.assert_matches_cpu(model(graph, w=normal(12, 2, 3, scale=0.2), shape=shape), atol=0.005)


@pytest.mark.parametrize("second", ["Max(a, low)", "Relu(a)"])
@pytest.mark.parametrize("high", [0, -1])
def test_integer_bounds_that_meet_or_cross(npu, high, second):
    graph = f"g (int32[7] x) => (int32[] y) {{ a = Min(x, high)  y = {second} }}"
    npu.assert_matches_cpu(model(graph, high=np.int32(high), low=np.int32(0)), {"x": integers(7)})


def test_an_8_bit_convolution_that_scales_each_channel_into_another_range(npu):
    graph = """g (uint8[1,2,2,2] x) => (float[] y) {
        real = DequantizeLinear(x, scale, middle)  w = DequantizeLinear(stored, scale)  c = Conv<group=2>(real, w)
        q = QuantizeLinear(c, scale, low)  y = DequantizeLinear(q, scale, low) }"""
    constants = {"scale": np.float32(0.01), "middle": np.uint8(128), "low": np.uint8(45)}
    graph = model(graph, 21, stored=np.full((2, 1, 1, 1), -100, np.int8), **constants)
    npu.assert_matches_cpu(graph, {"x": np.arange(8).reshape(1, 2, 2, 2) * 20}, options={"soc_model": "SM8450"})


def several(npu, parts, opset=18, **limits):
    """Checks many layers in one graph. Each is its nodes from x to y, x's shape and its constants."""
    inputs, nodes, constants = [], [], {}
    for index, (text, shape, own) in enumerate(parts):
        inputs.append(f"float{list(shape)} x{index}")
        nodes.append(text.replace("@", str(index)))
        constants |= {f"{name}{index}": value for name, value in own.items()}
    outputs = ", ".join(f"y{index}" for index in range(len(inputs)))
    graph = model(f"g ({', '.join(inputs)}) => ({outputs}) {{ {'  '.join(nodes)} }}", opset, **constants)
    npu.assert_matches_cpu(graph, **{"atol": 0.005} | limits)


def test_rms_norms_of_many_heights_and_widths_beside_each_other(npu):
    leading = [(9, 1), (10, 4), (12, 33), (2, 16), (13, 4), (18, 8), (2, 11, 3)]
    shapes = [(*axes, width) for axes in leading for width in (8, 32, 120)]
    several(npu, [("y@ = RMSNormalization(x@, s@)", shape, {"s": normal(shape[-1])}) for shape in shapes], 23)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_borders_of_images_on_any_sides(npu, mode):
    sides = [(1, 1, 1, 1), (0, 0, 1, 1), (1, 0, 4, 2), (0, 2, 1, 0), (3, 3, 3, 3)]
    parts = [
        (f'y@ = Pad<mode="{mode}">(x@, p@)', shape, {"p": [0, 0, top, left, 0, 0, bottom, right]})
        for shape in [(1, 3, 20, 20), (2, 33, 8, 9)]
        for top, left, bottom, right in sides
    ]
    several(npu, parts)


def test_short_lines_with_wide_pads(npu):
    parts = [
        (
            f"y@ = Conv<dilations=[{dilation}], pads={[dilation * (kernel // 2)] * 2}, group={groups}>(x@, w@, b@)",
            (batch, 8, length),
            {"w": normal(8, 8 // groups, kernel, scale=0.1), "b": normal(8)},
        )
        for batch, length, kernel, dilation in [(2, 8, 5, 5), (1, 104, 11, 3), (1, 256, 31, 5), (1, 400, 87, 2)]
        for groups in (1, 2, 8)
    ]
    several(npu, parts)


@pytest.mark.parametrize("dilations", [(2, 2), (1, 2), (2, 1)], ids=str)
def test_a_long_dilated_depthwise_convolution_before_an_offset(npu, dilations):
    pads = [4 * dilation for dilation in dilations] * 2
    text = f"c@ = Conv<group=16, dilations={list(dilations)}, pads={pads}>(x@, w@)  y@ = Add(c@, b@)"
    several(npu, [(text, (1, 16, 16, 16), {"w": normal(16, 1, 9, 9, scale=0.1), "b": normal(16, 1, 1)})])


def test_asymmetric_linear_resizes_of_odd_widths(npu):
    text = 'y@ = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(x@, "", s@)'
    sizes = [(1, 2), (17, 2), (9, 4), (5, 8), (13, 8)]
    several(npu, [(text, (1, 4, 3, width), {"s": np.float32([1, 1, times, times])}) for width, times in sizes])


@pytest.mark.parametrize("before", ["MatMul(x, w)", "Add(x, x)", "Gemm(x, w, b)"])
def test_the_tanh_of_a_small_product_or_sum(npu, before):
    graph = f"g (float[64,32] x) => (y) {{ m = {before}  y = Tanh(m) }}"
    graph = model(graph, w=normal(32, 32, scale=0.17), b=normal(32, scale=0.01))
    npu.assert_matches_cpu(graph, {"x": normal(64, 32, scale=0.03)}, atol=0, rtol=0.005)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("begin", "end", "pads"), [(0, 8, [0, 0, 0, 1]), (2, 9, [0, 1, 0, 1])], ids=str)
def test_a_border_where_integers_were_cut_off(npu, dtype, begin, end, pads):
    graph = f"g ({np.dtype(dtype).name}[4,9] x) => (y) {{ s = Slice(x, begin, end, last)  y = Pad(s, pads) }}"
    npu.assert_matches_cpu(model(graph, begin=[begin], end=[end], last=[1], pads=pads), {"x": integers(4, 9)})


@pytest.mark.parametrize(("dtype", "then"), [("float", "Softmax"), ("float16", "Identity"), ("float16", "Tanh")])
@pytest.mark.parametrize(("axis", "front", "back"), [(0, 1, 1), (1, 2, 0), (2, 0, 1)])
def test_a_border_where_floats_were_cut_off(npu, dtype, then, axis, front, back):
    graph = (
        f'g ({dtype}[8,8,16] x) => (y) {{ s = Slice(x, begin, end, axis)  p = Pad(s, pads, "", axis)  y = {then}(p) }}'
    )
    npu.assert_matches_cpu(model(graph, begin=[front], end=[-back or 99], axis=[axis], pads=[front, back]))


@pytest.mark.parametrize("constants", [[], [1]], ids=["live", "constant"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((6, 128, 512), 2), ((2, 70000), 1), ((4, 512, 128), 1), ((2, 3, 90, 512), 3)]
)
def test_elements_of_a_large_tensor(npu, shape, axis, constants):
    picked = (*shape[:axis], 5, *shape[axis + 1 :])
    indices = integers(*picked, low=-shape[axis], high=shape[axis])
    check_node(npu, "GatherElements", [normal(*shape), indices], constants=constants, axis=axis)


def test_an_index_beyond_its_row_of_a_large_tensor_fails_the_run(npu):
    graph = model("g (float[4,128,512] x, int64[4,128,2] i) => (float[4,128,2] y) { y = GatherElements<axis=2>(x, i) }")
    indices = np.zeros((4, 128, 2), np.int64)
    indices[1, 3, 1] = 512
    with pytest.raises(Exception, match="out of range"):
        npu.session(graph, fallback=False).run(None, {"x": normal(4, 128, 512), "i": indices})


@pytest.mark.parametrize("strides", [(2, 2), (3, 3), (1, 2), (2, 1), (3, 1), (5, 5), (4, 3)], ids=str)
@pytest.mark.parametrize("kernel", [(9, 9), (3, 9), (9, 1), (3, 17)], ids=str)
def test_an_average_of_8n_plus_1_with_strides(npu, kernel, strides):
    check_node(npu, "AveragePool", [normal(1, 4, 21, 22)], kernel_shape=kernel, strides=strides)


@pytest.mark.parametrize(("channels", "constants"), [(144, [1]), (33, []), (300, [1])])
def test_a_depthwise_kernel_of_9_by_9_with_strides(npu, channels, constants):
    inputs = [normal(1, channels, 13, 14), normal(channels, 1, 9, 9, scale=0.1)]
    check_node(npu, "Conv", inputs, constants=constants, group=channels, strides=[2, 2], pads=[4, 4, 4, 4])


@pytest.mark.parametrize(
    ("table", "picked"), [((3, 5000), (6, 40, 16)), ((3, 5000), (240, 16)), ((99,), (2, 3, 40, 16))]
)
def test_single_elements_for_indices_of_several_axes(npu, table, picked):
    check_node(npu, "Gather", [normal(*table), integers(*picked, low=0, high=table[-1])], axis=-1)


@pytest.mark.parametrize("shape", [(2000, 24), (3000, 32), (2, 1600, 16)], ids=str)
def test_a_running_sum_over_many_rows(npu, shape):
    check_node(npu, "CumSum", [normal(*shape, scale=0.1), np.int64(-2)], constants=[1], atol=0.05)


@pytest.mark.parametrize("then", ["y = Pow(t, three)", "n = Abs(t)  y = Sub(a, n)", "n = Add(three, t)  y = Mul(n, a)"])
def test_floats_that_read_a_tiled_column(npu, then):
    graph = f"g (float[3,2,1] a, float[3,2,1] x) => (float[] y) {{ m = Mul(x, a)  t = Tile(m, r)  {then} }}"
    constants = {"three": np.float32([[3]])} if "three" in then else {}
    npu.assert_matches_cpu(model(graph, r=[1, 1, 2], **constants), atol=0.01)


@pytest.mark.parametrize("op_type", ["ReduceMean", "ReduceSum"])
@pytest.mark.parametrize("coarseness", [1, 12])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2, 8192), [1]), ((2, 32769), [1]), ((70001, 3), [0]), ((1, 63, 2048), [1, 2]), ((2, 40009, 2), [0, 1])],
    ids=str,
)
def test_a_long_16_bit_reduction(npu, shape, axes, coarseness, op_type):
    step = 1e-5 * coarseness * (np.prod([shape[axis] for axis in axes]) if op_type == "ReduceSum" else 1)
    x = around(55000, 8000, *shape, dtype=np.uint16), 1e-5, 0
    graph, feed = on_stored(f"r = {op_type}(x, axes)", (step, np.uint16(0)), x=x, axes=axes)
    assert float_ops(npu.assert_matches_cpu(graph, feed, atol=3.5 * step, rtol=0.001).report) == ["Dequantize"]


@pytest.mark.parametrize("image", [(10, 10), (9, 40), (12, 12), (20, 4), (13, 13)], ids=str)
def test_a_16_bit_swish_after_a_convolution(npu, image):
    body = """c = Conv(x, w)  n = QuantizeLinear(c, x_scale, x_zero)  o = DequantizeLinear(n, x_scale, x_zero)
        s = Sigmoid(o)  p = QuantizeLinear(s, unit, zero)  d = DequantizeLinear(p, unit, zero)  r = Mul(o, d)"""
    x = around(32000, 30000, 1, 8, *image, dtype=np.uint16), 1e-4, 32000
    operands = {"x": x, "w": (around(0, 127, 8, 8, 1, 1, dtype=np.int8), 0.001, 0)}
    graph, feed = on_stored(body, (1e-4, np.uint16(10000)), unit=np.float32(2**-16), zero=np.uint16(0), **operands)
    report = npu.assert_matches_cpu(graph, feed, atol=0.001, rtol=0.002).report
    assert ("swish_height_16_bit" in report["partitions"][0]["guards"]) == (image != (13, 13))


@pytest.mark.parametrize("kernel", [[3, 1], [1, 3], [5, 3]], ids=str)
def test_a_quantised_oblong_average_with_strides_of_2_needs_no_floats(npu, kernel):
    pads = [size // 2 for size in kernel] * 2
    pool = f"r = AveragePool<kernel_shape={kernel}, pads={pads}, strides=[2,2], ceil_mode=1, count_include_pad=1>(x)"
    graph, feed = on_stored(pool, (0.02, np.uint8(121)), x=(around(121, 100, 1, 13, 16, 23), 0.02, 121))
    assert float_ops(npu.assert_matches_cpu(graph, feed, atol=0.023, rtol=0).report) == ["Dequantize"]


@pytest.mark.parametrize(("line", "image"), [([1, 16], [1, 4, 4, 8]), ([16, 1], [2, 8, 8])], ids=str)
def test_a_padded_line_that_is_cut_into_rows_after_its_convolution(npu, line, image):
    graph = f"""g (float{[1, 8, *line]} x) => (float[] y) {{
        c = Conv<pads=[1,1,1,1]>(x, w)  t = Transpose<perm=[0,2,3,1]>(c)  r = Reshape(t, image)  y = Abs(r) }}"""
    npu.assert_matches_cpu(model(graph, w=normal(8, 8, 3, 3, scale=0.2), image=image))


def requantised(source, result, encoding):
    step = f"{encoding}_scale, {encoding}_zero"
    return f" {result}_q = QuantizeLinear({source}, {step})  {result} = DequantizeLinear({result}_q, {step}) "


def test_quantised_slopes_along_rows_after_a_product_and_its_bias(npu):
    body = "p = MatMul(x, w)" + requantised("p", "a", "y") + "s = Add(a, wb)" + requantised("s", "b", "c")
    operands = {"x": (around(128, 100, 1, 59, 32), 0.02, 128), "w": (around(0, 127, 32, 64, dtype=np.int8), 0.003, 0)}
    operands |= {"wb": (around(128, 100, 64), 0.005, 128), "ws": (around(100, 90, 59, 1), 0.003, 0)}
    operands |= {"c_scale": np.float32(0.05), "c_zero": np.uint8(128)}
    npu.assert_matches_cpu(*on_stored(body + "r = PRelu(b, ws)", (0.05, np.uint8(128)), **operands), atol=0.11)


def test_a_convolution_keeps_the_clipping_of_signed_16_bit_activations(npu):
    body = "p = MaxPool<kernel_shape=[2,2]>(x)" + requantised("p", "a", "c") + "r = Conv(a, w)"
    operands = {"x": (around(0, 30000, 1, 3, 9, 9, dtype=np.int16), 1.5e-5, -2431)}
    operands |= {"w": (around(0, 127, 3, 3, 3, 3, dtype=np.int8), [0.002, 0.003, 0.001], 0)}
    operands |= {"c_scale": np.float32(2.9e-5), "c_zero": np.int16(-23587)}
    npu.assert_matches_cpu(*on_stored(body, (5e-5, np.int16(0)), **operands), atol=0.003)


@pytest.mark.parametrize("step", [0.01, 2.57e-7])
@pytest.mark.parametrize("between", ["Concat<axis=1>(a, b)", "Transpose(a)"])
def test_floats_that_are_quantised_moved_and_dequantised_are_clipped(npu, between, step):
    body = requantised("x", "a", "c") + requantised("v", "b", "c") + f"m = {between}" + requantised("m", "y", "c")
    graph = f"g (float[4,256] x, float[4,256] v) => (float[] y, float[] b) {{ {body} }}"
    graph = model(graph, 21, c_scale=np.float32(step), c_zero=np.uint8(124))
    feed = {"x": normal(4, 256, scale=300 * step), "v": normal(4, 256, scale=300 * step, seed=1)}
    npu.assert_matches_cpu(graph, feed, atol=1.5 * step, rtol=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_quantised_product_of_a_single_padded_row(npu, dtype):
    middle = np.iinfo(dtype).max // 2
    body = "p = Pad(x, pads)" + requantised("p", "a", "x") + "r = MatMul(a, w)"
    x, w = (around(middle, middle, 7, dtype=dtype), 1 / middle, middle), (around(0, 127, 8, 2, dtype=np.int8), 0.005, 0)
    npu.assert_matches_cpu(*on_stored(body, (2 / middle, dtype(middle)), x=x, w=w, pads=[0, 1]), atol=0.02)


@pytest.mark.parametrize("window", ["[5,3], pads=[2,1,2,1]", "[13,7], pads=[6,3,6,3]"])
def test_a_padded_oblong_maximum_of_bytes_with_strides_of_2(npu, window):
    pool, x = f"r = MaxPool<strides=[2,2], kernel_shape={window}>(x)", (around(135, 20, 1, 8, 28, 16), 0.1, 135)
    npu.assert_matches_cpu(*on_stored(pool, (0.05, np.uint8(0)), x=x))


@pytest.mark.parametrize("pads", [[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 2]], ids=str)
@pytest.mark.parametrize("window", ["Conv<pads=[1,1,1,1]>(c, w)", "ConvTranspose<strides=[2,2]>(c, w)"])
def test_a_window_over_an_image_that_is_padded_with_its_edges(npu, window, pads):
    graph = f'g (float[1,3,16,39] x) => (float[] y) {{ c = Pad<mode="edge">(x, p)  y = {window} }}'
    npu.assert_matches_cpu(model(graph, p=np.int64([0, 0, *pads[:2], 0, 0, *pads[2:]]), w=normal(3, 3, 2, 2)))


@pytest.mark.parametrize("between", ["Identity", "Gelu"])
@pytest.mark.parametrize(
    ("stacked", "images"),
    [([1, 8, 4, 64], [2, 4, 4, 64]), ([32, 128], [2, 4, 4, 128]), ([1, 14, 7, 64], [2, 7, 7, 64])],
)
@pytest.mark.parametrize("kernel", [None, (3, 3), (1, 3)])
def test_a_window_stays_within_its_image_of_a_reshaped_sum(npu, stacked, images, between, kernel):
    window = "Conv(t, w)" if kernel else "AveragePool<kernel_shape=[2,2], strides=[2,2]>(t)"
    graph = f"""g (float{stacked} x, float{stacked} z) => (float[] y) {{
        s = Add(x, z)  a = {between}(s)  r = Reshape(a, images)  t = Transpose<perm=[0,3,1,2]>(r)  y = {window} }}"""
    weights = {"w": normal(images[-1], images[-1], *kernel, scale=0.03)} if kernel else {}
    npu.assert_matches_cpu(model(graph, 20, images=images, **weights), atol=0.01)
