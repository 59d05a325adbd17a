"""Models that take long to make, kept between runs. Delete a file to have it made again."""

from collections.abc import Callable
from pathlib import Path

import onnx

from hexglass.base.files import write_atomically
from hexglass.model.loading import Model, load_model

FOLDER = Path.home() / ".cache" / "hexglass" / "bench"


def cached(name: str, make: Callable[[], onnx.ModelProto]) -> Model:
    path = FOLDER / f"{name}.onnx"
    if not path.is_file():
        write_atomically(path, make().SerializeToString())
    return load_model(path)


def exported(name: str) -> Model:
    path = FOLDER / f"{name}.onnx"
    if not path.is_file():
        raise SystemExit(f"{path} is missing. With the `export` extra installed: python bench/export.py {name} {path}")
    return load_model(path)
