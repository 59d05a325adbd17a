"""The models that are measured. To add one, add a line to MODELS."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

from bench.resnet import resnet18
from hexglass.hub import local_path
from hexglass.models import Model, load_model
from hexglass.signature import with_input_shapes
from hexglass.workload import Workload, prepare_workload

_EXPORTS = Path.home() / ".cache" / "hexglass" / "bench"


def _published(location: str, **dims: int) -> Workload:
    return prepare_workload(load_model(local_path(location)), dims)


def _exported(name: str) -> Model:
    path = _EXPORTS / f"{name}.onnx"
    if not path.is_file():
        raise SystemExit(f"{path} is missing. With the `export` extra installed: python bench/export.py {name} {path}")
    return load_model(path)


def minilm(tokens: int) -> Workload:
    return _published("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", batch_size=1, sequence_length=tokens)


def flan_t5_sentence() -> Workload:
    """Eight tokens, the last of them padding. Real text drives T5's values far higher than random tokens do."""
    tokenizer = Tokenizer.from_file(hf_hub_download("google/flan-t5-small", "tokenizer.json"))
    (tokens,) = tokenizer.compile().encode_batch(["Translate to German: Hello"], padding=Padding(pad_to_multiple_of=8))
    sample = {"input_ids": np.array([tokens.ids]), "attention_mask": np.array([tokens.attention_mask])}
    shapes = {name: array.shape for name, array in sample.items()}
    return Workload(with_input_shapes(_exported("flan-t5-small-encoder"), shapes), [sample])


MODELS: dict[str, Callable[[], Workload]] = {
    "minilm": lambda: minilm(tokens=128),
    "resnet18": lambda: prepare_workload(Model(resnet18(image_size=224)), {}),
}
