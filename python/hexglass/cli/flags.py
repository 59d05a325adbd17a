"""The arguments that commands share."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.cli.progress import progress
from hexglass.errors import HexglassError
from hexglass.model.hub import local_path
from hexglass.model.loading import Model, load_model
from hexglass.model.signature import with_dims
from hexglass.model.workload import Workload, prepare_workload
from hexglass.running.agreement import default_min_sqnr

ModelLocation = Annotated[str, typer.Argument(metavar="MODEL", help="An ONNX file, or hf://owner/repo/path.onnx.")]
Soc = Annotated[str | None, typer.Option("--soc", metavar="NAME", help="The chip to compile for, by name or number.")]
Dims = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="Fix a symbolic dimension; INPUT:AXIS names any one. Repeatable."),
]
Inputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--inputs",
        metavar="PATH",
        parser=user_path,
        help="An .npz, an .npy, a test_data_set folder, or a folder of them. Repeatable. Default: seeded random.",
    ),
]
Options = Annotated[
    list[str] | None, typer.Option("--option", metavar="KEY=VALUE", help="A provider option. Repeatable.")
]
MinSqnr = Annotated[
    float | None,
    typer.Option(
        "--min-sqnr",
        metavar="DB",
        help="The least SQNR that agrees. Default: 25, or 10 if activations are quantised.",
    ),
]
Budget = Annotated[float, typer.Option("--budget", metavar="SECONDS", help="How long to try choices.")]
Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", parser=user_path, help="Also write a self-contained page.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, to standard output.")]


def load_workload(location: str, dims: Sequence[str] | None, inputs: Sequence[Path] | None) -> Workload:
    sizes = dim_sizes(dims or ())
    # The hub's client draws its own progress bar.
    path = local_path(location)
    with progress("Reading the model"):
        return prepare_workload(load_model(path), sizes, inputs or ())


def load_without_running(location: str, dims: Sequence[str] | None, inputs: Sequence[Path] | None) -> Workload:
    """With no `inputs` there is no sample, and dimensions that are not given stay open."""
    if inputs:
        return load_workload(location, dims, inputs)
    sizes = dim_sizes(dims or ())
    return Workload(with_dims(load_model(local_path(location)), sizes), [])


def provider_options(soc: str | None, options: Sequence[str] | None) -> dict[str, str]:
    parsed = {} if soc is None else {"soc_model": soc}
    for text in options or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise HexglassError(f"--option takes KEY=VALUE, not {text!r}")
        if parsed.setdefault(key, value) != value:
            raise HexglassError(f"{key} is given twice, as {parsed[key]!r} and as {value!r}")
    return parsed


def sqnr_threshold(min_sqnr: float | None, model: Model) -> float:
    if min_sqnr is None:
        return default_min_sqnr(model)
    if not math.isfinite(min_sqnr):
        raise HexglassError(f"--min-sqnr takes a number of decibels, not {min_sqnr}")
    return min_sqnr


def check_budget(seconds: float) -> None:
    if not (math.isfinite(seconds) and seconds >= 0):
        raise HexglassError(f"--budget takes a number of seconds, not {seconds:g}")


def dim_sizes(dims: Sequence[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in dims:
        name, _, size = text.rpartition("=")
        if not (name and size.isdecimal() and int(size) < 2**31):
            raise HexglassError(f"--dim takes NAME=N, with N a whole number below 2^31, not {text!r}")
        if sizes.setdefault(name, int(size)) != int(size):
            raise HexglassError(f"--dim {name} is given twice, as {sizes[name]} and as {size}")
    return sizes
