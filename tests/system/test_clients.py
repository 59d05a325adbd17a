"""The ways in which other libraries ask for a provider."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from generation import sqnr
from graphs import model
from sessions import saved

from bench import decoders

SIZES = dataclasses.replace(decoders.TINY, positions=8192)
# As in the configurations that are published for Snapdragon.
QNN_OPTIONS = {
    "backend_path": "QnnHtp.dll",
    "htp_performance_mode": "burst",
    "htp_graph_finalization_optimization_mode": "3",
    "qnn_context_priority": "high",
    "enable_htp_shared_memory_allocator": "0",
    "soc_model": "77",
}

_GENAI = """
import sys, numpy as np, onnxruntime_genai as og, hexglass
folder, side, length = sys.argv[1:]
config = og.Config(folder)
if side == "cpu":
    config.clear_providers()
else:
    og.register_execution_provider_library(hexglass.get_ep_name(), hexglass.get_library_path())
model = og.Model(config)
parameters = og.GeneratorParams(model)
parameters.set_search_options(max_length=int(length))
generator, logits = og.Generator(model, parameters), []
for tokens in [[5, 17, 99, 3], *([n] for n in range(10, 50)), [7, 31, 120], [8], [9]]:
    generator.append_tokens(np.array(tokens))
    logits.append(generator.get_logits().ravel().copy())
np.save(f"{folder}/{side}.npy", logits)
"""


def python(script, *arguments):
    result = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def write_genai_model(folder):
    saved(decoders.genai(SIZES), folder / "model.onnx")
    options = {"provider_options": [{"qnn": QNN_OPTIONS | {"report_path": str(folder / "report.json")}}]}
    decoder = {
        "session_options": options,
        "filename": "model.onnx",
        "head_size": SIZES.head_size,
        "hidden_size": SIZES.hidden,
        "num_attention_heads": SIZES.heads,
        "num_key_value_heads": SIZES.kv_heads,
        "num_hidden_layers": SIZES.layers,
    }
    about = {"type": "llama", "context_length": 8192, "vocab_size": SIZES.vocabulary, "decoder": decoder}
    about |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    (folder / "genai_config.json").write_text(
        json.dumps({"model": about, "search": {"past_present_share_buffer": True}})
    )


@pytest.mark.parametrize("length", [64, 8192])
def test_genais_own_loop_runs_on_the_npu(tmp_path, length):
    write_genai_model(tmp_path)
    for side in "cpu", "npu":
        python(_GENAI, tmp_path, side, length)
    assert min(map(sqnr, np.load(tmp_path / "npu.npy"), np.load(tmp_path / "cpu.npy"))) > 35
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert (report["status"]["npu_runs"], report["status"]["cpu_runs"]) == (44, 0)
    [region] = report["regions"]
    caches = [
        next(each["shape"][2] for each in shape["inputs"] if "past" in each["name"]) for shape in region["shapes"]
    ]
    assert caches == [4, 64, 64]


_BY_NAME = """
import sys, numpy as np, onnxruntime as ort, hexglass
if sys.argv[2] == "ours":
    name = hexglass.register()
    assert name == hexglass.register() == "HexglassExecutionProvider" and name in ort.get_available_providers()
else:
    name = hexglass.get_ep_name()
    ort.register_execution_provider_library(name, hexglass.get_library_path())
options = {"soc_model": "60", "report_path": sys.argv[1] + ".json"}
session = ort.InferenceSession(sys.argv[1], providers=[(name, options)])
for rows in 2, 5:
    assert np.allclose(session.run(None, {"x": np.ones((rows, 4), "f")})[0], -1)
try:
    print(hexglass.status(session)["npu_runs"])
except Exception as error:
    print(error)
"""
NEGATION = model("g (float[n,4] x) => (float[n,4] y) { y = Neg(x) }")


def test_the_name_that_register_gives_works_in_a_list_of_providers(tmp_path):
    result = python(_BY_NAME, saved(NEGATION, tmp_path / "m.onnx"), "ours")
    assert result.stdout.splitlines()[-1] == "2"
    assert "hexglass.register()" not in result.stderr
    assert json.loads((tmp_path / "m.onnx.json").read_bytes())["target"]["soc_model"] == 60


def test_the_name_that_onnx_runtime_keeps_for_itself_does_not_pass_in_silence(tmp_path):
    result = python(_BY_NAME, saved(NEGATION, tmp_path / "m.onnx"), "theirs")
    assert "providers=[hexglass.register()]" in result.stdout
    assert "providers=[hexglass.register()]" in result.stderr
