"""Turns `hf://owner/repo[@revision]/path` into a file on this machine."""

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from hexglass.base.files import user_path
from hexglass.errors import HexglassError

_SCHEME = "hf://"
_LOCATION = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>refs/(?:pr|convert)/[^/]+|[^/]+))?/(?P<file>.+)")


def local_path(location: str | os.PathLike[str]) -> Path:
    """The model at `location`, downloaded first with the files that it names if it is on Hugging Face."""
    if not (isinstance(location, str) and location.startswith(_SCHEME)):
        return user_path(location)

    from hexglass.model.loading import binary_files, external_locations, read_proto

    if not (parts := _LOCATION.fullmatch(location)):
        raise HexglassError(f"{location} names no file; the form is hf://owner/repo[@revision]/path.onnx")
    repo, revision, file = parts["repo"], parts["revision"] and unquote(parts["revision"]), parts["file"]

    path = _download(repo, revision, file)
    # A context binary names no other file.
    if path.suffix.lower() == ".bin":
        return path
    proto = read_proto(path, shown_as=location)
    named = {entry.value for entry in external_locations(proto)} | {
        each.as_posix() for each in binary_files(proto, Path())
    }
    for name in named:
        _download(repo, revision, posixpath.normpath(posixpath.join(posixpath.dirname(file), name)))
    return path


def _download(repo: str, revision: str | None, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repo, file, revision=revision))
    except Exception as error:  # The client's errors share no base class.
        pinned = f"{repo}@{revision}" if revision else repo
        raise HexglassError(f"cannot download {_SCHEME}{pinned}/{file}: {' '.join(str(error).split())}") from error
