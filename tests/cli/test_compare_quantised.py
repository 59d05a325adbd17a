"""`compare`, `dump` and `reduce` on quantised models."""

import json

import numpy as np
import onnx
import pytest
from command_line import hexglass, strict_json
from graphs import model, normal
from qdq import U8, U16, quantized

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.tools.comparing.analysis import analyse
from hexglass.tools.comparing.result import Kind, max_steps

X = normal(8, 16)
MASKED = {"x": X, "hidden": np.float32([[0] * 12 + [1] * 4])}


def layers():
    graph = """g (float[8,16] x) => (float[8,16] y) {
        [first] a = MatMul(x, w) [bend] b = Tanh(a) [second] y = MatMul(b, v) }"""
    return model(graph, opset=21, w=normal(16, 16, scale=0.1), v=normal(16, 16, seed=1))


def attention():
    graph = """g (float[8,16] x, float[1,16] hidden) => (float[8,16] y) {
        [mask] m = Mul(hidden, lowest) [score] s = MatMul(x, w) [hide] t = Add(s, m) [weigh] y = Softmax(t) }"""
    return model(graph, opset=21, w=normal(16, 16, scale=0.3), lowest=np.float32([-3e38]))


def compared(proto, sample, reference=None):
    float_model = Model(reference) if reference else None
    return analyse("model", Workload(Model(proto), [sample]), {}, 20, float_model=float_model)


@pytest.mark.parametrize("activations", [U8, U16], ids=["a8", "a16"])
def test_a_sound_model_has_its_errors_counted_in_steps(activations):
    result = compared(quantized(layers(), {"x": X}, activations), {"x": X}, layers())
    assert (result.ok, result.blamed) == (True, None)
    [first] = [row for row in result.nodes if row.name == "first"]
    assert max_steps(first.own) <= (1 if activations == U8 else 8)
    assert 25 < first.reference.sqnr_db < 70


@pytest.mark.parametrize("reference", [None, attention()], ids=["alone", "with_reference"])
def test_finds_the_absurd_scale_of_a_mask(reference):
    result = compared(quantized(attention(), MASKED, U16), MASKED, reference)
    assert (result.ok, result.kind, result.blamed) == (False, Kind.ABSURD_SCALE, "hide")
    assert "4.6e+33" in result.verdict
    assert result.at_fault != "npu"


def test_finds_a_scale_that_was_calibrated_on_smaller_values():
    result = compared(quantized(layers(), {"x": X / 8}), {"x": X}, layers())
    assert (result.kind, result.at_fault) == (Kind.SATURATED_SCALE, "quantiser")
    assert "Calibrate" in " ".join(result.notes)


def test_a_reference_that_is_another_model_is_refused():
    with pytest.raises(HexglassError, match="the reference does not fit"):
        compared(quantized(layers(), {"x": X}), {"x": X}, attention())
    with pytest.raises(HexglassError, match="takes the float model"):
        compared(layers(), {"x": X}, layers())


@pytest.fixture
def files(tmp_path):
    onnx.save(layers(), tmp_path / "float.onnx")
    onnx.save(quantized(layers(), {"x": X / 8}), tmp_path / "qdq.onnx")
    np.save(tmp_path / "x.npy", X)
    return tmp_path


def test_the_command_names_the_quantiser(files):
    flags = ["--inputs", "x.npy", "--reference", "float.onnx", "--html", "page.html"]
    document = strict_json(hexglass("compare", "qdq.onnx", *flags, "--json", cwd=files).stdout)
    assert (document["ok"], document["at_fault"]) == (False, "quantiser")
    assert "saturated scale" in (files / "page.html").read_text()
    assert "Own steps" in hexglass("compare", "qdq.onnx", *flags, cwd=files).stdout


def test_dump_gives_the_integers_of_both_sides(files):
    result = hexglass("dump", "qdq.onnx", "--inputs", "x.npy", "-o", "out", cwd=files)
    assert result.returncode == 0, result.stderr
    entries = json.loads((files / "out/index.json").read_text())["tensors"]
    cpu, npu = (
        onnx.numpy_helper.to_array(onnx.load_tensor(files / "out" / entry["file"], format="protobuf"))
        for entry in entries
        if entry["name"] == "a_QuantizeLinear_Output"
    )
    assert cpu.dtype == npu.dtype == np.uint8
    assert np.abs(cpu.astype(int) - npu).max() <= 1


def test_reduce_finds_the_float_node_that_overflows_in_a_quantised_model(tmp_path):
    graph = """g (float[8,16] x) => (float[8,16] y) {
        a = MatMul(x, w)  b = Abs(a)  [square] c = Mul(b, b)  [root] d = Sqrt(c)  y = Add(d, x) }"""
    float_model = model(graph, opset=21, w=normal(16, 16, scale=300))
    onnx.save(quantized(float_model, {"x": X}, U16, op_types_to_quantize=["MatMul"]), tmp_path / "qdq.onnx")
    np.save(tmp_path / "x.npy", X)
    result = hexglass("reduce", "qdq.onnx", "-o", "small", "--inputs", "x.npy", "--json", cwd=tmp_path)
    op_types = {node["op_type"] for node in strict_json(result.stdout)["nodes"]}
    assert op_types - {"QuantizeLinear", "DequantizeLinear"} == {"Mul"}
