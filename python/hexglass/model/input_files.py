"""Reads samples as people save them: .npz, .npy, .pb, test_data_set folders, and folders of samples."""

import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from hexglass.base.lists import shortened
from hexglass.errors import HexglassError
from hexglass.model.signature import Array, Input, Sample, resolve_shapes

Reader = Callable[[IO[bytes]], Array]
_TENSOR_FILE = re.compile(r"input_(\d+)\.pb")
_LARGEST_FILE_GIB = 4


def read_samples(path: Path, inputs: Sequence[Input]) -> list[tuple[Path, Sample]]:
    """The samples at `path` in the types of `inputs`, each with the file or folder that it came from."""
    try:
        return _read_path(path, inputs)
    except HexglassError as error:
        raise HexglassError(f"{error}; the model takes {shortened(list(map(str, inputs))) or 'no input'}") from error


def files_of_source(source: Path) -> list[Path]:
    """A source that `read_samples` gave, and if it is a folder, the files that make up its sample."""
    entries = source.iterdir() if source.is_dir() else ()
    return [source, *(entry for entry in entries if entry.suffix == ".npy" or _TENSOR_FILE.fullmatch(entry.name))]


def _read_path(path: Path, inputs: Sequence[Input]) -> list[tuple[Path, Sample]]:
    if not path.is_dir():
        if path.suffix == ".pb":
            return _checked(path, _read_tensor_files([path], inputs), inputs)
        # A pipe can be read only once.
        if path.is_file():
            _check_declared(path, _read_numpy(path, inputs, _declared_array), inputs)
        return _checked(path, _read_numpy(path, inputs, np.lib.format.read_array), inputs)
    entries = sorted((entry for entry in path.iterdir() if not entry.name.startswith(".")), key=_natural_order)
    if tensor_files := [entry for entry in entries if _TENSOR_FILE.fullmatch(entry.name)]:
        return _checked(path, _read_tensor_files(tensor_files, inputs), inputs)
    npy_files = [entry for entry in entries if entry.suffix == ".npy"]
    if npy_files and len(inputs) > 1:
        _check_declared(path, {file.stem: _read_npy(file, _declared_array) for file in npy_files}, inputs)
        return _checked(path, {file.stem: _read_npy(file, np.lib.format.read_array) for file in npy_files}, inputs)
    parts = [entry for entry in entries if entry.suffix in (".npy", ".npz") or entry.name.startswith("test_data_set")]
    if not parts:
        raise HexglassError(f"{path} holds no .npz, .npy, input_N.pb or test_data_set_N")
    return [sample for part in parts for sample in _read_path(part, inputs)]


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def _declared_array(file: IO[bytes]) -> Array:
    """Has the shape and type that the header gives, and takes no memory."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (
        np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    )(file)
    return np.broadcast_to(np.zeros((), dtype), shape)


def _check_declared(source: Path, arrays: Sample, inputs: Sequence[Input]) -> None:
    _check_names(source, arrays, inputs)
    try:
        resolve_shapes(inputs, {}, _unstacked(arrays, inputs, most=1)[0])
    except HexglassError as error:
        raise HexglassError(f"{source}: {error}") from error
    if (gibibytes := sum(array.nbytes for array in arrays.values()) / 2**30) > _LARGEST_FILE_GIB:
        raise HexglassError(f"{source} holds {gibibytes:,.1f} GiB, and the limit is {_LARGEST_FILE_GIB} GiB")


def _load(path: Path, read: Reader) -> Array | Sample:
    try:
        with path.open("rb") as file:
            if not file.peek(2).startswith(b"PK"):
                return read(file)
            with zipfile.ZipFile(file) as archive:
                return {name.removesuffix(".npy"): read(archive.open(name)) for name in archive.namelist()}
    except OSError as error:
        raise HexglassError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise HexglassError(
            f"{path} is not a whole .npz or .npy file of plain arrays (pickles are not read)"
        ) from error


def _read_npy(path: Path, read: Reader) -> Array:
    loaded = _load(path, read)
    if isinstance(loaded, dict):
        raise HexglassError(f"{path} is an .npz archive, not an .npy file")
    return loaded


def _read_numpy(path: Path, inputs: Sequence[Input], read: Reader) -> Sample:
    loaded = _load(path, read)
    # arr_0 is what numpy.savez calls an array that was given no name.
    arrays = loaded if isinstance(loaded, dict) else {"arr_0": loaded}
    if list(arrays) != ["arr_0"]:
        return arrays
    if len(inputs) != 1:
        raise HexglassError(f"{path} holds one unnamed array, where an .npz with the inputs' names is needed")
    return {inputs[0].name: arrays["arr_0"]}


def _read_tensor_files(files: Sequence[Path], inputs: Sequence[Input]) -> Sample:
    arrays: Sample = {}
    for file in files:
        try:
            tensor = onnx.load_tensor(file)
            values = onnx.numpy_helper.to_array(tensor, base_dir=str(file.parent))
        except (OSError, DecodeError, TypeError, ValueError) as error:
            raise HexglassError(f"cannot read {file} as an ONNX tensor: {error}") from error
        position = int(numbered[1]) if (numbered := _TENSOR_FILE.fullmatch(file.name)) else 0
        name = tensor.name or (inputs[position].name if position < len(inputs) else file.stem)
        if name in arrays:
            raise HexglassError(f"{file} gives input {name!r} a second time")
        arrays[name] = values
    return arrays


def _check_names(source: Path, arrays: Sample, inputs: Sequence[Input]) -> None:
    names = [spec.name for spec in inputs]
    faults = [f"lacks {name!r}" for name in names if name not in arrays]
    faults += [f"has an unknown {name!r}" for name in arrays if name not in names]
    if faults:
        raise HexglassError(f"{source} {shortened(faults, ' and ')}")


def _checked(source: Path, arrays: Sample, inputs: Sequence[Input]) -> list[tuple[Path, Sample]]:
    _check_names(source, arrays, inputs)
    try:
        sample = {spec.name: spec.convert(arrays[spec.name]) for spec in inputs}
    except HexglassError as error:
        raise HexglassError(f"{source}: {error}") from error
    return [(source, one) for one in _unstacked(sample, inputs)]


def _unstacked(sample: Sample, inputs: Sequence[Input], most: int | None = None) -> list[Sample]:
    """If every array has one leading axis too many, of one length, that axis counts samples."""
    if all(spec.shape is not None and sample[spec.name].ndim == len(spec.shape) + 1 for spec in inputs):
        counts = {len(array) for array in sample.values()}
        if len(counts) == 1 and (count := counts.pop()):
            return [{name: array[index, ...] for name, array in sample.items()} for index in range(count)[:most]]
    return [sample]
