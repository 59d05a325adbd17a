"""`hexglass reduce`, on real failures of the backend, and on the shim's crashes and hangs."""

import re
import shlex

import numpy as np
import onnx
import pytest
from command_line import hexglass, strict_json
from graphs import model, normal

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.running.cpu import CpuSession
from hexglass.running.outcome import Case, run_error
from hexglass.tools.reducing.cropping import extents
from hexglass.tools.reducing.cutting import Cutter
from hexglass.tools.reducing.fewest import earliest_stretch, without_bystanders
from hexglass.tools.reducing.smallest import shrink_shapes

CHAIN = model("g (float[2,8] x) => (float[2,8] y) { a = Tanh(x)  b = Sigmoid(a)  c = Abs(b)  y = Neg(c) }")


def reduce(folder, proto, *flags, options=None, **inputs):
    """Runs in `folder`, and writes to a name that needs quoting."""
    onnx.save(proto, folder / "big.onnx", save_as_external_data=True, location="big.data")
    if inputs:
        np.savez(folder / "in.npz", **inputs)
        flags += ("--inputs", "in.npz")
    flags += tuple(f"--option={key}={value}" for key, value in (options or {}).items())
    result = hexglass("reduce", "big.onnx", "-o", "it's small", "--json", *flags, cwd=folder)
    document = strict_json(result.stdout)
    assert result.returncode == (2 if "error" in document else 0 if document["ok"] else 1)
    return document


def reproduce(folder, command):
    return hexglass(*shlex.split(command)[1:], cwd=folder)


def op_types(document):
    return [node["op_type"] for node in document["nodes"]]


def test_a_compile_failure_shrinks_to_its_node_and_to_the_shapes_that_cause_it(tmp_path):
    wide = model(
        "g (float[1,2048,8,8] x) => (float[1,32,8,8] y) { a = Relu(x)  b = Conv<pads=[1,1,1,1]>(a, w)  y = Tanh(b) }",
        w=normal(32, 2048, 3, 3, scale=0.01),
    )
    document = reduce(tmp_path, wide, options={"vtcm_mb": 1})
    assert (document["failure"]["kind"], op_types(document)) == ("compile failure", ["Conv"])
    small = tmp_path / "it's small"
    onnx.checker.check_model(small / "model.onnx", full_check=True)
    batch, channels, height, width = map(int, re.findall(r"\b\d+", document["inputs"]["a"]))
    assert 512 < channels < 2048
    assert batch * height * width < 8 * 8
    report = (small / "bug_report.txt").read_text()
    assert all(word in report for word in ("vtcm_mb=1", "onnxruntime", "QNN", "SC8380XP", "simulator"))
    (tmp_path / "big.data").unlink()
    rerun = reproduce(small, report.partition("Reproduce")[2].splitlines()[0])
    assert rerun.returncode == 1
    assert "not sufficiently tiled" in rerun.stderr


def test_an_overflow_shrinks_to_the_node_and_value_that_cause_it_and_not_to_a_harmless_mask(tmp_path):
    overflowing = model(
        """g (float[2,8] x, float[2,8] mask) => (float[2,8] y) {
            [masking] m = Mul(mask, lowest)  s = Add(x, m)  p = Softmax(s)  [kept] t = Tanh(p)
            u = Add(t, m)  q = Softmax(u)  a = Add(q, x)
            [square] b = Mul(a, a)  c = Sqrt(b)  y = Neg(c) }""",
        lowest=np.finfo(np.float32).min,
    )
    x = normal(2, 2, 8)
    x[1, 1, 5] = 3000
    mask = np.broadcast_to(np.arange(8) > 5, x.shape)
    document = reduce(tmp_path, overflowing, options={"cpu_nodes": "kept"}, x=x, mask=mask)
    assert document["failure"]["kind"] == "wrong result"
    assert [node["name"] for node in document["nodes"]] == ["square"]
    assert document["inputs"] == {"a": "float32[1,1]"}
    saved = [onnx.load_tensor(tmp_path / f"it's small/test_data_set_0/{role}_0.pb") for role in ("input", "output")]
    np.testing.assert_allclose([onnx.numpy_helper.to_array(each).item() for each in saved], [3001, 9e6], rtol=0.01)
    rerun = reproduce(tmp_path, document["command"])
    assert rerun.returncode == 1
    assert "does not agree with the CPU in 'b'" in rerun.stdout


def test_a_run_time_error_keeps_the_value_that_causes_it(tmp_path):
    integers = model("g (int64[4] k) => (int64[4] y) { a = Add(k, k)  y = Mul(a, k) }")
    document = reduce(tmp_path, integers, k=[1, 2, 2**40, 3])
    assert (document["failure"]["kind"], document["inputs"]) == ("run-time error", {"k": "int64[1]"})
    assert f"holds {2**40} at element 0" in document["failure"]["message"]


