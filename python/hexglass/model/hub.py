"""Turns `hf://owner/repo/path` into a file on this machine."""

import os
import posixpath
from pathlib import Path

from hexglass.base.files import user_path
from hexglass.errors import HexglassError

_SCHEME = "hf://"


def local_path(location: str | os.PathLike[str]) -> Path:
    """The model at `location`, downloaded first with its external data if it is on Hugging Face."""
    if not (isinstance(location, str) and location.startswith(_SCHEME)):
        return user_path(location)

    from hexglass.model.loading import external_locations, read_proto

    parts = location.removeprefix(_SCHEME).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise HexglassError(f"{location} names no file; the form is hf://owner/repo/path.onnx")
    repo, file = "/".join(parts[:2]), parts[2]

    path = _download(repo, file)
    for data_file in {entry.value for entry in external_locations(read_proto(path, shown_as=location))}:
        _download(repo, posixpath.join(posixpath.dirname(file), data_file))
    return path


def _download(repo: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repo, file))
    except Exception as error:  # The client's errors share no base class.
        raise HexglassError(f"cannot download {_SCHEME}{repo}/{file}: {' '.join(str(error).split())}") from error
