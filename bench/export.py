"""python bench/export.py NAME FILE: exports a published PyTorch model to ONNX. Needs the `export` extra.

It imports nothing of Hexglass, so that it can run in an environment of its own.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import timm
import torch
import transformers


@dataclass(frozen=True)
class Recipe:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    output: str
    dynamic_axes: dict[str, dict[int, str]] = field(default_factory=dict)


def _flan_t5_encoder(size: str) -> Recipe:
    encoder = transformers.T5EncoderModel.from_pretrained(
        f"google/flan-t5-{size}", attn_implementation="eager", return_dict=False
    )
    inputs = {name: torch.ones(1, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    return Recipe(encoder, inputs, "last_hidden_state", {name: {0: "batch", 1: "tokens"} for name in inputs})


def _whisper_encoder() -> Recipe:
    whisper = transformers.WhisperModel.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager", return_dict=False
    )
    return Recipe(whisper.encoder, {"input_features": torch.zeros(1, 80, 3000)}, "last_hidden_state")


def _resnet18() -> Recipe:
    return Recipe(
        timm.create_model("resnet18.a1_in1k", pretrained=True), {"image": torch.zeros(1, 3, 224, 224)}, "logits"
    )


RECIPES: dict[str, Callable[[], Recipe]] = {
    "flan-t5-small-encoder": lambda: _flan_t5_encoder("small"),
    "flan-t5-base-encoder": lambda: _flan_t5_encoder("base"),
    "whisper-tiny-encoder": _whisper_encoder,
    "resnet18": _resnet18,
}


def export(recipe: Recipe, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        torch.onnx.export(
            recipe.module.eval(),
            tuple(recipe.inputs.values()),
            partial,
            input_names=list(recipe.inputs),
            output_names=[recipe.output],
            dynamic_axes=recipe.dynamic_axes,
            opset_version=17,
        )
        partial.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    export(RECIPES[arguments.name](), arguments.file)
