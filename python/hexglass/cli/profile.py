"""`hexglass profile`: what does each node cost?"""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.base.outputs import write_output
from hexglass.cli import destinations, flags
from hexglass.cli.output import command_work, print_json, print_line, print_rows, print_written
from hexglass.cli.progress import progress
from hexglass.running.wording import counted, describe_bytes, describe_sample, describe_session
from hexglass.tools.profiling import SIMULATOR_CAVEAT, TRACE, Cost, Profile, profile_workload, trace_of

_ROWS_SHOWN = 20

Trace = Annotated[
    Path | None,
    typer.Option("--trace", "-o", metavar="FILE", parser=user_path, help="Also write a trace that Perfetto opens."),
]
AllNodes = Annotated[bool, typer.Option("--all", help="List every node, not only the costliest.")]


def profile(
    model: flags.ModelLocation,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    trace: Trace = None,
    all_nodes: AllNodes = False,
    as_json: flags.Json = False,
) -> None:
    """List a model's nodes by what they cost."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.workload_of(flags.read_model(model, may_be_precompiled=True), dims, inputs)
        destinations.check_outputs(workload.files, provider_options, (trace, TRACE))
        groups = workload.by_shape()
        with progress("Compiling and running"):
            results = [profile_workload(group, provider_options) for group in groups]
        if trace:
            write_output(trace, TRACE, trace_of(results[0]))
    written = destinations.written(provider_options, trace)
    if as_json:
        first, *others = (_document(model, result) for result in results)
        print_json({**first, "other_shapes": others, "written": list(map(str, written))})
        return
    for group, result in zip(groups, results, strict=True):
        head = [("Model", model), ("Inputs", describe_sample(group.samples[0]))]
        print_rows([*head, *describe_session(result.report), *_estimate_rows(result)])
        _print_costs(result, all_nodes)
    print_written(written)


def _costliest_first(result: Profile) -> list[Cost]:
    return sorted(result.costs, key=lambda cost: cost.cycles, reverse=True)


def _caveat(result: Profile) -> str | None:
    return SIMULATOR_CAVEAT if result.report["backend"]["simulator"] else None


def _document(model: str, result: Profile) -> dict[str, object]:
    return {
        "ok": True,
        "model": model,
        "backend": result.report["backend"],
        "target": result.report["target"],
        "caveat": _caveat(result),
        "microseconds": result.microseconds,
        "estimate": result.estimate and {**result.estimate.total, "target": result.estimate.target},
        "nodes": list(map(asdict, _costliest_first(result))),
    }


def _print_costs(result: Profile, all_nodes: bool) -> None:
    costs, caveat = _costliest_first(result), _caveat(result)
    print_line()
    shown = costs if all_nodes else costs[:_ROWS_SHOWN]
    rows = ((f"{c.cycles / max(result.cycles, 1):.1%}", f"{c.cycles:,}", c.op_type, c.name) for c in shown)
    print_rows([("Share", "Simulator cycles" if caveat else "Cycles", "Op", "Node"), *rows], header=True)
    if len(shown) < len(costs):
        print_line(f"{len(shown)} of {len(costs)} rows; --all lists every one.")
    print_line()
    print_line(caveat or f"The run took {result.microseconds:,} microseconds on the NPU.", "bold")


def _estimate_rows(result: Profile) -> Iterator[tuple[str, str]]:
    if result.estimate is None:
        yield "Estimate", "none: the compiler makes none for this chip, on Windows, or for a precompiled model"
        return
    total, chip = result.estimate.total, result.estimate.target["name"]
    stand_in = "" if chip == result.report["target"]["name"] else ", since it makes none for the target"
    duration = f"{total['cycles']:,} cycles, {total['microseconds']:,} microseconds"
    yield "Estimate", f"{duration}: the compiler's, for {chip}{stand_in}"
    read, written = describe_bytes(total["ddr_read_bytes"]), describe_bytes(total["ddr_written_bytes"])
    yield "DDR", f"{read} read and {written} written, estimated"
    if total["unpriced_ops"]:
        yield "Unpriced", f"{counted(total['unpriced_ops'], 'op')}, which the estimate counts as free"
