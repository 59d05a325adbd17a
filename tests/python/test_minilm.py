import subprocess
import sys

import numpy as np
from command_line import hexglass, strict_json

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def test_runs_whole_on_the_npu_and_agrees():
    result = hexglass("run", MINILM, "--dim", "batch_size=1", "--dim", "sequence_length=16", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    document = strict_json(result.stdout)
    assert (document["nodes"]["cpu"], document["partitions"]) == (0, 1)
    (output,) = document["outputs"]
    assert output["tensor"] == "float32[1,16,384]"
    assert output["cosine"] >= 0.999


def test_the_demo_pairs_sentences_by_meaning(pytestconfig):
    sentences = ["A dog runs in the park.", "Shares fell sharply today.", "A puppy is playing outside."]
    demo = pytestconfig.rootpath / "examples" / "sentence_similarity.py"
    shown = subprocess.run([sys.executable, demo, *sentences], stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [line.split()[1:4] for line in shown.splitlines() if line.endswith(tuple(sentences))]
    similarity = np.array(rows, float)
    assert similarity[0, 2] > similarity[0, 1] + 0.2
    assert "on the CPU: 0" in shown
