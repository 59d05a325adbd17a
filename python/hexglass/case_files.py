"""A model with one sample in ONNX's test-data layout, and the command that runs it."""

import copy
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from hexglass.models import Model, external_locations
from hexglass.sessions import OptionValue, option_text
from hexglass.signature import Sample

MODEL_FILE = "model.onnx"
DATA_SET = "test_data_set_0"
_WEIGHTS_FILE = "model.onnx.data"
_ACTUAL = "actual"
_TENSOR_PATTERNS = (f"{DATA_SET}/input_[0-9]*.pb", f"{DATA_SET}/output_[0-9]*.pb", f"{_ACTUAL}/output_[0-9]*.pb")
# Protocol buffers hold at most 2 GiB.
_MOST_EMBEDDED_BYTES = 2**30


def write_case(
    folder: Path, model: Model, inputs: Sample, expected: Sample, actual: Sample, texts: Mapping[str, str | None]
) -> None:
    """Replaces what an earlier case left in `folder`, and nothing else. A text that is None has no file."""
    (folder / DATA_SET).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".hexglass-", dir=folder) as scratch:
        staged = Path(scratch)
        _save_model(model, staged / MODEL_FILE)
        _save_values(inputs, staged / DATA_SET, "input")
        _save_values(expected, staged / DATA_SET, "output")
        _save_values(actual, staged / _ACTUAL, "output")
        for name, text in texts.items():
            if text is not None:
                (staged / name).write_text(text, encoding="utf-8", errors="backslashreplace")
        stale = {file for pattern in (*_TENSOR_PATTERNS, *texts) for file in folder.glob(pattern)}
        for file in [entry for entry in staged.rglob("*") if entry.is_file()]:
            destination = folder / file.relative_to(staged)
            destination.parent.mkdir(exist_ok=True)
            stale.discard(file.replace(destination))
    for file in stale:
        file.unlink()


def case_command(subcommand: str, folder: Path, inputs: Sample, options: Mapping[str, OptionValue], *flags: str) -> str:
    """A line for the shell. The report's path is left out: running the line must not overwrite that file."""
    # A relative path that starts with a dash would be read as a flag.
    start = "./" if str(folder).startswith("-") else ""
    words = ["hexglass", subcommand, f"{start}{folder / MODEL_FILE}"]
    if inputs:
        words += ["--inputs", f"{start}{folder / DATA_SET}"]
    for key, value in options.items():
        if value is not None and key != "report_path":
            words += ["--option", f"{key}={option_text(key, value)}"]
    return shlex.join([*words, *flags])


def _save_model(model: Model, path: Path) -> None:
    proto = copy.deepcopy(model.proto)
    if external_locations(proto):
        onnx.load_external_data_for_model(proto, str(model.folder or ""))
    is_large = sum(len(tensor.raw_data) for tensor in proto.graph.initializer) > _MOST_EMBEDDED_BYTES
    onnx.save_model(proto, path, save_as_external_data=is_large, location=_WEIGHTS_FILE)


def _save_values(values: Mapping[str, object], folder: Path, role: str) -> None:
    folder.mkdir(exist_ok=True)
    for position, (name, value) in enumerate(values.items()):
        proto = (
            onnx.numpy_helper.from_list(value, name)
            if isinstance(value, list)
            else onnx.numpy_helper.from_array(np.asarray(value), name)
        )
        (folder / f"{role}_{position}.pb").write_bytes(proto.SerializeToString())
