"""Writes a file so that no reader ever sees a part of it. `outputs` decides whether it may be written at all."""

import errno
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from hexglass.base.system import DRAFT_FOLDER_MODE, copy_permissions, is_device
from hexglass.errors import HexglassError

_MOST_LINKS = 40
_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def user_path(text: str | os.PathLike[str]) -> Path:
    """A shell leaves the `~` of `--html=~/page.html` as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path.expanduser raises for a name such as ~draft.


def link_target(path: Path) -> Path:
    """Where a chain of links ends, even if nothing is there yet."""
    target = path.absolute()
    for _ in range(_MOST_LINKS):
        if not target.is_symlink() or _descriptor_named(target) is not None:
            return target
        target = target.parent / target.readlink()
    raise HexglassError(f"cannot write {path}: {os.strerror(errno.ELOOP)}")


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or a descriptor of this process such as /dev/stdout. These are never replaced."""
    return is_device(path) or _descriptor_named(link_target(path)) is not None


def is_same_file(first: Path, second: Path) -> bool:
    """However they are spelt. Two files that do not exist yet are the same if they will be."""
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def check_writable(path: Path, *, in_place: bool = False) -> None:
    """Refuses a folder, a read-only file, and a place that takes no new file if one is needed."""
    with _writing(path):
        if is_stream(path):
            return
        if path.is_dir():
            raise HexglassError(f"cannot write {path}: it is a folder")
        # Root has access to any file, but the owner's wish still counts.
        if path.exists() and not (path.stat().st_mode & _ANYONE_WRITES and os.access(path, os.W_OK)):
            raise HexglassError(f"cannot write {path}: it is read-only")
        if not (in_place and path.exists()):
            nearest = next(folder for folder in link_target(path).parents if folder.exists())
            with _new_folder_in(nearest):
                pass


def write_atomically(path: Path, content: bytes) -> None:
    """Follows links, writes through a stream, keeps the old file's permissions, and makes a missing folder."""
    with _replacing(path) as draft:
        draft.write_bytes(content)


def move_into_place(staged: Path, path: Path) -> None:
    """The same, for a file that was written elsewhere."""
    with _replacing(path) as draft:
        shutil.move(staged, draft)


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    # Windows removes no file that a session still has open, and that is no reason to fail.
    return tempfile.TemporaryDirectory(prefix="hexglass-", ignore_cleanup_errors=True)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A folder from which a file reaches `path` without being copied."""
    folder = Path(tempfile.gettempdir()) if is_stream(path) else link_target(path).parent
    folder.mkdir(parents=True, exist_ok=True)
    with _new_folder_in(folder) as scratch:
        yield scratch


@contextmanager
def _new_folder_in(parent: Path) -> Iterator[Path]:
    """On Windows, tempfile would try for ever where it has no rights, and keep the results from other users."""
    folder = parent / f".hexglass-{secrets.token_hex(4)}"
    folder.mkdir(DRAFT_FOLDER_MODE)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    with _writing(path), scratch_beside(path) as scratch:
        draft = Path(scratch, "content")
        yield draft
        if is_stream(path):
            with draft.open("rb") as source, _open_stream(path) as stream:
                shutil.copyfileobj(source, stream)
            return
        if path.exists():
            copy_permissions(path, draft)
        draft.replace(link_target(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HexglassError(f"cannot write {path}: {error.strerror}") from error


def _descriptor_named(path: Path) -> int | None:
    return int(path.name) if path.name.isdecimal() and is_same_file(path.parent, Path("/proc/self/fd")) else None


def _open_stream(path: Path) -> BinaryIO:
    # A file that is opened anew has a position of its own, and the descriptor's later output would overwrite ours.
    descriptor = _descriptor_named(link_target(path))
    return path.open("wb") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False)
