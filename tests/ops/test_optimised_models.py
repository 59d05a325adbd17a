"""The operators that ONNX Runtime's optimisers write into a model."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import check_node, model, normal, one_node, with_shapes


def optimised(graph, folder):
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = str(folder / "optimised.onnx")
    ort.InferenceSession(graph.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    return onnx.load(settings.optimized_model_filepath)


COMMON = ["Relu(p)", "Sigmoid(p)", "Tanh(p)", "LeakyRelu<alpha=0.3>(p)", "HardSigmoid<alpha=0.3, beta=0.4>(p)"]


@pytest.mark.parametrize("activation", [*COMMON, "Clip(p, low, high)", "Clip(p, low)"])
def test_a_convolution_with_its_activation(npu, tmp_path, activation):
    graph = f"g (float[1,4,9,9] x) => (y) {{ p = Conv<pads=[1,1,1,1], group=2>(x, w, b)  y = {activation} }}"
    constants = {"w": normal(6, 2, 3, 3, scale=0.3), "b": normal(6), "low": np.float32(-1), "high": np.float32(0.5)}
    fused = optimised(model(graph, **constants), tmp_path)
    assert [node.op_type for node in fused.graph.node] == ["FusedConv"]
    npu.assert_matches_cpu(fused, atol=0.005)


@pytest.mark.parametrize("size", [(9,), (5, 6), (3, 4, 5)], ids=str)
@pytest.mark.parametrize("activation", [{}, {"activation": "Relu"}], ids=str)
def test_a_convolution_adds_its_fourth_input_before_the_activation(npu, size, activation):
    inputs = [normal(2, 4, *size), normal(6, 4, *[1] * len(size)), normal(6), normal(2, 6, *size, seed=1)]
    check_node(npu, "FusedConv", inputs, domain="com.microsoft", constants=(1, 2), **activation)


@pytest.mark.parametrize(
    "activation",
    [*COMMON, "Elu<alpha=0.5>(p)", "Selu<alpha=1.5, gamma=2.0>(p)", "Softplus(p)", "Softsign(p)"],
)
def test_a_product_with_its_activation(npu, tmp_path, activation):
    graph = model(f"g (float[3,8] x) => (y) {{ p = Gemm(x, w, b)  y = {activation} }}", w=normal(8, 5), b=normal(5))
    fused = optimised(graph, tmp_path)
    assert [node.op_type for node in fused.graph.node] == ["FusedGemm"]
    npu.assert_matches_cpu(fused, atol=0.005)


def on_npu(npu, graph, feed):
    """For operators that the CPU provider lacks."""
    return npu.session(graph, fallback=False).run(None, feed)[0]


def on_cpu(graph, feed):
    return ort.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"]).run(None, feed)[0]


def test_a_convolution_with_its_channels_last(npu):
    x, weights, bias = normal(1, 4, 7, 9), normal(6, 4, 3, 2, scale=0.3), normal(6)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "constants": (1, 2)}
    last = [x.transpose(0, 2, 3, 1).copy(), weights.transpose(0, 2, 3, 1).copy(), bias]
    actual = on_npu(npu, *one_node("NhwcConv", last, domain="com.microsoft", **window))
    expected = on_cpu(*one_node("Conv", [x, weights, bias], **window))
    np.testing.assert_allclose(actual, expected.transpose(0, 2, 3, 1), atol=0.01)


def test_a_product_with_gelu(npu):
    x, weights, bias = normal(2, 3, 8), normal(8, 5, scale=0.3), normal(5)
    actual = on_npu(npu, *one_node("GemmFastGelu", [x, weights, bias], domain="com.microsoft", constants=(1, 2)))
    expected = on_cpu(*one_node("FastGelu", [x @ weights, bias], domain="com.microsoft"))
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_the_early_name_of_a_fused_product(npu):
    check_node(npu, "TransposeMatMul", [normal(2, 3, 8), normal(2, 5, 8)], domain="com.microsoft", transB=1, alpha=0.5)


@pytest.mark.parametrize("packed", [2, 3])
def test_attention_with_packed_operands(npu, packed):
    operands = [normal(2, 5, 24, seed=seed) for seed in range(3)]
    stacked = np.stack([x.reshape(2, 5, 3, 8) for x in operands[3 - packed :]], axis=3)
    node = {"domain": "com.microsoft", "num_heads": 3}
    graph, feed = one_node("MultiHeadAttention", [*operands[: 3 - packed], stacked], **node)
    actual = on_npu(npu, with_shapes(graph, (2, 5, 24)), feed)
    np.testing.assert_allclose(actual, on_cpu(*one_node("MultiHeadAttention", operands, **node)), atol=0.01)
