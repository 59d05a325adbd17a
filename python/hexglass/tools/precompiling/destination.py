"""Whose are the files that a new precompiled model and its binary would replace?"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hexglass.base.files import is_same_file, is_stream, link_target
from hexglass.base.outputs import Purpose, check_output, has_content, holds, start_of
from hexglass.errors import HexglassError
from hexglass.model.loading import binary_files, context_nodes, read_proto

_NOTES_FORMAT = b"hexglass-context"
_BINARY_ENDING = "_qnn.bin"


def _is_our_model(path: Path) -> bool:
    with suppress(HexglassError):
        nodes = context_nodes(read_proto(path, str(path))) if holds(path, _NOTES_FORMAT) else []
        return any("notes" in node and _NOTES_FORMAT in node["notes"].s for node in nodes)
    return False


def _is_our_binary(path: Path) -> bool:
    """An archive for several chips or shapes is a ZIP file. Only Hexglass numbers its ops in this way."""
    return start_of(path).startswith((b"\0\0\0", b"PK")) and (holds(path, b"\0_op0\0") or holds(path, b"__op0\0"))


PRECOMPILED_MODEL = Purpose("a precompiled model that Hexglass wrote", _is_our_model)
_BINARY = Purpose("a context binary that Hexglass wrote", _is_our_binary)


def binary_beside(output: Path) -> Path:
    return output.with_name(output.stem + _BINARY_ENDING)


def check_destination(output: Path, inputs: Iterable[Path], *, embed: bool) -> None:
    """The binary of the model that is being replaced goes with it, and so does one that no model names."""
    inputs = list(inputs)
    check_output(output, PRECOMPILED_MODEL, inputs)
    if embed:
        return
    if is_stream(output) and output.absolute().is_relative_to("/dev"):
        raise HexglassError(f"there is no place for a binary beside {output}; add --embed")
    binary = binary_beside(output)
    check_output(binary, _BINARY, inputs)
    for spelling in dict.fromkeys([binary.absolute(), link_target(binary)]) if has_content(binary) else ():
        if others := [model for model in _owners_beside(spelling) if not is_same_file(model, output)]:
            raise HexglassError(f"{binary} is the binary of another model, {others[0]}; remove that, or change -o")


def _owners_beside(binary: Path) -> list[Path]:
    """The models that name `binary`, among the files beside it that end in .onnx or begin with its stem."""
    stem, owners = binary.name.removesuffix(_BINARY_ENDING), []
    for path in sorted(binary.parent.iterdir()):
        with suppress(HexglassError, OSError):
            is_candidate = path.suffix.lower() == ".onnx" or path.name.startswith(stem)
            if is_candidate and has_content(path) and holds(path, b"EPContext"):
                named = binary_files(read_proto(path, str(path)), path.parent)
                owners += [path] if any(is_same_file(each, binary) for each in named) else []
    return owners
