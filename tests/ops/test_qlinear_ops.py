"""The operators that ONNX Runtime's quantiser and optimiser write."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import check_node, integers, model, normal, one_node
from onnxruntime.quantization import QuantFormat, quantize_dynamic, quantize_static
from qdq import S8, U8, OneSample, float_ops, output_step, typed

IMAGE = normal(1, 8, 6, 6)
WITHOUT_FLOATS = {"soc_model": "SM7325"}
# Each goes from the result `c` of a convolution to `r`, and is keyed by an operator that it must become.
BODIES = {
    "QLinearAveragePool": "r = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(c)",
    "QLinearGlobalAveragePool": "r = GlobalAveragePool(c)",
    "QLinearConcat": "s = Sigmoid(c)  r = Concat<axis=1>(c, s, x)",
    "QLinearLeakyRelu": "r = LeakyRelu<alpha=0.2>(c)",
    "QLinearSoftmax": "r = Softmax<axis=1>(c)",
    "QLinearWhere": "r = Where(mask, c, x)",
    "QLinearMatMul": "t = Transpose<perm=[0,1,3,2]>(c)  r = MatMul(t, x)",
    "QGemm": "f = Flatten(c)  r = Gemm<alpha=0.5>(f, u, b)",
    "MaxPool": "r = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,1]>(c)",
    "Pad": "r = Pad(c, pads, half)",
    "Resize": 'r = Resize<mode="linear">(c, , twice)',
    "Split": "a, d = Split<axis=1, num_outputs=2>(c)  r = Mul(a, d)",
    "Gather": "g = Gather(table, rows)  r = Add(c, g)",
}


def in_operator_format(folder, body, activations=U8, **settings):
    graph = model(
        f"""g (float[1,8,6,6] x, bool[6,6] mask, int64[6] rows) => (float[] y) {{
            c = Conv<pads=[1,1,1,1]>(x, w, b)  {body}  y = Add(r, r) }}""",
        w=normal(8, 8, 3, 3, scale=0.1),
        b=normal(8, scale=0.3),
        u=normal(288, 8, scale=0.05),
        table=normal(9, 6),
        pads=[0, 0, 1, 2, 0, 0, 1, 0],
        half=np.float32(0.5),
        twice=np.float32([1, 1, 2, 2]),
    )
    feed = {"x": IMAGE, "mask": normal(6, 6) > 0, "rows": integers(6, low=-9, high=9)}
    source, target = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(typed(graph, feed), source)
    # Without this, it cannot quantise a Where.
    settings["extra_options"] = {"ForceQuantizeNoInputCheck": True}
    quantize_static(source, target, OneSample(feed), QuantFormat.QOperator, activation_type=activations, **settings)
    return onnx.load(target), feed


def optimised(graph, folder):
    settings = ort.SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = str(folder / "optimised.onnx"), 3
    ort.InferenceSession(graph.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return onnx.load(folder / "optimised.onnx")


def check_without_floats(npu, graph, feed):
    edges = ["x_QuantizeLinear", "y_DequantizeLinear"]
    result = npu.assert_matches_cpu(graph, feed, on_cpu=edges, atol=3.01 * output_step(graph), options=WITHOUT_FLOATS)
    assert (float_ops(result.report), len(result.report["partitions"])) == ([], 1)


@pytest.mark.parametrize("op_type", BODIES)
def test_each_operator_runs_on_a_chip_without_floats(npu, tmp_path, op_type):
    graph, feed = in_operator_format(tmp_path, BODIES[op_type], weight_type=U8)
    assert op_type in {node.op_type for node in graph.graph.node}
    check_without_floats(npu, graph, feed)


@pytest.mark.parametrize(("activations", "weights"), [(S8, S8), (U8, U8)], ids=str)
def test_signed_values_and_a_zero_point_for_each_channel(npu, tmp_path, activations, weights):
    body = "p = MaxPool<kernel_shape=[2,2]>(c)  r = Pad(p, pads)"
    # With all 8 bits, the CPU's own sums saturate on processors without VNNI.
    settings = {"weight_type": weights, "per_channel": True, "reduce_range": True}
    check_without_floats(npu, *in_operator_format(tmp_path, body, activations, **settings))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_optimisers_forms_with_channels_last(npu, tmp_path, mode):
    body = f"""p = MaxPool<kernel_shape=[2,2]>(c)  z = Resize<mode="{mode}">(p, , twice)  d = Conv(z, w)
        a = AveragePool<kernel_shape=[2,2]>(d)  r = GlobalAveragePool(a)"""
    graph, feed = in_operator_format(tmp_path, body, weight_type=U8)
    graph = optimised(graph, tmp_path)
    assert "NhwcMaxPool" in {node.op_type for node in graph.graph.node}
    check_without_floats(npu, graph, feed)


def test_a_pool_of_plain_bytes_with_channels_last(npu):
    image = integers(1, 5, 6, 3, low=-128, high=128, dtype=np.int8)
    check_node(npu, "NhwcMaxPool", [image], domain="com.microsoft", kernel_shape=[2, 2])


def test_a_mean_for_which_the_cpu_has_no_kernel(npu):
    x = integers(2, 5, 7, low=0, high=256, dtype=np.uint8)
    inputs = [x, np.float32(0.1), np.uint8(100), np.float32(0.05), np.uint8(80)]
    graph, feed = one_node(
        "QLinearReduceMean", inputs, constants=range(1, 5), domain="com.microsoft", axes=[1], keepdims=0
    )
    [y] = npu.session(graph, fallback=False, **WITHOUT_FLOATS).run(None, feed)
    np.testing.assert_allclose(y, np.clip((x.mean(axis=1) - 100) * 2 + 80, 0, 255), atol=1)


def test_moved_bytes_whose_readers_disagree_keep_their_own_meanings(npu):
    graph = """g (uint8[4,6] x) => (float[] a, float[] b, int32[] c) {
        t = Transpose(x)  a = DequantizeLinear(t, fine)  f = Flatten(x)  b = DequantizeLinear(f, coarse)
        c = Cast<to=6>(t) }"""
    npu.assert_matches_cpu(model(graph, fine=np.float32(0.1), coarse=np.float32(3)))


DYNAMIC = {
    "DynamicQuantizeLSTM": """g (float[5,2,16] x) => (float[5,2,2,4] y, float[2,2,4] h) {
        y, h = LSTM<hidden_size=4, direction="bidirectional">(x, lstm_w, lstm_r) }""",
    "QAttention": """g (float[2,5,16] x) => (float[2,5,16] y) <int32[2] ends = {5, 3}> {
        y = com.microsoft.Attention<num_heads=2>(x, qkv, qkv_bias, ends) }""",
    "QEmbedLayerNormalization": """g (int32[2,5] ids) => (float[2,5,16] y, int32[2] n) {
        y, n = com.microsoft.EmbedLayerNormalization<epsilon=1e-5>(ids, ids, words, places, kinds, gain, shift) }""",
}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("op_type", DYNAMIC)
def test_the_fused_layers_of_a_dynamically_quantised_model(npu, tmp_path, op_type, per_channel):
    graph = model(
        DYNAMIC[op_type],
        lstm_w=normal(2, 16, 16, scale=0.2),
        lstm_r=normal(2, 16, 4, scale=0.3),
        qkv=normal(16, 48, scale=0.2),
        qkv_bias=normal(48, scale=0.2),
        **{name: normal(9, 16, seed=seed) for seed, name in enumerate(["words", "places", "kinds"])},
        gain=normal(16),
        shift=normal(16, seed=1),
    )
    onnx.save(graph, tmp_path / "float.onnx")
    # With all 8 bits, the CPU's own sums saturate on processors without VNNI.
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx", per_channel=per_channel, reduce_range=True)
    graph = onnx.load(tmp_path / "int8.onnx")
    assert op_type in {node.op_type for node in graph.graph.node}
    feed = {"ids": integers(2, 5, low=0, high=9)} if "ids" in DYNAMIC[op_type] else {}
    npu.assert_matches_cpu(graph, feed, atol=0.03)


def scales_of(*shape):
    return (np.abs(normal(*shape)) / 500 + 0.0005).astype(np.float32)


@pytest.mark.parametrize("shape", [(), (4,), (1, 4), (4, 1), (4, 4), (4, 1, 1), (1, 1, 1, 4)], ids=str)
@pytest.mark.parametrize("zero_points", [np.int8(3), np.int8([3, 0, -5, 9])], ids=["one", "each"])
def test_a_dynamic_matmul_whose_scales_lie_along_any_axis(npu, shape, zero_points):
    graph = """g (float[4,4,256] x) => (float[] y) {
        q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z, zeros)  c = Cast<to=1>(p)
        k = Mul(s, scales)  y = Mul(c, k) }"""
    graph = model(
        graph, w=integers(256, 4, low=-50, high=50, dtype=np.int8), scales=scales_of(*shape), zeros=zero_points
    )
    npu.assert_matches_cpu(graph, {"x": normal(4, 4, 256)}, atol=0.08)


@pytest.mark.parametrize("shape", [(4, 1, 1), (1, 4, 1, 1), (4,), (4, 1), (4, 1, 1, 1)], ids=str)
def test_a_dynamic_convolution_whose_scales_lie_along_any_axis(npu, shape):
    graph = """g (float[4,32,6,6] x) => (float[] y) {
        q, s, z = DynamicQuantizeLinear(x)  p = ConvInteger(q, w, z, zero)  c = Cast<to=1>(p)
        k = Mul(s, scales)  y = Mul(c, k) }"""
    weights = integers(4, 32, 3, 3, low=70, high=170, dtype=np.uint8)
    graph = model(graph, w=weights, scales=scales_of(*shape), zero=np.uint8(120))
    npu.assert_matches_cpu(graph, {"x": normal(4, 32, 6, 6)}, atol=0.08)


@pytest.mark.parametrize(("first", "second"), [((), (8, 1)), ((8, 1), ()), ((8,), ()), ((8, 1), (8,))], ids=str)
def test_the_scales_of_a_fused_integer_product_broadcast_to_its_result(npu, first, second):
    a, b = integers(8, 8, low=0, high=256, dtype=np.uint8), integers(8, 8, dtype=np.int8)
    inputs = [a, b, scales_of(*first) * 10, scales_of(*second) * 10, np.uint8(128)]
    check_node(npu, "MatMulIntegerToFloat", inputs, constants=range(1, 5), domain="com.microsoft")


def test_the_scales_of_a_fused_dynamic_product_broadcast_to_its_result(npu):
    inputs = [normal(8, 8), integers(8, 8, dtype=np.int8), scales_of(8, 1)]
    check_node(npu, "DynamicQuantizeMatMul", inputs, constants=[1, 2], domain="com.microsoft", atol=0.01)


@pytest.mark.parametrize(
    ("dtype", "largest", "scale"),
    [
        ("i4", 5e6, 1e-7),
        ("i4", 2e9, 2e-10),
        ("i4", 2e9, 2e-5),
        ("i4", 3e3, -1e-6),
        ("i4", 50, 900),
        ("i2", 3e4, 2e-8),
        ("i1", 127, 7e-6),
    ],
)
def test_dequantising_with_scales_and_sums_that_fp16_cannot_hold(npu, dtype, largest, scale):
    x = integers(3, 40, low=-int(largest), high=int(largest), dtype=np.dtype(dtype))
    x[:, 0] //= 50
    scales = np.float32([scale, scale * 1.3, scale / 3])
    check_node(npu, "DequantizeLinear", [x, scales], constants=[1], opset=21, axis=0, rtol=0.002, atol=2e-7)


def test_sums_with_a_scale_from_another_node_stay_on_the_cpu(npu):
    graph, _ = one_node("DequantizeLinear", [integers(4, dtype=np.int32), np.float32(1e-7)])
    assert "known only at run time" in npu.refusal(graph)
