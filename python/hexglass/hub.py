"""Turns `hf://owner/repo/path` into a file on this machine."""

import os
import posixpath
from pathlib import Path

from hexglass.errors import HexglassError

_SCHEME = "hf://"


def local_path(location: str | os.PathLike[str]) -> Path:
    """The model at `location`, downloaded first with its external data if it is on Hugging Face."""
    if not (isinstance(location, str) and location.startswith(_SCHEME)):
        return Path(location)

    from huggingface_hub import cached_assets_path

    from hexglass.models import external_data_files, read_proto

    parts = location.removeprefix(_SCHEME).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise HexglassError(f"{location} names no file; the form is hf://owner/repo/path.onnx")
    repo, file = "/".join(parts[:2]), parts[2]

    path = _download(repo, file)
    data_files = external_data_files(read_proto(path, shown_as=location))
    if not data_files:
        return path
    # The hub's cache is made of symbolic links, which are refused as external data, so these need a real folder.
    folder = cached_assets_path("hexglass", *parts[:2])
    for data_file in data_files:
        _download(repo, posixpath.join(posixpath.dirname(file), data_file), folder)
    return _download(repo, file, folder)


def _download(repo: str, file: str, folder: Path | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repo, file, local_dir=folder))
    except Exception as error:  # The client's errors share no base class.
        raise HexglassError(f"cannot download {_SCHEME}{repo}/{file}: {' '.join(str(error).split())}") from error
