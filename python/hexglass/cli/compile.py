"""`hexglass compile`: a precompiled model for a chip."""

from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.cli import destinations, flags
from hexglass.cli.output import command_work, print_json, print_rows, print_verdict, print_written
from hexglass.cli.progress import progress
from hexglass.running.wording import (
    describe_bytes,
    describe_executor,
    describe_placement,
    describe_sample,
    describe_target,
)
from hexglass.tools.precompiling.destination import PRECOMPILED_MODEL, check_destination
from hexglass.tools.precompiling.writing import Part, precompile

Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="OUT.onnx", parser=user_path, help="The precompiled model.")
]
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
    """Write a precompiled (EPContext) model for a chip."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.load_without_running(model, dims, inputs)
        read = destinations.check_outputs(workload.files, provider_options, (output, PRECOMPILED_MODEL))
        check_destination(output, read, embed=embed)
        result = precompile(workload, output, provider_options, progress, embed=embed)
        sizes = {str(file): size for file, size in result.files.items()}
    if as_json:
        files = [{"path": path, "bytes": size} for path, size in sizes.items()]
        shown = {key: value for key, value in result.parts[0].report.items() if key in ("backend", "target")}
        parts = [_part_document(part) for part in result.parts]
        print_json({"ok": True, "model": model, "files": files, **shown, **parts[0], "shapes": parts})
        return
    chips = soc if soc and "," in soc else describe_target(result.parts[0].report["target"])
    rows = [
        ("Model", model),
        ("Chip", chips),
        ("Runs on", describe_executor(result.parts[0].report["backend"])),
        *(row for part in result.parts for row in _part_rows(part)),
    ]
    print_rows([*rows, *(("File", f"{path}, {describe_bytes(size)}") for path, size in sizes.items())])
    print_written(destinations.written(provider_options))
    print_verdict(f"Wrote {output}.", ok=True)


def _part_document(part: Part) -> dict[str, object]:
    return {
        "inputs": part.member and part.member.shapes,
        "partitions": len(part.report["partitions"]),
        "nodes": part.report["nodes"],
        "checked": part.checked.summary,
        "random_inputs": part.checked.random_inputs,
        "repairs": part.checked.repairs,
    }


def _part_rows(part: Part) -> list[tuple[str, str]]:
    return [
        *([("Shapes", describe_sample(part.member.workload.samples[0]))] if part.member else []),
        ("Nodes", describe_placement(part.report)),
        ("Checked", part.checked.summary),
        *(("Repair", repair["message"]) for repair in part.checked.repairs),
    ]
