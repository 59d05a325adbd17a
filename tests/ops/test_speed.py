"""Each rewrite for speed gives the original's results, and holds back outside its conditions."""

import numpy as np
import pytest
from graphs import integers, model, normal, one_node
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper
from qdq import S8, U8, U16, output_step, quantized
from rewriting import attention, check, rewrites_of

few = settings(max_examples=8)


def convolution(shape, weights, **attributes):
    kernel = normal(*weights, scale=np.prod(weights[1:]) ** -0.5)
    return one_node("Conv", [normal(*shape), kernel, normal(weights[0])], constants=[1, 2], **attributes)


@pytest.mark.parametrize(
    ("rows", "width", "applies"), [(33000, 128, True), (44000, 96, True), (90000, 48, False), (32000, 128, False)]
)
def test_split_tables(npu, rows, width, applies):
    graph, feed = one_node("Gather", [normal(rows, width), integers(2, 3, low=-rows, high=rows)], constants=[0])
    check(npu, "split_tables", graph, feed, applies=applies)
    with pytest.raises(Exception, match="out of range"):
        npu.session(graph).run(None, {"in1": np.full((2, 3), rows)})


@pytest.mark.parametrize("zero", [0, 21357, 65535])
def test_split_tables_keeps_every_step_of_16_bits(npu, zero):
    graph = """g (int64[40] i) => (uint16[40,128] y) {
        all = DequantizeLinear(table, scale, zero)  rows = Gather(all, i)  y = QuantizeLinear(rows, scale, zero) }"""
    table = integers(66000, 128, low=0, high=65536, dtype=np.uint16)
    constants = {"table": table, "scale": np.float32(2e-5), "zero": np.uint16(zero)}
    result = check(
        npu, "split_tables", model(graph, 21, **constants), {"i": integers(40, low=0, high=66000)}, soc_model=77
    )
    assert result.report["partitions"][0]["estimate"]["unpriced_ops"] == 0


@pytest.mark.parametrize(("dtype", "applies"), [(np.uint8, True), (np.int16, False)])
def test_dequantize_rows(npu, dtype, applies):
    graph = "g (int64[5] i) => (float[5,8] y) { rows = Gather(table, i)  y = DequantizeLinear(rows, scale, zero) }"
    constants = {"table": integers(9, 8, low=0, high=256, dtype=dtype), "scale": np.float32(0.01), "zero": dtype(100)}
    check(npu, "dequantize_rows", model(graph, 21, **constants), {"i": [0, 8, -1, 3, 3]}, applies=applies)


@pytest.mark.parametrize(("rows", "applies"), [(32, True), (4, False)])
def test_widen_weights(npu, rows, applies):
    graph = f"g (float[{rows},32] x) => (float[{rows},16] y) {{ w = DequantizeLinear(steps, scale)  y = MatMul(x, w) }}"
    constants = {"steps": integers(32, 16, dtype=np.int8), "scale": np.float32(0.01)}
    result = check(npu, "widen_weights", model(graph, **constants), applies=applies, atol=0.01)
    assert any("const int8" in op["text"] for op in result.report["partitions"][0]["ops"]) != applies


@pytest.mark.parametrize(
    ("addend", "outputs", "applies"),
    [([8], "", True), ([1], "", True), ([3, 1], "", False), ([8], ", float[] p", False)],
)
def test_fold_biases(npu, addend, outputs, applies):
    graph = f"g (float[2,3,4] x) => (float[] y{outputs}) {{ f = MatMul(x, w)  p = Add(f, b)  y = Add(c, p) }}"
    check(npu, "fold_biases", model(graph, w=normal(4, 8), b=normal(8), c=normal(*addend, seed=1)), applies=applies)


@pytest.mark.parametrize(("scale", "applies"), [(0.25, True), (0.001, False), (-0.25, False), (1.5, False)])
def test_fold_scales(npu, scale, applies):
    result = check(npu, "fold_scales", attention(6, 2, 4, scale=scale), applies=applies)
    assert "scale" in {name for op in result.report["partitions"][0]["ops"] for name in op["origin"]}


def test_fold_scales_and_split_heads_in_a_quantised_model(npu):
    feed = {"x": normal(1, 128, 16), "mask": normal(1, 1, 1, 128)}
    graph = quantized(attention(128, 5, 32, bias="Reshape({0}f, joined)"), feed, U16)
    assert "split_heads" in rewrites_of(check(npu, "fold_scales", graph, feed, atol=0.01))


