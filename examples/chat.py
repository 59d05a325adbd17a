"""Streams an answer from SmolLM2-135M-Instruct on the NPU.

The loop is the one that you would write for the CPU. Hexglass rounds the growing cache up to a bucket by itself.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import llama
import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import hexglass

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
END_OF_TURN = 2


def generate(session: ort.InferenceSession, prompt: Sequence[int], most_tokens: int) -> Iterator[int]:
    inputs = session.get_inputs()
    pasts = {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), "f") for each in inputs if "past" in each.name}
    tokens, held = list(prompt), 0
    for _ in range(most_tokens):
        feed = {
            "input_ids": np.array([tokens[held:]]),
            "position_ids": np.arange(held, len(tokens))[None],
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            **pasts,
        }
        logits, *presents = session.run(None, {each.name: feed[each.name] for each in inputs})
        pasts, held = dict(zip(pasts, presents, strict=True)), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
        if tokens[-1] == END_OF_TURN:
            return
        yield tokens[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="What is the capital of France?")
    parser.add_argument("--model", type=Path, help="an export of this model. Default: one is built from its weights")
    parser.add_argument("--tokens", type=int, default=40, help="the longest answer")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json")).compile()
    prompt = tokenizer.encode(f"<|im_start|>user\n{arguments.question}<|im_end|>\n<|im_start|>assistant\n").ids
    print("The first two tokens each wait for a compile. The simulator takes seconds for every token.", file=sys.stderr)
    files = (Path(hf_hub_download(REPO, name)) for name in ("config.json", "model.safetensors"))
    session = hexglass.session(arguments.model or llama.decoder(*files))
    answer: list[int] = []
    shown = ""
    for token in generate(session, prompt, arguments.tokens):
        answer.append(token)
        # A character may take several tokens.
        text = tokenizer.decode(answer).rstrip("\ufffd")
        print(text.removeprefix(shown), end="", flush=True)
        shown = text
    status = hexglass.status(session)
    print(f"\n\nRuns on the NPU: {status['npu_runs']}. On the CPU: {status['cpu_runs']}.")


if __name__ == "__main__":
    main()
