import re

import numpy as np
import onnx
import pytest
from graphs import check_node, integers, model, normal, one_node
from hypothesis import given
from hypothesis import strategies as st
from logs import loud
from onnxruntime.quantization import QuantFormat, quantize_dynamic, quantize_static
from qdq import S4, S8, S16, U8, U16, OneSample, float_ops, output_step, quantized

IMAGE, ROWS = normal(1, 8, 6, 6), normal(2, 5, 16)
NODES = {
    "Abs": ([ROWS], {}),
    "Add": ([ROWS, normal(16)], {"constants": [1]}),
    "AveragePool": ([IMAGE], {"kernel_shape": [2, 2], "strides": [2, 2]}),
    "Concat": ([ROWS, 3 * normal(2, 2, 16)], {"axis": 1}),
    "Conv": ([IMAGE, normal(4, 8, 3, 3), normal(4)], {"constants": [1, 2], "pads": [1, 1, 1, 1]}),
    "Gather": ([normal(9, 16), np.array([-1, 3])], {"constants": [0]}),
    "Gelu": ([ROWS], {}),
    "Gemm": ([ROWS[0], normal(16, 7), normal(7)], {"constants": [1, 2]}),
    "GlobalAveragePool": ([IMAGE], {}),
    "HardSigmoid": ([ROWS], {}),
    "HardSwish": ([ROWS], {}),
    "LayerNormalization": ([ROWS, normal(16), normal(16, seed=1)], {"constants": [1, 2]}),
    "LeakyRelu": ([ROWS], {"alpha": 0.2}),
    "MatMul": ([ROWS, normal(2, 16, 3) + 1], {}),
    "MaxPool": ([IMAGE], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "Mul": ([ROWS, normal(2, 5, 1)], {}),
    "Div": ([ROWS, np.abs(normal(2, 5, 1)) + 1], {}),
    "Elu": ([ROWS], {}),
    "Exp": ([ROWS], {}),
    "Max": ([ROWS, normal(2, 5, 1)], {}),
    "Neg": ([ROWS], {}),
    "ReduceMean": ([ROWS, np.array([1])], {"constants": [1]}),
    "ReduceSum": ([ROWS, np.array([2])], {"constants": [1]}),
    "Sigmoid": ([ROWS], {}),
    "Softmax": ([ROWS], {}),
    "Sqrt": ([np.abs(ROWS)], {}),
    "Sub": ([ROWS, normal(2, 5, 16, seed=1)], {}),
    "Tanh": ([ROWS], {}),
    "Transpose": ([ROWS], {"perm": [2, 0, 1]}),
}


def check_quantized(npu, graph, feed, steps=1, options=None):
    """Within `steps` of the output's scale, or 1% for the 16-bit kernels that approximate."""
    return npu.assert_matches_cpu(graph, feed, atol=1.01 * steps * output_step(graph), rtol=0.005, options=options)


@pytest.mark.parametrize("activations", [U8, U16], ids=str)
@pytest.mark.parametrize("op_type", NODES)
def test_an_op_between_quantize_nodes_runs_quantised(npu, op_type, activations):
    inputs, attributes = NODES[op_type]
    graph, feed = one_node(op_type, inputs, opset=21, **attributes)
    # The quantiser passes over an op that only moves data unless its input is quantised for another reason.
    graph.graph.node.append(onnx.helper.make_node("Mul", ["in0", "small"], ["other"]))
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array([0.01], "f"), "small"))
    graph.graph.node.reverse()
    graph.graph.output.add(name="other")
    result = check_quantized(npu, quantized(graph, feed, activations), feed, steps=2)
    # The check of indices, and the guard unclipped_floats.
    expected = {"Gather": ["Gather"], "Transpose": ["ReluMinMax"], "Concat": ["ReluMinMax"]}.get(op_type, [])
    assert [op for op in float_ops(result.report) if op != "Dequantize"] == expected


@pytest.mark.parametrize("op_type", ["Conv", "Gemm"])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"),
    [
        (S8, S8, False),
        (U8, S8, True),
        (U16, S8, True),
        (S16, S8, False),
        (U16, U16, False),
        (U16, S16, False),
        (U16, S4, True),
        (U8, S4, False),
    ],
    ids=str,
)
def test_every_kind_of_weights(npu, op_type, activations, weights, per_channel):
    inputs, attributes = NODES[op_type]
    graph, feed = one_node(op_type, inputs, opset=21, **attributes)
    result = check_quantized(npu, quantized(graph, feed, activations, weights, per_channel=per_channel), feed)
    assert float_ops(result.report) == ["Dequantize"]