@pytest.mark.parametrize(("factor", "applies"), [(2, True), (0.001, False)])
def test_merge_affine(npu, factor, applies):
    graph = "g (float[1,4,3,3] x) => (float[] y) { p = Mul(x, a)  q = Add(p, b)  r = Mul(q, a)  y = Add(r, d) }"
    constants = {"a": np.linspace(factor, 2 * factor, 4, dtype="f").reshape(4, 1, 1), "b": normal(4, 1, 1)}
    check(npu, "merge_affine", model(graph, **constants, d=normal(4, 1, 1, seed=1)), applies=applies, atol=0.02)


@pytest.mark.parametrize(
    ("axis", "size", "root_share", "applies"),
    [(-1, 1, 1, True), (1, 1, 1, False), (-1, 50, 1, False), (-1, 1, 0.7, False)],
)
def test_fuse_quantized_norms(npu, axis, size, root_share, applies):
    graph = """g (float[1,24,32] x) => (float[1,24,32] y) {
        m = ReduceMean(x, axes)  c = Sub(x, m)  s = Mul(c, c)  v = ReduceMean(s, axes)  e = Add(v, epsilon)
        r = Sqrt(e)  n = Div(c, r)  g = Mul(n, gain)  y = Add(g, shift) }"""
    constants = {"axes": [axis], "epsilon": np.float32(1e-5), "gain": normal(32), "shift": normal(32, seed=1)}
    feed = {"x": normal(1, 24, 32, scale=size)}
    graph = quantized(model(graph, **constants), feed, U16)
    [scale] = [tensor for tensor in graph.graph.initializer if tensor.name == "r_scale"]
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(root_share), scale.name))
    check(npu, "fuse_quantized_norms", graph, feed, applies=applies, atol=max(0.01, output_step(graph)))


@few
@given(st.sampled_from([2, 3, 4, 8]), st.sampled_from([2, 6, 16]), st.sampled_from([3, 8, 16]), st.sampled_from([1, 3]))
def test_dense_groups(npu, groups, depth, width, kernel):
    check(
        npu,
        "dense_groups",
        *convolution((1, groups * depth, 5, 6), (groups * width, depth, kernel, kernel), group=groups),
    )


def test_dense_groups_holds_back_where_groups_fill_vectors(npu):
    check(npu, "dense_groups", *convolution((1, 64, 3, 3), (64, 32, 1, 1), group=2), applies=False)


@pytest.mark.parametrize(
    ("before", "perm", "applies"),
    [
        ("c = Conv(x, w)  r = Relu(c)", [0, 2, 1, 3, 4], True),
        ("c = Conv(x, w)  r = Add(c, x)", [0, 2, 1, 3, 4], True),
        ("c = Conv(x, w)  r = Relu(c)", [1, 0, 2, 3, 4], False),
        ("c = Conv(x, w)  r = Relu(c)", [0, 1, 2, 4, 3], False),
    ],
)
def test_fold_shuffles(npu, before, perm, applies):
    graph = f"""g (float[2,12,4,4] x) => (float[] y) {{ {before}
        s = Reshape(r, blocks)  t = Transpose<perm={perm}>(s)  u = Reshape(t, planes)  y = Conv(u, w) }}"""
    constants = {"w": normal(12, 12, 1, 1, scale=0.3), "blocks": [2, 3, 4, 4, 4], "planes": [2, 12, 4, 4]}
    check(npu, "fold_shuffles", model(graph, **constants), applies=applies, atol=0.01)


@pytest.mark.parametrize(
    ("steps", "filters", "applies"),
    [
        ("c = Conv(x, w, b)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)", 8, True),
        ("c = Conv(x, w, b)  y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(c)", 8, False),
        ("p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)  y = Conv(p, w, b)", 8, True),
        ("p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)  y = Conv(p, w, b)", 8, True),
        ("p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)  y = Conv(p, w, b)", 16, False),
    ],
)
def test_order_pools(npu, steps, filters, applies):
    graph = model(
        f"g (float[1,16,6,8] x) => (float[] y) {{ {steps} }}", w=normal(filters, 16, 1, 1, scale=0.3), b=normal(filters)
    )
    check(npu, "order_pools", graph, applies=applies)


