"""`hexglass inspect`: what is in this context binary, and which chips load it?"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Annotated

import typer

from hexglass.cli import flags
from hexglass.cli.output import FINE, MODEL_HAS_PROBLEM, command_work, print_json, print_line, print_rows
from hexglass.model.hub import local_path
from hexglass.running.report import Binary, StoredTensor
from hexglass.running.wording import describe_bytes
from hexglass.tools.precompiling.inspecting import inspect_file

_TENSORS_SHOWN = 8

File = Annotated[str, typer.Argument(metavar="FILE", help="A precompiled .onnx model, or a context binary.")]


def inspect(file: File, soc: flags.Soc = None, options: flags.Options = None, as_json: flags.Json = False) -> None:
    """Show a precompiled model's graphs, tensors and chips."""
    with command_work(as_json):
        found = inspect_file(local_path(file), flags.provider_options(soc, options))
    if as_json:
        print_json(
            {
                "ok": not found.problem,
                "file": file,
                "problem": found.problem,
                "binaries": found.binaries,
                "backend": found.backend,
            }
        )
    else:
        for binary in found.binaries:
            print_rows(_rows(binary))
            print_line()
        if found.backend["simulator"]:
            print_line("This was read with Qualcomm's simulator, not on a device.")
        for line in (found.problem or "").splitlines():
            print_line(line, "bold red")
    raise typer.Exit(MODEL_HAS_PROBLEM if found.problem else FINE)


def _rows(binary: Binary) -> Iterator[tuple[str, str]]:
    yield "Binary", f"{binary['file'] or 'inside the model'}, {describe_bytes(binary['bytes'])}"
    yield "Chip", binary["chip"]
    yield "QNN", binary["build_id"]
    for graph in binary["graphs"]:
        memory = f"{graph['vtcm_mb']} MiB VTCM, spill-fill buffer of {describe_bytes(graph['spill_fill_bytes'])}"
        yield "Graph", f"{graph['name']} ({memory})"
        for label, tensors in ("  Input", graph["inputs"]), ("  Output", graph["outputs"]):
            yield from ((label, _described(tensor)) for tensor in tensors[:_TENSORS_SHOWN])
            if tensors[_TENSORS_SHOWN:]:
                yield "", f"and {len(tensors) - _TENSORS_SHOWN} more, which --json lists"
    generation = itemgetter("htp_arch")
    for arch, chips in groupby(sorted(binary["loads_on"], key=generation), generation):
        yield "Loads on", f"v{arch}: " + ", ".join(chip["name"].removeprefix("soc_model ") for chip in chips)


def _described(tensor: StoredTensor) -> str:
    encoding = "" if tensor["scale"] is None else f", scale {tensor['scale']:.6g}, zero point {tensor['zero_point']}"
    shape = ",".join(map(str, tensor["shape"]))
    return f"{tensor['name']} {tensor['type']}[{shape}], {describe_bytes(tensor['bytes'])}{encoding}"