BLOCK = model(
    """g (float[1,8,6,6] x) => (float[1,8,6,6] y) {
        a = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(a)  c = Conv<group=8, pads=[1,1,1,1]>(r, d)
        s = Add(c, x)  y = Relu(s) }""",
    opset=21,
    w=normal(8, 8, 3, 3, scale=0.2),
    b=normal(8),
    d=normal(8, 1, 3, 3, scale=0.3),
)


@pytest.mark.parametrize("chip", ["SM7325", "SM8350", "SM8450", "SC8380XP", "SM8650", "SM8750", "SM8850"])
@pytest.mark.parametrize("activations", [U8, S8], ids=str)
def test_a_residual_block_on_each_generation_and_without_float(npu, chip, activations):
    graph = quantized(BLOCK, {"x": IMAGE}, activations, activations)
    op_types = check_quantized(npu, graph, {"x": IMAGE}, steps=3, options={"soc_model": chip}).op_types
    # The small input is quantised through 16 bits.
    assert (op_types.count("Transpose"), op_types.count("Convert")) == (2, 1 + 2 * (activations == S8))


def test_mixed_precision(npu):
    wide = {"quant_type": U16, "convert": {"quant_type": U8}}
    graph = quantized(
        BLOCK, {"x": IMAGE}, init_overrides={"c": [wide], "r": [{"quant_type": U16}]}, add_qtype_converts=False
    )
    result = check_quantized(npu, graph, {"x": IMAGE}, steps=3)
    assert (float_ops(result.report), "Convert" in result.op_types) == (["Dequantize"], True)


def test_the_conversions_at_the_models_edge_go_to_the_cpu_unless_told(npu, capfd):
    graph = quantized(BLOCK, {"x": IMAGE})
    edge = [node.name for node in graph.graph.node if node.input[0] == "x" or node.output[0] == "y"]
    npu.assert_matches_cpu(graph, {"x": IMAGE}, on_cpu=edge, atol=3 * output_step(graph))
    assert loud(capfd.readouterr().err) == []
    npu.session(graph, offload_graph_io_quantization=0)
    assert {node["placement"] for node in npu.report["nodes"]} == {"npu"}


def qdq_text(body, **constants):
    return model(
        f"""g (float[2,8] x) => (float[2,8] y) <float s = {{0.05}}, uint8 z = {{128}}> {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  {body}
            p = QuantizeLinear(r, s, z)  y = DequantizeLinear(p, s, z) }}""",
        opset=21,
        **constants,
    )


def test_an_op_without_a_right_quantised_form_runs_in_float_between_its_conversions(npu):
    graph = qdq_text("r = Softplus(d)")
    assert "ElementWiseExp" in float_ops(check_quantized(npu, graph, {}).report)
    assert "several steps on HTP" in npu.refusal(graph, soc_model="SM7325")


def test_a_relu_that_the_encoding_does_not_imply_is_kept(npu):
    assert "ElementWiseMaximum" in check_quantized(npu, qdq_text("n = Neg(d)  r = Relu(n)"), {}).op_types


def test_a_bias_whose_scale_disagrees(npu):
    body = "w = DequantizeLinear(qw, sw)  b = DequantizeLinear(qb, sb)  r = Gemm(d, w, b)"
    constants = {
        "qw": integers(8, 8, dtype=np.int8),
        "sw": np.float32(0.01),
        "qb": integers(8, dtype=np.int32),
        "sb": np.float32(0.03),
    }
    assert float_ops(check_quantized(npu, qdq_text(body, **constants), {}).report) == ["Dequantize"]


def test_readers_that_disagree_about_a_scale(npu):
    check_quantized(npu, qdq_text("e = DequantizeLinear(q, other, z)  r = Sub(d, e)", other=np.float32(0.02)), {})


def test_an_absurd_scale_is_named(npu, capfd):
    body = "m = Mul(d, low)  mq = QuantizeLinear(m, huge, z)  md = DequantizeLinear(mq, huge, z)  r = Softmax(md)"
    npu.session(qdq_text(body, low=np.float32(-1e35), huge=np.float32(5.2e33)))
    assert [
        text for _, text in loud(capfd.readouterr().err) if re.match(r"The tensor 'm' .* absurd scale 5\.2e\+33", text)
    ]


@given(
    dtype=st.sampled_from([np.uint8, np.int8, np.uint16, np.int16]),
    layout=st.sampled_from(
        [((), {}), ((3,), {"axis": 1}), ((4,), {"axis": -1}), ((2, 3, 2), {"axis": 2, "block_size": 3})]
    ),
    constants=st.sampled_from([(), (1, 2)]),
)
def test_quantize_and_dequantize_alone(npu, dtype, layout, constants):
    shape, attributes = layout
    limits = np.iinfo(dtype)
    scale, zero = np.abs(normal(*shape)) / 8 + np.float32(0.05), integers(*shape, low=0, high=100, dtype=dtype)
    stored = integers(2, 3, 4, low=limits.min, high=limits.max, dtype=dtype)
    check_node(npu, "DequantizeLinear", [stored, scale, zero], constants=constants, opset=21, **attributes)
    if limits.bits == 8 or (constants and not shape):
        whole_steps = np.float32(0.25)
        x = integers(2, 3, 4, low=-200, high=200, dtype=np.float32) * whole_steps
        check_node(
            npu, "QuantizeLinear", [x, np.full(shape, whole_steps), zero], constants=constants, opset=21, **attributes
        )


