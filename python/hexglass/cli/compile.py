"""`hexglass compile`: a precompiled model for a chip."""

from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.cli import destinations, flags
from hexglass.cli.output import command_work, print_json, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.running.wording import describe_bytes, describe_placement, describe_target
from hexglass.tools.precompiling.checking import check_before_writing
from hexglass.tools.precompiling.destination import PRECOMPILED_MODEL, check_destination
from hexglass.tools.precompiling.writing import precompile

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
    """Write a precompiled (EPContext) model, which Hexglass and Qualcomm's own provider both load."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.load_without_running(model, dims, inputs)
        read = destinations.check_outputs(workload.files, provider_options, (output, PRECOMPILED_MODEL))
        check_destination(output, read, embed=embed)
        checked = check_before_writing(workload, provider_options, progress)
        with progress("Compiling for the NPU"):
            result = precompile(workload.model, output, checked.options, embed=embed)
        sizes = {str(file): size for file, size in result.files.items()}
    if as_json:
        files = [{"path": path, "bytes": size} for path, size in sizes.items()]
        shown = {key: value for key, value in result.report.items() if key in ("backend", "target", "nodes")}
        check = {"checked": checked.summary, "random_inputs": checked.random_inputs, "repairs": checked.repairs}
        partitions = len(result.report["partitions"])
        print_json({"ok": True, "model": model, "files": files, "partitions": partitions, **shown, **check})
        return
    chips = soc if soc and "," in soc else describe_target(result.report["target"])
    rows = [("Model", model), ("Chip", chips), ("Nodes", describe_placement(result.report))]
    rows += [("Checked", checked.summary), *(("Repair", repair["message"]) for repair in checked.repairs)]
    print_rows([*rows, *(("File", f"{path}, {describe_bytes(size)}") for path, size in sizes.items())])
    print_verdict(f"Wrote {output}.", ok=True)
