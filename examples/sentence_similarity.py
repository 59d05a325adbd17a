"""Embeds sentences with all-MiniLM-L6-v2 on the NPU, and shows how alike they are.

Usage: python examples/sentence_similarity.py [SENTENCE SENTENCE ...]
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from tokenizers import Encoding, Padding, Tokenizer

import hexglass
from hexglass.cli.native_stdout import native_stdout_to

REPO = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "The kitten naps on the couch.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing more expensive.",
]


def tokenize(sentences: list[str]) -> list[Encoding]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
    # With one length from the start, the model is compiled only once.
    return tokenizer.compile().encode_batch(sentences, padding=Padding(pad_to_multiple_of=16))


def embed(session: ort.InferenceSession, encoding: Encoding) -> NDArray[np.float32]:
    mask = np.array([encoding.attention_mask])
    feed = {
        "input_ids": np.array([encoding.ids]),
        "attention_mask": mask,
        "token_type_ids": np.array([encoding.type_ids]),
    }
    (states,) = session.run(["last_hidden_state"], feed)
    mean: NDArray[np.float32] = states[mask == 1].mean(axis=0)
    return mean / np.linalg.norm(mean)


def main(sentences: list[str]) -> None:
    encodings = tokenize(sentences)
    model = hf_hub_download(REPO, "onnx/model.onnx")
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch_size", 1)
    options.add_free_dimension_override_by_name("sequence_length", len(encodings[0].ids))

    terminal = Console(stderr=True)
    # native_stdout_to only hides a banner that Qualcomm's library prints.
    with (
        native_stdout_to(sys.stdout),
        tempfile.TemporaryDirectory() as folder,
        terminal.status("Compiling for the NPU"),
    ):
        report_path = Path(folder, "report.json")
        npu = hexglass.session(model, options, report_path=report_path)
        report = json.loads(report_path.read_bytes())
    steps = track(encodings, "Embedding", console=terminal, transient=True, disable=not terminal.is_terminal)
    embeddings = np.stack([embed(npu, encoding) for encoding in steps])
    cpu = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    likeness_to_cpu = min(embed(cpu, encoding) @ ours for encoding, ours in zip(encodings, embeddings, strict=True))

    print("\nCosine similarity")
    print("  " + "".join(f"{number:6}" for number in range(1, len(sentences) + 1)))
    for number, (sentence, row) in enumerate(zip(sentences, embeddings @ embeddings.T, strict=True), start=1):
        print(f"{number:2}" + "".join(f"{similarity:6.2f}" for similarity in row) + f"  {sentence}")

    placements = [node["placement"] for node in report["nodes"]]
    executor = "Qualcomm's simulator, not a device" if report["backend"]["simulator"] else "this machine's NPU"
    print(f"\nNodes on the NPU: {placements.count('npu')}, on the CPU: {placements.count('cpu')}")
    print(f"Partitions: {len(report['partitions'])}, compiled for {report['target']['name']} and run on {executor}")
    print(f"Lowest cosine between an embedding and the CPU's: {likeness_to_cpu:.5f}")


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
