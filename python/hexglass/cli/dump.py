"""`hexglass dump`: what is in every tensor, on the CPU and on the NPU?"""

from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.cli import destinations, flags
from hexglass.cli.output import command_work, print_json, print_line, print_rows, print_verdict, print_written
from hexglass.cli.progress import progress
from hexglass.running.default_session import default_session_note
from hexglass.running.npu import UNCHECKED
from hexglass.running.report import nodes_on
from hexglass.running.wording import counted, describe_bytes, describe_session, some_names
from hexglass.tools.dumping.both_sides import Dump, dump_workload
from hexglass.tools.dumping.folder import INDEX


def dump(
    model: flags.ModelLocation,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", parser=user_path, help="The folder for the files.")
    ],
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    as_json: flags.Json = False,
) -> None:
    """Write every value, from the CPU and the NPU, to files."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.load_workload(model, dims, inputs)
        destinations.check_outputs(workload.files, provider_options)
        written = dump_workload(workload, {**UNCHECKED, **provider_options}, folder, progress)
        note = default_session_note(workload, provider_options, progress)
    if as_json:
        print_json(_document(model, written, random=not inputs) | {"default_session": note})
    else:
        _print_summary(model, written, note, random=not inputs)
        print_written(destinations.written(provider_options))
        print_verdict(_verdict(written), ok=True)


def _cpu_node_names(written: Dump) -> list[str]:
    return [node["name"] for node in nodes_on(written.report, "cpu")]


def _verdict(written: Dump) -> str:
    first, *others = written.folders
    indexes = f"{first / INDEX} to {others[-1] / INDEX}" if others else first / INDEX
    return f"Wrote {describe_bytes(written.bytes)}, listed in {indexes}."


def _document(model: str, written: Dump, random: bool) -> dict[str, object]:
    return {
        "ok": True,
        "verdict": _verdict(written),
        "model": model,
        "backend": written.report["backend"],
        "target": written.report["target"],
        "random_inputs": random,
        "indexes": [str(folder / INDEX) for folder in written.folders],
        "files": {provider: written.file_count(provider) for provider in ("CPU", "QNN")},
        "bytes": written.bytes,
        "cpu_nodes": _cpu_node_names(written),
        "without_cpu_file": written.without_cpu_file,
    }


def _print_summary(model: str, written: Dump, note: str, random: bool) -> None:
    source = "seeded random inputs" if random else counted(len(written.folders), "sample")
    each = "each of " if written.folders[1:] else ""
    files = f"{written.file_count('CPU')} CPU_ and {written.file_count('QNN')} QNN_, for {each}{source}"
    print_rows([("Model", model), *describe_session(written.report), ("Files", files)])
    if on_cpu := _cpu_node_names(written):
        print_line(f"Nodes on the CPU have CPU_ files only, but for values shared with the NPU: {some_names(on_cpu)}")
    if missing := written.without_cpu_file:
        print_line(f"No CPU_ file for values inside If, Loop or Scan, or that are not arrays: {some_names(missing)}")
    print_line(note)