def test_a_crash_in_a_quantised_model_is_reduced(tmp_path, shim):
    quantised = model(
        """g (float[2,8] x) => (float[2,8] y) {
            a = Tanh(x)     aq = QuantizeLinear(a, scale, zero)  ad = DequantizeLinear(aq, scale, zero)
            b = Sigmoid(ad) bq = QuantizeLinear(b, scale, zero)  bd = DequantizeLinear(bq, scale, zero)
            y = Neg(bd) }""",
        scale=np.float32(0.01),
        zero=np.uint8(128),
    )
    document = reduce(tmp_path, quantised, options=shim(abort_op="Sigmoid"))
    assert document["failure"]["message"].startswith("signal 6 (Aborted) while compiling")
    assert (op_types(document), document["inputs"]) == (["Sigmoid"], {"ad": "float32[1,1]"})
    assert reproduce(tmp_path, document["command"]).returncode == -6


def test_a_hang_is_cut_off_and_the_best_so_far_is_written_when_the_budget_ends(tmp_path, shim):
    document = reduce(tmp_path, CHAIN, "--timeout=3", "--budget=3", options=shim(hang_op="Sigmoid"))
    assert document["failure"]["message"] == "no answer within 3 s while running on the NPU"
    assert document["shortfall"] == "the budget of 3 s ran out"
    assert [node.op_type for node in onnx.load(tmp_path / "it's small/model.onnx").graph.node] == ["Tanh", "Sigmoid"]


def test_a_model_that_works_is_left_alone(tmp_path):
    assert reduce(tmp_path, CHAIN)["verdict"].startswith("Nothing to reduce")
    assert not (tmp_path / "it's small").exists()


def test_an_error_that_the_cpu_has_too_is_not_reduced(tmp_path):
    lookup = model("g (int64[1] k) => (float[1] y) { y = Gather(table, k) }", table=normal(4))
    assert "fails on the CPU" in reduce(tmp_path, lookup, k=[9])["error"]


def test_the_given_model_is_never_overwritten(tmp_path):
    onnx.save(CHAIN, tmp_path / "model.onnx")
    result = hexglass("reduce", "model.onnx", "-o", tmp_path, cwd=tmp_path)
    assert result.returncode == 2
    assert "would overwrite model.onnx" in result.stderr


def test_a_quantised_node_is_cut_out_with_its_types_and_its_constant_weights():
    quantised = model(
        """g (float[2,4] x) => (float[2,4] y) {
            wd = DequantizeLinear(w, s)  a = Tanh(x)  aq = QuantizeLinear(a, s)  ad = DequantizeLinear(aq, s)
            b = MatMul(ad, wd)  bq = QuantizeLinear(b, s)  bd = DequantizeLinear(bq, s)  y = Neg(bd) }""",
        w=np.eye(4, dtype=np.uint8) * 50,
        s=np.float32(0.01),
    )
    cutter = Cutter(Case(Model(quantised), {"x": normal(2, 4)}))
    assert cutter.main_nodes() == [1, 4, 7]
    piece = cutter.cut(cutter.with_quantisation([4]))
    assert [node.output[0] for node in piece.model.proto.graph.node] == ["wd", "ad", "b", "bq", "bd"]
    assert {name: array.dtype for name, array in piece.sample.items()} == {"aq": np.uint8}
    whole = CpuSession(Model(quantised)).run({"x": normal(2, 4)})
    np.testing.assert_array_equal(CpuSession(piece.model).run(piece.sample)["bd"], -whole["y"])
    assert list(cutter.cut([4]).sample) == ["ad"]


def test_errors_are_alike_whatever_names_and_sizes_they_quote():
    original = run_error("nodes 'a', 'b' failed\n  backend: q::Conv.fp16 (0x4b1c) on [1,8] requires 1447936 bytes")
    assert run_error("node 'b' failed\n  backend: q::Conv.fp16 (0x10) on [1] requires 12 bytes").repeats(original)
    assert not run_error("node 'b' failed\n  backend: q::Slice (0x10) on [1] requires 12 bytes").repeats(original)


def test_nodes_that_fail_only_together_are_found_far_apart():
    def still_fails(nodes):
        return {17, 60, 61} <= set(nodes)

    assert without_bystanders(earliest_stretch(list(range(100)), still_fails), still_fails) == [17, 60, 61]


@pytest.mark.parametrize(
    ("graph", "constants", "x", "smallest"),
    [
        ("y = MatMul(x, w)", {"w": normal(12, 6)}, normal(4, 12), [3, 3]),
        ("y = Reshape(x, shape)", {"shape": [2, 3, 4]}, normal(2, 12), [3, 3]),
        ("y = Conv<group=6, kernel_shape=[3]>(x, w)", {"w": normal(6, 1, 3)}, normal(2, 6, 8), [3]),
        ("y = Gather(w, x)", {"w": normal(50, 4)}, np.array([[49, 7, 30, 2]]), [3]),
    ],
)
def test_weights_shape_constants_and_attributes_shrink_with_the_inputs(graph, constants, x, smallest):
    signature = f"{'float' if x.dtype.kind == 'f' else 'int64'}{list(x.shape)} x"
    proto = model(f"g ({signature}) => (float[] y) {{ {graph} }}", **constants)
    accepted = [Case(Model(proto), {"x": x})]

    def runs_with_a_last_axis_of_three(case):
        try:
            CpuSession(case.model).run(case.sample)
        except HexglassError:
            return False
        accepted.extend([case] * (case.sample["x"].shape[-1] >= 3))
        return accepted[-1] is case

    shrink_shapes(accepted[0], runs_with_a_last_axis_of_three, values_matter=False)
    assert list(extents(accepted[-1]).values()) == smallest
