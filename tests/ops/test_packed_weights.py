"""Weights of a few bits beside float activations."""

import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from graphs import check_node, integers, model, normal, one_node

import hexglass


def packed(steps, bits):
    """Rows of small numbers as bytes, from the low end."""
    steps = np.pad(steps, [(0, 0), (0, -steps.shape[1] % (8 // bits))]).reshape(len(steps), -1, 8 // bits)
    return (steps << np.arange(0, 8, bits)).sum(axis=2).astype(np.uint8)


def matmul_nbits(rows, depth, columns, block, *, bits=4, zero_points=None, dtype=np.float32):
    """Half of the scales are negative, and one is zero. The steps use their whole range."""
    blocks = -(-depth // block)
    steps = integers(columns, blocks * block, low=0, high=2**bits)
    scales = (normal(columns, blocks) / 2**bits / depth**0.5 * 4).astype(dtype)
    scales[-1, 0] = 0
    zeros = {
        None: None,
        "whole": packed(integers(columns, blocks, low=0, high=2**bits), bits),
        "float": (normal(columns, blocks, seed=1) + 2 ** (bits - 1)).astype(dtype),
    }[zero_points]
    weights = packed(steps, bits).reshape(columns, blocks, -1)
    inputs = [normal(1, rows, depth, dtype=dtype), weights, scales, zeros, None, normal(columns, dtype=dtype)]
    layout = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    return one_node("MatMulNBits", inputs, constants=range(1, 6), domain="com.microsoft", **layout)


def check_stored(npu, graph, feed, bits=4, **options):
    [partition] = npu.assert_matches_cpu(graph, feed, atol=0.01, options=options).report["partitions"]
    [product] = [op["text"] for op in partition["ops"] if op["type"] == "FullyConnected"]
    assert re.search(r"const int8\[.*" + (f"{bits} bits" if bits < 8 else "in blocks"), product)


@pytest.mark.parametrize("zero_points", [None, "whole", "float"])
@pytest.mark.parametrize(
    ("rows", "depth", "block", "dtype"),
    [
        (1, 64, 16, "f4"),
        (40, 96, 32, "f2"),
        (3, 576, 128, "f4"),
        (3, 80, 64, "f2"),
        (3, 100, 256, "f4"),
        (1, 32, 32, "f4"),
    ],
)
def test_four_bits_stay_four_bits(npu, rows, depth, block, dtype, zero_points):
    check_stored(npu, *matmul_nbits(rows, depth, 9, block, zero_points=zero_points, dtype=np.dtype(dtype)))


@pytest.mark.parametrize("arch", [69, 73, 75, 79, 81])
@pytest.mark.parametrize(("bits", "zero_points"), [(2, None), (2, "whole"), (4, None), (4, "whole"), (8, "whole")])
def test_each_width_on_each_generation(npu, arch, bits, zero_points):
    check_stored(npu, *matmul_nbits(2, 96, 8, 32, bits=bits, zero_points=zero_points), bits, htp_arch=arch)


def test_a_chip_without_blocks_gets_floats(npu):
    npu.assert_matches_cpu(*matmul_nbits(2, 64, 8, 32), atol=0.01, options={"htp_arch": 68})


@pytest.mark.parametrize(
    ("block", "zero_points", "most_bits"), [(16, None, 5.75), (32, None, 5.25), (32, "whole", 5.75)]
)
def test_the_binary_holds_little_more_than_four_bits_a_weight(tmp_path, block, zero_points, most_bits):
    graph, _ = matmul_nbits(1, 1024, 1024, block, zero_points=zero_points)
    settings = ort.SessionOptions()
    settings.add_session_config_entry("ep.context_enable", "1")
    settings.add_session_config_entry("ep.context_file_path", str(tmp_path / "model.onnx"))
    hexglass.session(graph, settings)
    [binary] = tmp_path.glob("*.bin")
    assert 4 < 8 * binary.stat().st_size / 1024**2 < most_bits


@pytest.mark.parametrize("element_type", [onnx.TensorProto.INT4, onnx.TensorProto.UINT4])
@pytest.mark.parametrize(("cells", "layout"), [((2, 8), "axis=0, block_size=32"), ((8,), "axis=1")], ids=str)
def test_four_bits_behind_dequantize(npu, element_type, cells, layout):
    graph = f"g (float[3,64] x) => (float[3,8] y) {{ w = DequantizeLinear<{layout}>(q, s, z)  y = MatMul(x, w) }}"
    graph = model(graph, 21, s=normal(*cells, scale=0.05))
    low = -8 if element_type == onnx.TensorProto.INT4 else 0
    for name, shape in [("q", (64, 8)), ("z", cells)]:
        steps = integers(*shape, low=low, high=low + 16).ravel()
        graph.graph.initializer.append(onnx.helper.make_tensor(name, element_type, shape, steps))
    check_stored(npu, graph, {})


@pytest.mark.parametrize("quant_type", [0, 1])
def test_codes_of_bitsandbytes(npu, quant_type):
    inputs = [normal(3, 40), integers(40 * 6 // 2, low=0, high=256, dtype=np.uint8), np.abs(normal(8))]
    layout = {"K": 40, "N": 6, "block_size": 32, "quant_type": quant_type}
    check_node(npu, "MatMulBnb4", inputs, constants=[1, 2], domain="com.microsoft", rtol=0.002, atol=0.002, **layout)


@pytest.mark.parametrize("depth", [3, 68])
def test_four_bits_for_each_channel_in_rows_that_do_not_fill_a_word(npu, depth):
    graph = f"g (float[3,{depth}] x) => (float[3,40] y) {{ w = DequantizeLinear(q, s)  y = MatMul(x, w) }}"
    graph = model(graph, 21, s=np.abs(normal(40, scale=0.05)))
    steps = integers(depth, 40, low=-8, high=8).ravel()
    graph.graph.initializer.append(onnx.helper.make_tensor("q", onnx.TensorProto.INT4, (depth, 40), steps))
    check_stored(npu, graph, {})
