"""python -m bench.chat FOLDER: two turns with a chat model, as optimum or onnxruntime-genai has exported it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import onnxruntime as ort
import onnxruntime_genai as og
import typer
from tokenizers import Tokenizer

import hexglass
from bench.shapes import reported, sqnr
from hexglass.model.signature import Array

# Takes the new tokens, and gives the logits of the last.
Decoder = Callable[[Sequence[int]], Array]
_TURNS = ("<|im_start|>user\nTell me a story.<|im_end|>\n<|im_start|>assistant\n", " And what happened then?")


def _plain_loop(path: Path, options: dict[str, str] | None) -> Decoder:
    on_cpu = ["CPUExecutionProvider"]
    session = hexglass.session(path, None, **options) if options else ort.InferenceSession(path, providers=on_cpu)
    inputs = session.get_inputs()
    pasts = {each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), "f") for each in inputs if "past" in each.name}

    def step(tokens: Sequence[int]) -> Array:
        held = next(iter(pasts.values())).shape[2]
        total = held + len(tokens)
        feed = {"input_ids": [tokens], "position_ids": [range(held, total)], "attention_mask": [[1] * total]}
        logits, *presents = session.run(None, {name: np.array(rows) for name, rows in feed.items()} | pasts)
        pasts.update(zip(list(pasts), presents, strict=True))
        return np.array(logits[0, -1])

    return step


def _genai_loop(folder: Path, options: dict[str, str] | None, length: int) -> Decoder:
    config = og.Config(str(folder))
    config.clear_providers()
    if options:
        og.register_execution_provider_library(hexglass.get_ep_name(), hexglass.get_library_path())
        config.append_provider("QNN")
        for key, value in options.items():
            config.set_provider_option("QNN", key, value)
    model = og.Model(config)
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(max_length=length)
    generator = og.Generator(model, parameters)

    def step(tokens: Sequence[int]) -> Array:
        generator.append_tokens(np.array(tokens))
        return np.array(generator.get_logits()).ravel()

    return step


def main(
    folder: Path,
    tokens: Annotated[int, typer.Option(help="How many the first answer has.")] = 40,
    length: Annotated[int, typer.Option(help="Of GenAI's cache.")] = 64,
) -> None:
    """The NPU chooses the tokens. Then the CPU is fed the same, and each step's logits are compared."""

    def decoder(options: dict[str, str] | None) -> Decoder:
        is_genai = (folder / "genai_config.json").exists()
        return _genai_loop(folder, options, length) if is_genai else _plain_loop(folder / "model.onnx", options)

    tokenizer, steps = Tokenizer.from_file(str(folder / "tokenizer.json")).compile(), []
    with reported() as report_path:
        npu = decoder({"soc_model": "77", "report_path": str(report_path)})
        for turn, count in zip(_TURNS, (tokens, 2), strict=True):
            fed = tokenizer.encode(turn).ids
            for _ in range(count):
                steps.append((fed, logits := npu(fed)))
                fed = [int(logits.argmax())]
        del npu
    cpu = decoder(None)
    figures = [sqnr(logits, cpu(fed)) for fed, logits in steps]
    print(tokenizer.decode([token for fed, _ in steps for token in fed]))
    print(f"Logits: {min(figures):.1f} dB at worst, {np.median(figures):.1f} in the median, over {len(steps)} steps")


if __name__ == "__main__":
    typer.run(main)
