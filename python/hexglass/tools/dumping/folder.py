"""The files of a dump and their index, in the plugin's format, and how a new dump replaces an old one."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

import onnx

from hexglass.base.files import move_into_place
from hexglass.base.native import ask
from hexglass.base.outputs import Purpose, check_output, has_content, holds
from hexglass.errors import HexglassError
from hexglass.model.signature import Array

INDEX = "index.json"
_HEADER = {"format": "hexglass-dump", "version": 1}
_TENSOR_FILE = re.compile(r"[\w-]+\.tensorproto", re.ASCII)
_SAMPLE_FOLDER = re.compile(r"sample_\d+")


class Entry(TypedDict):
    name: str
    provider: str
    file: str
    type: str
    shape: list[int]
    node: str


def sample_folders(root: Path, samples: int) -> list[Path]:
    return [root] if samples == 1 else [root / f"sample_{number}" for number in range(samples)]


def read_index(folder: Path) -> list[Entry]:
    """Empty if there is none. An index that is not a dump's is an error, since it must not be overwritten."""
    path = folder / INDEX
    if not has_content(path):
        return []
    with contextlib.suppress(ValueError, LookupError, TypeError):
        index = json.loads(path.read_bytes())
        entries: list[Entry] = index["tensors"]
        if _HEADER.items() <= index.items() and all(_TENSOR_FILE.fullmatch(entry["file"]) for entry in entries):
            return entries
    raise HexglassError(f"{path} is not the index of a dump; remove it, or choose another folder")


class CpuFiles:
    """Adds the CPU's values to a scratch folder that holds the NPU's. A value on both sides gets the same stem."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries = read_index(folder)
        self._paired = {entry["name"]: "CPU" + entry["file"].removeprefix(entry["provider"]) for entry in self.entries}
        self._taken = {file.lower() for file in self._paired.values()}

    def add(self, name: str, value: Array, node: str) -> None:
        candidates = (_file_name("CPU", name, count) for count in itertools.count(1))
        file = self._paired.get(name) or next(file for file in candidates if file.lower() not in self._taken)
        self._taken.add(file.lower())
        (self._folder / file).write_bytes(onnx.numpy_helper.from_array(value, name).SerializeToString())
        type_name = "string" if value.dtype.kind == "O" else str(value.dtype)
        self.entries.append(
            Entry(name=name, provider="CPU", file=file, type=type_name, shape=[*value.shape], node=node)
        )

    def write_index(self) -> None:
        (self._folder / INDEX).write_text(json.dumps({**_HEADER, "tensors": self.entries}, indent=1) + "\n")


def _file_name(provider: str, name: str, count: int = 1) -> str:
    return str(ask("dump_file_name", name=f"{provider}_{name}", count=count))


def earlier_files(root: Path) -> dict[Path, str | None]:
    """What an earlier dump put in `root`, by its own indexes, with the name of each file's value."""
    below = [path for path in root.iterdir() if _SAMPLE_FOLDER.fullmatch(path.name) and not path.is_symlink()]
    files: dict[Path, str | None] = {}
    for folder in root, *below:
        if (folder / INDEX).is_file():
            files |= {folder / entry["file"]: entry.get("name") for entry in read_index(folder)}
            files[folder / INDEX] = None
    return files


def check_folder(root: Path, samples: int, value_names: Iterable[str], inputs: Sequence[Path]) -> None:
    """Before the work: refuses what is in the way of a dump of these values."""
    names = {INDEX, *(_file_name(provider, name) for name in value_names for provider in ("CPU", "QNN"))}
    folders = sample_folders(root, samples)
    present = [file for folder in folders if folder.is_dir() for file in folder.iterdir() if file.name in names]
    _check(root, folders, present, inputs)


def publish(staged: Sequence[Path], root: Path, inputs: Sequence[Path]) -> None:
    """Puts the finished folders `staged`, one for each sample, in the place of the earlier dump."""
    folders = sample_folders(root, len(staged))
    # The index moves first, so that even after an interruption every file of ours is listed in one.
    moves = {
        folder / file.name: file
        for source, folder in zip(staged, folders, strict=True)
        for file in sorted(source.iterdir(), key=lambda file: file.name != INDEX)
    }
    stale = [path for path in _check(root, folders, filter(os.path.lexists, moves), inputs) if path not in moves]
    for path in stale:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in stale} - {root}:
        if not any(folder.iterdir()):
            folder.rmdir()
    for destination, file in moves.items():
        move_into_place(file, destination)


def _check(root: Path, folders: Sequence[Path], written: Iterable[Path], inputs: Sequence[Path]) -> list[Path]:
    """Gives the earlier dump's files, which all go."""
    earlier = earlier_files(root)

    def is_dumped(path: Path) -> bool:
        if path not in earlier or (name := earlier[path]) is None:
            return path in earlier
        return holds(path, onnx.TensorProto(name=name).SerializeToString())

    for folder in folders:
        if folder != root and (folder.is_symlink() or folder.is_file()):
            raise HexglassError(f"{folder} is not from an earlier dump; remove it, or choose another folder")
    for path in sorted({*earlier, *written}):
        check_output(path, Purpose("from an earlier dump", is_dumped), inputs)
    return list(earlier)
