"""The arguments that commands share."""

import difflib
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

# ONNX Runtime ignores a key that it does not know, and lists none. These are the ones that bear on the NPU.
_SESSION_ENTRIES = (
    "session.disable_cpu_ep_fallback",
    "session.disable_quant_qdq",
    "session.x64quantprecision",
    "ep.share_ep_contexts",
    "ep.stop_share_ep_contexts",
)

ModelLocation = Annotated[str, typer.Argument(metavar="MODEL", help="An ONNX file, or hf://owner/repo/path.onnx.")]
Soc = Annotated[
    str | None, typer.Option("--soc", metavar="NAME", help="The chip to compile for; see `hexglass chips`.")
]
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
    list[str] | None,
    typer.Option("--option", metavar="KEY=VALUE", help="An option of the provider, or of the session. Repeatable."),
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


def read_model(location: str, *, may_be_precompiled: bool = False) -> Model:
    model = load_model(local_path(location))
    if model.is_precompiled and not may_be_precompiled:
        raise HexglassError(
            f"{location} is precompiled, and this command needs the original; `run`, `profile` and `inspect` take it"
        )
    return model


def load_workload(location: str, dims: Sequence[str] | None, inputs: Sequence[Path] | None) -> Workload:
    return workload_of(read_model(location), dims, inputs)


def workload_of(model: Model, dims: Sequence[str] | None, inputs: Sequence[Path] | None) -> Workload:
    with progress("Preparing the inputs"):
        return prepare_workload(model, dim_sizes(dims or ()), inputs or ())


def load_without_running(location: str, dims: Sequence[str] | None, inputs: Sequence[Path] | None) -> Workload:
    """With no `inputs` there is no sample, and dimensions that are not given stay open."""
    if inputs:
        return load_workload(location, dims, inputs)
    sizes = dim_sizes(dims or ())
    return Workload(with_dims(read_model(location), sizes), [])


def provider_options(soc: str | None, options: Sequence[str] | None) -> dict[str, str]:
    parsed = {} if soc is None else {"soc_model": soc}
    for text in options or ():
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise HexglassError(f"--option takes KEY=VALUE, not {text!r}")
        _check_session_entry(key)
        if parsed.setdefault(key, value) != value:
            raise HexglassError(f"{key} is given twice, as {parsed[key]!r} and as {value!r}")
    return parsed


def _check_session_entry(key: str) -> None:
    if key.startswith("ep.context_") and key != "ep.context_node_name_prefix":
        raise HexglassError(f"the commands set {key} themselves; `hexglass compile` writes a precompiled model")
    if (
        key.startswith(("session.", "ep."))
        and key not in _SESSION_ENTRIES
        and (near := difflib.get_close_matches(key, _SESSION_ENTRIES, 1, 0.9))
    ):
        raise HexglassError(f"there is no session option {key!r}. Did you mean {near[0]!r}?")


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