@pytest.mark.parametrize(
    ("sides", "applies"),
    [(sides, True) for sides in [(2, 2), (1, 3), (4, 3), (7, 7), (16, 16), (40, 40)]]
    + [((4, 5), False), ((34, 34), False)],
)
def test_pool_for_mean(npu, sides, applies):
    graph = f"g (float[2,32,{sides[0]},{sides[1]}] x) => (float[] y) {{ c = Conv(x, w, b)  y = GlobalAveragePool(c) }}"
    # The sum is beyond FP16.
    constants = {"w": normal(32, 32, 1, 1, scale=0.2), "b": normal(32, scale=5000)}
    check(npu, "pool_for_mean", model(graph, **constants), applies=applies)


@pytest.mark.parametrize("side", [2, 7])
@pytest.mark.parametrize("pool", ["GlobalAveragePool", "AveragePool<kernel_shape=[{0},{0}], strides=[{0},{0}]>"])
def test_the_averages_of_a_batch_cost_about_as_much_as_its_images_apart(npu, side, pool):
    def cycles(batch):
        graph = f"""g (float[{batch},64,{side},{side}] x) => (float[] y) {{
            c = Conv(x, w)  r = Relu(c)  m = {pool.format(side)}(r)  f = Flatten(m)  y = Gemm(f, v) }}"""
        proto = model(graph, w=normal(1024, 64, 1, 1, scale=0.1), v=normal(1024, 100, scale=0.05))
        return npu.assert_matches_cpu(proto, atol=0.005, options={"soc_model": 77}).report["partitions"][0]["estimate"]

    assert cycles(4)["cycles"] < 8 * cycles(1)["cycles"]


@pytest.mark.parametrize("sides", [(1, 2), (2, 2), (3, 3), (4, 3)])
@pytest.mark.parametrize("pool", ["GlobalAveragePool", "AveragePool<kernel_shape=[{},{}]>"])
def test_the_average_of_a_few_pixels_costs_no_more_than_that_of_many(npu, sides, pool):
    def cycles(height, width):
        graph = f"""g (float[1,64,{height},{width}] x) => (float[] y) {{
            c = Conv(x, w)  r = Relu(c)  m = {pool.format(height, width)}(r)  y = Conv(m, v) }}"""
        proto = model(graph, w=normal(512, 64, 1, 1, scale=0.1), v=normal(128, 512, 1, 1, scale=0.05))
        return npu.assert_matches_cpu(proto, atol=0.005, options={"soc_model": 77}).report["partitions"][0]["estimate"]

    assert cycles(*sides)["cycles"] < 1.5 * cycles(7, 7)["cycles"]


@few
@given(
    st.integers(1, 4), st.sampled_from([(2, 0, 0), (3, 0, 0), (3, 1, 1), (3, 0, 1), (4, 1, 1), (5, 2, 2), (7, 3, 3)])
)
def test_space_to_depth(npu, channels, window):
    kernel, before, after = window
    attributes = {"strides": [2, 2], "pads": [before, before, after, after]}
    check(npu, "space_to_depth", *convolution((1, channels, 32, 36), (8, channels, kernel, kernel), **attributes))


@pytest.mark.parametrize("per_channel", [False, True])
def test_space_to_depth_and_dense_groups_in_a_quantised_model(npu, per_channel):
    graph = """g (float[1,3,32,32] x) => (float[] y) {
        c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)  y = Conv<group=2>(c, v) }"""
    feed = {"x": normal(1, 3, 32, 32)}
    constants = {"w": normal(8, 3, 3, 3, scale=0.2), "v": normal(8, 4, 1, 1, scale=0.4)}
    graph = quantized(model(graph, **constants), feed, weights=S8 if per_channel else U8, per_channel=per_channel)
    assert "dense_groups" in rewrites_of(check(npu, "space_to_depth", graph, feed, atol=2.01 * output_step(graph)))


@pytest.mark.parametrize(("shape", "stride"), [((1, 3, 33, 32), 2), ((1, 16, 32, 32), 2), ((1, 3, 32, 32), 1)])
def test_space_to_depth_holds_back(npu, shape, stride):
    check(npu, "space_to_depth", *convolution(shape, (4, shape[1], 3, 3), strides=[stride] * 2), applies=False)


