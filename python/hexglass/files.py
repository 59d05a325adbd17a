"""Writes a file so that no reader ever sees a part of it."""

import tempfile
from pathlib import Path

from hexglass.errors import HexglassError


def write_atomically(path: Path, content: bytes) -> None:
    """A missing folder is made."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".hexglass-", dir=path.parent) as scratch:
            staged = Path(scratch, "content")
            staged.write_bytes(content)
            staged.replace(path)
    except OSError as error:
        raise HexglassError(f"cannot write {path}: {error.strerror}") from error
