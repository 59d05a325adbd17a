"""The one rule for every file that a command writes.

It never writes over an input, and replaces only an empty file or what Hexglass wrote for the same purpose.
src/base/outputs.h is the same rule for the plugin.
"""

import json
import mmap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from hexglass.base.files import check_writable, is_same_file, is_stream, write_atomically
from hexglass.errors import HexglassError


@dataclass(frozen=True)
class Purpose:
    """A kind of file that Hexglass writes."""

    noun: str
    recognises: Callable[[Path], bool]
    """Asked only about a regular file that is not empty."""
    in_place: bool = False
    """The file is changed where it lies, so its folder may be read-only."""


def check_is_no_input(path: Path, inputs: Iterable[Path]) -> None:
    for source in inputs if path.exists() else ():
        if is_same_file(path, source):
            raise HexglassError(f"writing {path} would overwrite {source}, which is an input; choose another name")


def check_output(path: Path, purpose: Purpose, inputs: Iterable[Path] = ()) -> None:
    """Call this before the work starts, and again before a write that `write_output` does not make."""
    check_is_no_input(path, inputs)
    if has_content(path) and not purpose.recognises(path):
        raise HexglassError(f"{path} is not {purpose.noun}; remove it, or choose another place")
    check_writable(path, in_place=purpose.in_place)


def write_output(path: Path, purpose: Purpose, content: bytes) -> None:
    check_output(path, purpose)
    write_atomically(path, content)


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0 and not is_stream(path)


def start_of(path: Path, count: int = 1024) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def holds(path: Path, text: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0


def json_purpose(noun: str, form: str, within: str | None = None) -> Purpose:
    """For JSON whose "format" is `form`, at the top or in the object `within`."""

    def recognises(path: Path) -> bool:
        if not (start_of(path).lstrip().startswith(b"{") and holds(path, form.encode())):
            return False
        try:
            document = json.loads(path.read_bytes())
            return bool((document[within] if within else document)["format"] == form)
        except (ValueError, LookupError, TypeError):
            return False

    return Purpose(f"{noun} that Hexglass wrote", recognises)


REPORT = json_purpose("a report", "hexglass-report")