@given(
    st.integers(1, 2),
    st.sampled_from([600, 601, 640, 713]),
    st.sampled_from([1, 2, 3, 7]),
    st.sampled_from([(1, 1), (2, 1), (3, 1), (1, 3)]),
    st.booleans(),
    st.sampled_from([1, 4]),
)
def test_fold_rows(npu, batch, length, kernel, steps, is_padded, groups):
    stride, dilation = steps
    attributes = {"strides": [stride], "dilations": [dilation], "pads": [kernel // 2 * dilation * is_padded] * 2}
    check(npu, "fold_rows", *convolution((batch, 4, length), (4, 4 // groups, kernel), group=groups, **attributes))


def test_fold_rows_stays_folded_between_convolutions(npu):
    graph = """g (float[1,8,400] x, float[1,1,400] mask) => (float[] y) {
        a = Conv<pads=[1,1]>(x, w)  b = Tanh(a)  m = Mul(b, mask)  s = Add(m, x)
        y = Conv<pads=[1,1], strides=[2]>(s, w) }"""
    ops = check(npu, "fold_rows", model(graph, w=normal(8, 8, 3, scale=0.2)), atol=0.01).report["partitions"][0]["ops"]
    assert all(op["text"].partition(":")[2].startswith("float32[1,8,50,") for op in ops if op["type"] == "Tanh")
    check(npu, "fold_rows", *convolution((1, 4, 100), (4, 4, 3)), applies=False)


@pytest.mark.parametrize(("gains", "outputs", "applies"), [(1, "", True), (1e-6, "", False), (1, ", float[] p", False)])
def test_fold_gains(npu, gains, outputs, applies):
    graph = f"""g (float[2,3,16] x) => (float[] y{outputs}) {{
        f = MatMul(x, w)  p = Add(f, b)  s = Mul(p, g)  y = Add(s, b) }}"""
    constants = {"w": normal(16, 8, scale=0.3), "b": normal(8), "g": normal(8, scale=gains, seed=1)}
    result = check(npu, "fold_gains", model(graph, **constants), applies=applies)
    assert (set(result.op_types) == {"FullyConnected", "Reshape"}) == applies


@pytest.mark.parametrize(("copies", "applies"), [([3, 5, 10], True), ([3, 5, 1], False)])
def test_broadcast_for_tile(npu, copies, applies):
    graph = f"""g (float[3,5,10] x, float[3,{5 if applies else 1},1] n) => (float[] y) {{
        e = Expand(n, copies)  a = Abs(e)  d = Add(a, one)  y = Div(x, d) }}"""
    result = check(npu, "broadcast_for_tile", model(graph, copies=copies, one=np.float32(1)), applies=applies)
    assert ("Tile" in result.op_types) != applies


@pytest.mark.parametrize(
    ("middle", "shape", "applies"),
    [
        ("Relu(r)", [1, 8, 24], True),
        ("Identity(r)", [1, 8, 24], True),
        ("Relu(r)", [1, 16, 12], False),
        ("Softmax(r)", [1, 8, 24], False),
    ],
)
def test_cancel_transposes(npu, middle, shape, applies):
    graph = f"""g (float[1,8,4,6] x) => (float[] y) {{
        c = Conv(x, w)  r = Reshape(c, shape)  a = {middle}  t = Transpose<perm=[0,2,1]>(a)  y = MatMul(t, v) }}"""
    constants = {"w": normal(8, 8, 1, 1, scale=0.3), "shape": shape, "v": normal(shape[1], 4, scale=0.3)}
    result = check(npu, "cancel_transposes", model(graph, **constants), applies=applies)
    assert (result.op_types.count("Transpose") == 1) == applies


def test_a_transpose_sinks_only_where_that_adds_none(npu):
    layer = "n{0} = LayerNormalization(h{0}, g)  m{0} = MatMul(n{0}, w)  h{1} = Add(h{0}, m{0})  "
    layers = "".join(layer.format(index, index + 1) for index in range(4))
    graph = f"g (float[1,16,8] x) => (float[] h4) {{ h0 = Transpose<perm=[0,2,1]>(x)  {layers} }}"
    result = npu.assert_matches_cpu(model(graph, g=normal(16), w=normal(16, 16, scale=0.2)), atol=0.02)
    assert result.op_types.count("Transpose") == 1


@pytest.mark.parametrize(
    ("shape", "dilation", "pads", "applies"),
    [
        ((8, 8), 12, [12] * 4, True),
        ((5, 30), 6, [6] * 4, True),
        ((4, 4), 5, [5, 10, 5, 0], True),
        ((8, 8), 7, [7] * 4, False),
    ],
)
def test_crop_kernels(npu, shape, dilation, pads, applies):
    graph, feed = convolution((1, 8, *shape), (4, 8, 3, 3), dilations=[dilation] * 2, pads=pads)
    check(npu, "crop_kernels", graph, feed, applies=applies)


@pytest.mark.parametrize(("channels", "dilation", "applies"), [(650, 4, True), (320, 4, False), (352, 3, False)])
def test_split_dilated(npu, channels, dilation, applies):
    graph, feed = convolution((1, channels, 9, 10), (4, channels, 3, 3), dilations=[dilation] * 2, pads=[dilation] * 4)
    check(npu, "split_dilated", graph, feed, applies=applies)


@pytest.mark.parametrize(
    ("shape", "scale", "pad", "applies"),
    [
        ((1, 8, 14, 14), 2, 1, True),
        ((2, 33, 9, 23), 2, 1, True),
        ((1, 8, 14, 14), 3, 1, False),
        ((1, 8, 14, 14), 2, 0, False),
        ((1, 8, 6, 6), 2, 1, False),
    ],
)
def test_fold_upsampling(npu, shape, scale, pad, applies):
    graph = (
        f"g (float{list(shape)} x) => (float[] y) {{ u = Resize(x, , scales)  y = Conv<pads={[pad] * 4}>(u, w, b) }}"
    )
    constants = {"scales": np.float32([1, 1, scale, scale]), "w": normal(5, shape[1], 3, 3, scale=0.1), "b": normal(5)}
    check(npu, "fold_upsampling", model(graph, **constants), applies=applies)


@pytest.mark.parametrize(
    ("shape", "kernel", "groups", "applies"),
    [((6, 8, 5), 3, 1, True), ((32, 8, 9), 5, 8, True), ((3, 8, 9), 3, 1, False), ((6, 8, 1), 1, 1, False)],
)
def test_batch_as_rows(npu, shape, kernel, groups, applies):
    graph, feed = convolution(shape, (8, 8 // groups, kernel), group=groups, pads=[kernel // 2] * 2)
    check(npu, "batch_as_rows", graph, feed, applies=applies)


@pytest.mark.parametrize(
    ("rows", "gate", "applies"),
    [
        ("1,25", "Relu", True),
        ("3,7", "Tanh", True),
        ("1,64", "Sigmoid", True),
        ("1,64", "Relu", False),
        ("1,8", "Sigmoid", False),
        ("1,50", "Sigmoid", False),
    ],
)
def test_fold_tokens(npu, rows, gate, applies):
    graph = f"""g (float[{rows},32] x, float[{rows},1] keep) => (float[] y) {{
        p = MatMul(x, up)  s = {gate}(p)  m = Mul(p, s)  o = MatMul(m, down)  k = Mul(o, keep)  a = Add(k, x)
        y = LayerNormalization(a, gain) }}"""
    constants = {"up": normal(32, 64, scale=0.2), "down": normal(64, 32, scale=0.1), "gain": normal(32)}
    check(npu, "fold_tokens", model(graph, **constants), applies=applies, atol=0.01)


def test_fold_tokens_fills_lines_with_rows_that_raise_no_alarm(npu):
    graph = "g (float[19,8] x) => (float[] y) { p = MatMul(x, w)  y = Div(one, p) }"
    constants = {"w": 1 + np.abs(normal(8, 8)), "one": np.float32(1)}
    check(npu, "fold_tokens", model(graph, **constants), {"x": 1 + np.abs(normal(19, 8))})


@pytest.mark.parametrize(("depth", "applies"), [(256, True), (16, False)])
def test_half_weights(npu, depth, applies):
    weights = normal(depth, 128, scale=0.05) * np.float32(1.0003)
    weights[:3, 0] = 1e-6, -3e-5, 40
    check(npu, "half_weights", *one_node("MatMul", [normal(2, depth), weights], constants=[1]), applies=applies)


def test_half_weights_round_to_the_nearest_and_saturate(npu):
    # Of an odd size, since most are converted in vectors and the rest one by one.
    table = normal(1025, 33)
    table[0, :8] = table[-1, -8:] = 0, 1e-8, 2e-7, -3e-5, 1 + 2**-11, 1 + 3 * 2**-11, 65519, -1e9
    graph, feed = one_node("Gather", [table, np.int32([0, 500, 1024])], constants=[0])
    (rows,) = npu.session(graph, verify="off").run(None, feed)
    assert npu.report["partitions"][0]["rewrites"] == ["half_weights"]
    np.testing.assert_array_equal(np.float16(rows), np.float16(np.clip(table[[0, 500, 1024]], -65504, 65504)))


def test_higher_effort_is_for_much_work_and_yields_to_the_option(npu):
    large, _ = convolution((1, 64, 32, 32), (64, 64, 3, 3))
    mode = "htp_graph_finalization_optimization_mode"
    cases = [
        (large, {}, 3),
        (large, {mode: 0}, 0),
        (large, {"disable_rewrites": "all"}, 0),
        (attention(6, 2, 4), {}, 0),
    ]
    only_weights, _ = one_node("MatMul", [normal(1, 2048), normal(2048, 1024)], constants=[1])
    cases += [(only_weights, {}, 0), (attention(256, 3, 64), {}, 3), (attention(257, 3, 64), {}, 0)]
    cases += [(convolution((1, 256, n, n), (2048, 256, 1, 1))[0], {}, effort) for n, effort in ((8, 0), (12, 3))]
    for graph, options, expected in cases:
        npu.session(graph, **options)
        assert npu.report["partitions"][0]["optimization_mode"] == expected


def test_each_is_turned_off_by_its_name(npu):
    graph = attention(6, 2, 4)
    check(npu, "fold_scales", graph, applies=False, disable_rewrites=" Fold_Scales ;split_heads")
    assert "Did you mean 'fold_scales'?" in npu.refusal(graph, disable_rewrites="fold_scale")


def test_a_graph_that_fails_to_compile_is_tried_without_them(npu, shim):
    stem = convolution((1, 3, 32, 32), (4, 3, 3, 3), strides=[2, 2])
    check(npu, "space_to_depth", *stem, applies=False, **shim(fail_op="SpaceToDepth"))


def test_they_lower_the_estimate(npu):
    stem, _ = convolution((1, 3, 64, 64), (32, 3, 7, 7), strides=[2, 2], pads=[3] * 4)
    cycles = []
    for disabled in "", "all":
        npu.session(stem, soc_model=77, disable_rewrites=disabled)
        cycles.append(npu.report["partitions"][0]["estimate"]["cycles"])
    assert cycles[0] < 0.9 * cycles[1]


@pytest.mark.parametrize("chip", [60, 57, 69, 87])
@pytest.mark.parametrize("rows", [1, 25, 77, 128])
def test_a_quick_gelu_is_exact_without_a_clamp(npu, chip, rows):
    graph = f"""g (float[1,{rows},64] x) => (float[] y) {{
        p = MatMul(x, w)  q = Mul(p, k)  s = Sigmoid(q)  y = Mul(p, s) }}"""
    graph = model(graph, w=normal(64, 256, scale=0.2), k=np.float32(1.702))
    result = npu.assert_matches_cpu(graph, rtol=0.003, atol=0.002, options={"soc_model": chip})
    assert "ReluMinMax" not in result.op_types


def test_stand_ins_give_unpriced_ops_a_price(npu):
    graph = model(
        "g (float[128,512] x) => (float[] y) { n = RMSNormalization(x, gain)  y = Elu(n) }", 23, gain=normal(512)
    )
    npu.session(graph, soc_model=77)
    assert npu.report["partitions"][0]["estimate_with_stand_ins"] is None
    (partition,) = npu.assert_matches_cpu(graph, atol=0.01, options={"soc_model": 77, "price_stand_ins": 1}).report[
        "partitions"
    ]
    assert partition["estimate"]["unpriced_ops"] > partition["estimate_with_stand_ins"]["unpriced_ops"] == 0
    assert partition["estimate"]["cycles"] < partition["estimate_with_stand_ins"]["cycles"]


def test_an_epsilon_is_not_folded_into_a_bias(npu):
    graph = "g (float[3,4] x) => (float[] y) { p = Gemm(x, w, b)  y = Add(p, epsilon) }"
    check(npu, "fold_biases", model(graph, w=normal(4, 8), b=normal(8), epsilon=np.float32(1e-5)), applies=False)
