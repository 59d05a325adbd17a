"""A model with one sample in ONNX's test-data layout, and the command that runs it."""

import copy
import hashlib
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from hexglass.base.files import check_writable, move_into_place
from hexglass.base.outputs import Purpose, check_is_no_input, check_output, has_content
from hexglass.errors import HexglassError
from hexglass.model.loading import Model, external_locations, read_proto
from hexglass.model.signature import Sample
from hexglass.sessions import OptionValue, option_text

MODEL_FILE = "model.onnx"
DATA_SET = "test_data_set_0"
_WEIGHTS_FILE = "model.onnx.data"
_ACTUAL = "actual"
_TENSOR_FILES = {DATA_SET: re.compile(r"(input|output)_(\d+)\.pb"), _ACTUAL: re.compile(r"(output)_(\d+)\.pb")}
# Protocol buffers hold at most 2 GiB.
_MOST_EMBEDDED_BYTES = 2**30
# A case's model and tensors look like any user's. So each ends in a field that ONNX does not define (number 2047, of 40
# bytes), which readers skip: "hexglass" and the SHA-256 of all before it. An edited file is thus the user's.
_SEAL_START = b"\xfa\x7f\x28hexglass"
_SEAL_BYTES = len(_SEAL_START) + hashlib.sha256().digest_size


@dataclass(frozen=True)
class CaseFolder:
    path: Path
    texts: Mapping[str, Purpose]
    """The further files that such a case may have."""
    vouches_for: Callable[[onnx.ModelProto], bool]
    """Whether the folder shows in another way that this model, which has no seal, is that of an earlier case."""

    def check(self, inputs: Iterable[Path]) -> list[Path]:
        """Refuses if a file that a case may replace or remove is not from an earlier one. Gives those that are."""
        inputs, model = list(inputs), self.path / MODEL_FILE
        tensors = {
            file: numbered
            for name, pattern in _TENSOR_FILES.items()
            for file in sorted((self.path / name).glob("*.pb"))
            if (numbered := pattern.fullmatch(file.name))
        }
        seals = {file: _seal_of(file) for file in (model, *tensors) if has_content(file)}
        earlier = self._earlier_model(has_seals=any(seals.values()))

        def is_ours(file: Path) -> bool:
            if seals.get(file):
                return _is_intact(file)
            if earlier is None or file == model:
                return earlier is not None
            if file not in tensors:
                return any(entry.value == _WEIGHTS_FILE for entry in external_locations(earlier))
            return not any(seals.values()) and _is_value_of(earlier, file, tensors[file][1], int(tensors[file][2]))

        of_case = Purpose("a file of an earlier case", is_ours)
        purposes = dict.fromkeys([model, self.path / _WEIGHTS_FILE, *tensors], of_case)
        purposes |= {self.path / name: purpose for name, purpose in self.texts.items()}
        for path in self.path / DATA_SET, *purposes:
            check_is_no_input(path, inputs)
        for path, purpose in purposes.items():
            check_output(path, purpose)
        for name in _TENSOR_FILES:
            check_writable(self.path / name / "output_0.pb")
        return [path for path in purposes if has_content(path)]

    def write(
        self, model: Model, inputs: Sample, expected: Sample, actual: Sample, texts: Mapping[str, str | None]
    ) -> None:
        """Replaces what an earlier case left, and nothing else. A text that is None has no file."""
        stale = set(self.check(model.files))
        (self.path / DATA_SET).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".hexglass-", dir=self.path) as scratch:
            staged = Path(scratch)
            _save_model(model, staged / MODEL_FILE)
            _save_values(inputs, staged / DATA_SET, "input")
            _save_values(expected, staged / DATA_SET, "output")
            _save_values(actual, staged / _ACTUAL, "output")
            for name, text in texts.items():
                if text is not None:
                    (staged / name).write_text(text, encoding="utf-8", errors="backslashreplace")
            for file in [entry for entry in staged.rglob("*") if entry.is_file()]:
                destination = self.path / file.relative_to(staged)
                move_into_place(file, destination)
                stale.discard(destination)
        for file in stale:
            file.unlink()

    def _earlier_model(self, *, has_seals: bool) -> onnx.ModelProto | None:
        path = self.path / MODEL_FILE
        with suppress(HexglassError):
            if has_content(path) and (not has_seals or _is_intact(path)):
                proto = read_proto(path, str(path))
                return proto if has_seals or self.vouches_for(proto) else None
        return None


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
    _add_seal(path)


def _save_values(values: Mapping[str, object], folder: Path, role: str) -> None:
    folder.mkdir(exist_ok=True)
    for position, (name, value) in enumerate(values.items()):
        proto = (
            onnx.numpy_helper.from_list(value, name)
            if isinstance(value, list)
            else onnx.numpy_helper.from_array(np.asarray(value), name)
        )
        path = folder / f"{role}_{position}.pb"
        path.write_bytes(proto.SerializeToString())
        _add_seal(path)


def _add_seal(path: Path) -> None:
    with path.open("r+b") as file:
        file.write(_SEAL_START + hashlib.file_digest(file, "sha256").digest())


def _seal_of(path: Path) -> bytes:
    """Empty if it has none."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _SEAL_BYTES, 0))
        ending = file.read()
    return ending if ending.startswith(_SEAL_START) else b""


def _is_intact(path: Path) -> bool:
    seal = _seal_of(path)
    return bool(seal) and seal == _SEAL_START + hashlib.sha256(path.read_bytes()[:-_SEAL_BYTES]).digest()


def _is_value_of(proto: onnx.ModelProto, file: Path, role: str, position: int) -> bool:
    names = [value.name for value in (proto.graph.input if role == "input" else proto.graph.output)]
    for kind in onnx.TensorProto, onnx.SequenceProto:
        with suppress(DecodeError):
            if position < len(names) and kind.FromString(file.read_bytes()).name in names:
                return True
    return False
