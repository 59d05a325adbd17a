"""Names of chips, precompiled models, decoders and session options; and verdicts that are true of them."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command_line import hexglass, strict_json
from graphs import dense, integers, model, normal
from onnxruntime.quantization import quantize_dynamic
from sessions import saved

from bench import decoders
from hexglass.model.hub import local_path
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload

DENSE, FEED = dense()


def document_of(*arguments, status=0):
    result = hexglass(*arguments, "--json")
    assert result.returncode == status, result.stdout + result.stderr
    return strict_json(result.stdout)


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("Snapdragon 8 Gen 3", 57),
        ("8gen3", 57),
        ("SM8650-AB", 57),
        ("Qualcomm Snapdragon® 8+ Gen 1 Mobile Platform", 42),
        ("8 plus gen 1", 42),
        ("snapdragon 8 gen 1", 36),
        ("X1E80100", 60),
        ("x elite", 60),
        ("Snapdragon 8 Elite for Galaxy", 69),
        ("qcm 6490", 93),
        ("888", 30),
    ],
)
def test_a_chip_by_the_name_that_people_know(npu, name, number):
    npu.session(DENSE, soc_model=name)
    assert npu.report["target"]["soc_model"] == number


def test_every_listed_name_is_taken_and_means_one_chip(npu):
    chips = document_of("chips")["chips"]
    names = [name for chip in chips for name in chip["names"]]
    assert len(set(names)) == len(names) > 80
    assert "Did you mean 'Snapdragon 8 Gen 3'" in npu.refusal(DENSE, soc_model="Snapdragn 8 Gen 3")
    for chip in chips:
        for name in chip["names"]:
            assert "twice" in npu.refusal(DENSE, soc_model=f"{name},{chip['soc_model']}")


def test_a_misspelt_op_type_is_an_error_and_an_absent_one_is_none(npu, tmp_path):
    path = tmp_path / "affinity.json"
    path.write_text('{"op_type": {"Sigmod": "cpu"}}')
    assert "'Sigmod', which is no op type. Did you mean 'Sigmoid'?" in npu.refusal(DENSE, op_affinity=path)
    path.write_text('{"op_type": {"Sigmoid": "cpu", "Det": "cpu", "BeamSearch": "htp"}}')
    npu.assert_matches_cpu(DENSE, options={"op_affinity": path}, atol=0.005)


def test_open_floats_on_a_chip_without_any(tmp_path):
    path = saved(model("g (float[n,16] x) => (float[n,16] y) { y = Tanh(x) }"), tmp_path / "m.onnx")
    [reason] = document_of("explain", path, "--soc", "QCS6490", status=1)["reasons"]
    assert "hexglass quantize MODEL" in reason["remedy"]


def test_a_dynamically_quantised_model_is_sent_to_its_float_form(tmp_path):
    quantize_dynamic(saved(DENSE, tmp_path / "m.onnx"), tmp_path / "q.onnx")
    remedies = {
        node["remedy"] for node in document_of("run", tmp_path / "q.onnx", "--soc", "SM7550", status=1)["cpu_nodes"]
    }
    assert any("Start from the float model" in remedy for remedy in remedies)
    assert not any(remedy.startswith("Quantise the model") for remedy in remedies)


def test_run_fails_if_most_of_the_work_is_on_the_cpu_unasked(tmp_path):
    proto = model("g (float[4,5,5] x) => (float[4] y) { [det] d = Det(x)  y = Tanh(d) }")
    document = document_of("run", saved(proto, tmp_path / "m.onnx"), status=1)
    assert (
        document["verdict"] == "FAILED: the result is right, but 1 of 2 nodes are on the CPU; "
        "the NPU has 3.85% of the work."
    )
    asked = document_of("run", tmp_path / "m.onnx", "--option", "cpu_nodes=det")
    assert asked["npu_share"] == document["npu_share"] == 4 / 104


def test_an_integer_output_may_be_one_step_off(tmp_path):
    graph = """g (uint8[64,64] x) => (uint8[64,64] y) {
        real = DequantizeLinear(x, scale, zero)  w = DequantizeLinear(stored, fine)
        p = MatMul(real, w)  t = Tanh(p)  y = QuantizeLinear(t, fine, zero) }"""
    scales = {"scale": np.float32(0.004), "fine": np.float32(0.008), "zero": np.uint8(128)}
    path = saved(model(graph, stored=integers(64, 64, dtype=np.int8), **scales), tmp_path / "m.onnx")
    [output] = document_of("run", path, "--option", "offload_graph_io_quantization=0")["outputs"]
    assert (output["exact"], output["max_abs_error"]) == (False, pytest.approx(0.008, rel=1e-3))
    assert document_of("compare", path, "--option", "offload_graph_io_quantization=0")["ok"]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    graph = "g (int64[6] i) => (float[6,16] y) { rows = Gather(table, i)  y = Tanh(rows) }"
    for name, seed in ("m", 0), ("other", 1):
        saved(model(graph, table=normal(4, 16, seed=seed)), folder / f"{name}.onnx")
    np.save(folder / "i.npy", integers(6, low=0, high=4))
    document_of("compile", folder / "m.onnx", "-o", folder / "c.onnx", "--soc", "SM8650")
    return folder


def test_run_takes_a_precompiled_model_and_checks_it_against_its_original(compiled):
    assert "not checked" in document_of("run", compiled / "c.onnx", "--inputs", compiled / "i.npy")["verdict"]
    assert document_of("run", compiled / "c.onnx", "--reference", compiled / "m.onnx")["outputs"][0]["sqnr_db"] > 40
    assert (
        "does not agree"
        in document_of("run", compiled / "c.onnx", "--reference", compiled / "other.onnx", status=1)["verdict"]
    )


def test_profile_takes_a_precompiled_model_and_the_others_say_why_not(compiled):
    assert document_of("profile", compiled / "c.onnx", "--inputs", compiled / "i.npy")["microseconds"] > 0
    assert "is precompiled" in document_of("compare", compiled / "c.onnx", status=2)["error"]


def test_inspect_judges_a_bare_binary_for_a_chip(compiled):
    assert document_of("inspect", compiled / "c_qnn.bin", "--soc", "SM8750")["problem"] is None
    assert (
        "SM8550 (v73) cannot load it"
        in document_of("inspect", compiled / "c_qnn.bin", "--soc", "SM8550", status=1)["problem"]
    )


def test_the_hub_takes_a_revision_and_brings_the_binary(compiled, monkeypatch):
    asked = []

    def download(repo, file, revision):
        asked.append((repo, revision, file))
        return compiled / file.removeprefix("npu/")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for written, revision in ("v1.0", "v1.0"), ("refs/pr/7", "refs/pr/7"), ("a%2Fb", "a/b"):
        asked.clear()
        assert local_path(f"hf://owner/repo@{written}/npu/c.onnx") == compiled / "c.onnx"
        assert asked == [("owner/repo", revision, "npu/c.onnx"), ("owner/repo", revision, "npu/c_qnn.bin")]


def test_an_ort_file_is_refused_as_what_it_is(tmp_path):
    settings = ort.SessionOptions()
    settings.optimized_model_filepath = str(tmp_path / "m.ort")
    ort.InferenceSession(DENSE.SerializeToString(), settings)
    assert "own format (.ort)" in document_of("run", tmp_path / "m.ort", status=2)["error"]


def test_session_options(tmp_path):
    path = saved(model("g (float[2,2] x) => (float y) { t = Tanh(x)  y = Det(t) }"), tmp_path / "m.onnx")
    assert "Det" in document_of("run", path, "--option", "session.disable_cpu_ep_fallback=1", status=1)["error"]
    assert "Did you mean" in document_of("run", path, "--option", "session.disable_cpu_fallback=1", status=2)["error"]


@pytest.mark.parametrize("make", [decoders.genai, decoders.stock])
def test_random_inputs_suit_a_decoder(tmp_path, make):
    proto, dims = make(decoders.TINY), {"tokens": 4, "past": 3, "total": 7}
    onnx.save(proto, tmp_path / "m.onnx")
    assert document_of("run", tmp_path / "m.onnx", *(f"--dim={name}={size}" for name, size in dims.items()))["ok"]
    [sample] = prepare_workload(Model(proto), dims).samples
    assert sample["attention_mask"].tolist() == [[1] * 7]
    assert make is decoders.genai or sample["position_ids"].tolist() == [[3, 4, 5, 6]]


def test_random_lengths_fit_a_cache_of_fixed_size(tmp_path):
    cache = "float[1,2,64,16]"
    proto = model(
        f"""g (float[1,1,64] q, float[1,1,32] k, float[1,1,32] v, {cache} keys, {cache} values,
            int32[1] last, int32 total) => (float[1,1,64] y, {cache} new_keys, {cache} new_values) {{
        y, new_keys, new_values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
            q, k, v, keys, values, last, total) }}"""
    )
    [sample] = prepare_workload(Model(proto), {}).samples
    assert (sample["last"].tolist(), sample["total"].tolist()) == ([63], 64)
    assert document_of("run", saved(proto, tmp_path / "m.onnx"))["ok"]


def test_a_mask_is_no_overflow(tmp_path):
    graph = """g (float[4,8] x, int64[4,8] mask) => (float[4,8] y) {
        f = Cast<to=1>(mask)  hidden = Sub(one, f)  bias = Mul(hidden, lowest)  s = Add(x, bias)  y = Softmax(s) }"""
    path = saved(model(graph, one=np.float32(1), lowest=np.finfo(np.float32).min), tmp_path / "m.onnx")
    assert {node["kind"] for node in document_of("compare", path)["nodes"]} == {None}
