import subprocess
import sys

import numpy as np
import pytest
from command_line import hexglass, strict_json

from hexglass.model.hub import local_path
from hexglass.model.loading import load_model
from hexglass.running.agreement import compare_outputs, default_min_sqnr
from hexglass.running.cpu import CpuSession, run_by_name

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def test_runs_whole_on_the_npu_and_agrees():
    result = hexglass("run", MINILM, "--dim", "batch_size=1", "--dim", "sequence_length=16", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    document = strict_json(result.stdout)
    assert (document["nodes"]["cpu"], document["partitions"]) == (0, 1)
    (output,) = document["outputs"]
    assert output["tensor"] == "float32[1,16,384]"
    assert output["cosine"] >= 0.999


@pytest.mark.parametrize("file", ["model.onnx", "model_quantized.onnx"])
def test_runs_whole_on_the_npu_as_downloaded(npu, file):
    downloaded = load_model(local_path(MINILM.replace("model.onnx", file)))
    session, cpu = npu.session(MINILM.replace("model.onnx", file), fallback=False), CpuSession(downloaded)
    for ids in np.array([[101, 7592, 2088, 102]]), np.array([[101, 3899, 102], [101, 4937, 102]]):
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [output] = compare_outputs([run_by_name(session, feed)], [cpu.run(feed)], default_min_sqnr(downloaded))
        assert output.agrees
    [region] = npu.report["regions"]
    assert [len(shape["partitions"]) for shape in region["shapes"]] == [1, 1]


def test_the_demo_pairs_sentences_by_meaning(pytestconfig):
    sentences = ["A dog runs in the park.", "Shares fell sharply today.", "A puppy is playing outside."]
    demo = pytestconfig.rootpath / "examples" / "sentence_similarity.py"
    shown = subprocess.run([sys.executable, demo, *sentences], stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split()[1:4] for line in shown.splitlines() if line.endswith(tuple(sentences))]
    similarity = np.array(rows, float)
    assert similarity[0, 2] > similarity[0, 1] + 0.2
    assert "on the CPU: 0" in shown
