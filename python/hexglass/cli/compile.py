"""`hexglass compile`: a precompiled model for a chip."""

from pathlib import Path
from typing import Annotated

import typer

from hexglass.cli import flags
from hexglass.cli.output import command_work, print_json, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.errors import HexglassError
from hexglass.hub import local_path
from hexglass.precompiling import precompile
from hexglass.wording import describe_bytes, describe_placement, describe_target

Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="The precompiled model.")]
Socs = Annotated[
    str | None, typer.Option("--soc", metavar="A[,B]", help="The chips to compile for, by name or number.")
]
Embed = Annotated[bool, typer.Option("--embed", help="Put the binary inside the model, and not beside it.")]


def compile_model(
    model: flags.ModelLocation,
    output: Output,
    soc: Socs = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    embed: Embed = False,
    as_json: flags.Json = False,
) -> None:
    """Write a precompiled (EPContext) model, which Hexglass and Qualcomm's own provider both load."""
    with command_work(as_json):
        provider_options = flags.provider_options(soc, options)
        if output.resolve() == local_path(model).resolve():
            raise HexglassError("-o names the model itself, which would be lost")
        sized = flags.load_sized_model(model, dims, inputs)
        with progress("Compiling for the NPU"):
            result = precompile(sized, output, provider_options, embed=embed)
        sizes = {str(file): file.stat().st_size for file in result.files}
    if as_json:
        files = [{"path": path, "bytes": size} for path, size in sizes.items()]
        shown = {key: value for key, value in result.report.items() if key in ("backend", "target", "nodes")}
        print_json(
            {"ok": True, "model": model, "files": files, "partitions": len(result.report["partitions"]), **shown}
        )
        return
    chips = soc if soc and "," in soc else describe_target(result.report["target"])
    rows = [("Model", model), ("Chip", chips), ("Nodes", describe_placement(result.report))]
    print_rows([*rows, *(("File", f"{path}, {describe_bytes(size)}") for path, size in sizes.items())])
    print_verdict(f"Wrote {output}.", ok=True)