@pytest.mark.parametrize(
    ("scale_shape", "attributes"), [((), {}), ((8,), {"axis": 1}), ((2, 8), {"axis": 0, "block_size": 32})], ids=str
)
@pytest.mark.parametrize("element_type", [onnx.TensorProto.INT8, onnx.TensorProto.INT4])
def test_weights_stay_quantised_beside_float_activations(npu, element_type, scale_shape, attributes):
    graph = model(
        "g (float[3,64] x) => (float[3,8] y) { w = DequantizeLinear(q, s)  y = MatMul(x, w) }",
        opset=21,
        s=np.abs(normal(*scale_shape)) / 8 + np.float32(0.01),
    )
    graph.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
    graph.graph.initializer.append(
        onnx.helper.make_tensor("q", element_type, [64, 8], integers(64, 8, low=-8, high=8).ravel())
    )
    [partition] = npu.assert_matches_cpu(graph).report["partitions"]
    assert any(re.search(r"FullyConnected.*const int8\[8,64\]", op["text"]) for op in partition["ops"])


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("depth", "has_zero_points"), [(64, False), (96, True), (40, False)])
def test_matmul_nbits(npu, bits, depth, has_zero_points):
    blocks = -(-depth // 32)
    weights = integers(8, blocks, 4 * bits, low=0, high=256, dtype=np.uint8)
    zeros = integers(8, -(-blocks * bits // 8), low=0, high=256, dtype=np.uint8) if has_zero_points else None
    inputs = [
        normal(1, 3, depth),
        weights,
        np.abs(normal(8, blocks)) / 2**bits + np.float32(0.001),
        zeros,
        None,
        normal(8),
    ]
    check_node(
        npu,
        "MatMulNBits",
        inputs,
        constants=range(1, 6),
        domain="com.microsoft",
        K=depth,
        N=8,
        bits=bits,
        block_size=32,
    )


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_model_runs_its_products_in_float(npu, tmp_path, per_channel):
    graph = model(
        """g (int64[1,5] ids) => (float[1,5,16] y) {
            g = Gather(table, ids)  e = Tanh(g)  q = MatMul(e, wq)  k = MatMul(e, wk)
            s = Add(q, k)  y = MatMul(s, wo) }""",
        table=normal(20, 16),
        wq=normal(16, 16),
        wk=normal(16, 16, seed=1),
        wo=normal(16, 16, seed=2),
    )
    onnx.save(graph, tmp_path / "float.onnx")
    # With all 8 bits, the CPU's own sums saturate on processors without VNNI.
    quantize_dynamic(tmp_path / "float.onnx", tmp_path / "int8.onnx", per_channel=per_channel, reduce_range=True)
    result = npu.assert_matches_cpu(tmp_path / "int8.onnx", rtol=0.05)
    assert (result.op_types.count("FullyConnected"), result.op_types.count("ReduceMin")) == (3, 0)


def test_the_operator_oriented_format(npu, tmp_path):
    graph = model(
        """g (float[1,8,6,6] x) => (float[1,4] y) {
            a = Conv<pads=[1,1,1,1]>(x, w, b)  l = LeakyRelu(a)  g = Sigmoid(l)  m = Mul(l, g)  s = Add(m, x)
            p = MaxPool<kernel_shape=[2,2]>(s)  v = GlobalAveragePool(p)  f = Flatten(v)  y = Gemm(f, u, c) }""",
        w=normal(8, 8, 3, 3, scale=0.2),
        b=normal(8),
        u=normal(8, 4),
        c=normal(4),
    )
    onnx.save(graph, tmp_path / "float.onnx")
    quantize_static(
        tmp_path / "float.onnx", tmp_path / "q.onnx", OneSample({"x": IMAGE}), QuantFormat.QOperator, activation_type=U8
    )
    check_quantized(npu, onnx.load(tmp_path / "q.onnx"), {"x": IMAGE}, steps=3)
    assert {"QLinearConv", "QLinearAdd", "QGemm"} < {node["op_type"] for node in npu.report["nodes"]}


def test_dynamic_quantize_alone(npu):
    check_node(npu, "DynamicQuantizeLinear", [np.array([-51, 0, 1, 100, 204], "f")], outputs=3)
