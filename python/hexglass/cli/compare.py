"""`hexglass compare`: which node makes the result wrong, and what cures it?"""

import math
from dataclasses import asdict
from typing import Annotated

import typer

from hexglass.agreement import Comparison
from hexglass.cli import flags
from hexglass.cli.output import FINE, MODEL_HAS_PROBLEM, command_work, print_json, print_line, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.comparing.analysis import CURE_SECONDS, analyse
from hexglass.comparing.measuring import decibels
from hexglass.comparing.result import Cure, NodeRow, Result
from hexglass.errors import HexglassError
from hexglass.pages import write_compare_page
from hexglass.wording import counted, describe_executor, describe_target

_ROWS_SHOWN = 12
_ROWS_BEFORE_BLAMED = 3

CureSeconds = Annotated[
    float, typer.Option("--cure-seconds", metavar="N", help="How long to search for a cure, and for a smaller one.")
]
AllNodes = Annotated[bool, typer.Option("--all", help="List every node, not only the suspects.")]


def compare(
    model: flags.ModelLocation,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    min_sqnr: flags.MinSqnr = None,
    cure_seconds: CureSeconds = CURE_SECONDS,
    all_nodes: AllNodes = False,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Find the node that makes a result wrong on the NPU, and a cure."""
    with command_work(as_json):
        if math.isnan(cure_seconds) or cure_seconds < 0:
            raise HexglassError(f"--cure-seconds takes a number of seconds, not {cure_seconds:g}")
        provider_options = flags.provider_options(soc, options)
        workload = flags.load_workload(model, dims, inputs)
        threshold = flags.sqnr_threshold(min_sqnr, workload.model)
        result = analyse(model, workload, provider_options, threshold, cure_seconds=cure_seconds, step=progress)
        if html:
            write_compare_page(result, html)
    if as_json:
        print_json(_document(result))
    else:
        _print_summary(result, random=not inputs)
        _print_nodes(result.nodes if all_nodes else _suspects(result), len(result.nodes))
        for note in result.notes:
            print_line(note)
        print_verdict(result.verdict, result.ok)
        if result.cure:
            _print_cure(result.cure)
    raise typer.Exit(FINE if result.ok else MODEL_HAS_PROBLEM)


def _document(result: Result) -> dict[str, object]:
    document = {"ok": result.ok, **asdict(result)}
    document["outputs"] = [{**asdict(output), "agrees": output.agrees} for output in result.outputs]
    if result.cure:
        document["cure"] = {"option": result.cure.option, **asdict(result.cure)}
    return document


def _print_summary(result: Result, random: bool) -> None:
    on_npu = sum(node.placement == "npu" for node in result.nodes)
    placement = (
        f"{on_npu} on the NPU in {counted(result.partitions, 'partition')}, {len(result.nodes) - on_npu} on the CPU"
    )
    worst = "; each figure is its worst" if result.samples > 1 else ""
    print_rows(
        [
            ("Model", result.model),
            ("Inputs", "seeded random" if random else counted(result.samples, "sample") + worst),
            ("Chip", describe_target(result.target)),
            ("Runs on", describe_executor(result.backend)),
            ("Nodes", placement),
            *(("Output", f"{output.name} {output.tensor}: {_described(output)}") for output in result.outputs),
        ]
    )


def _suspects(result: Result) -> list[NodeRow]:
    """The blamed node among the faults around it, or if there are none, the nodes with the largest own errors."""
    rows = [node for node in result.nodes if node.kind or node.name == result.blamed]
    if not rows:
        measured = [(decibels(node.own), index) for index, node in enumerate(result.nodes) if node.own]
        return [result.nodes[index] for _, index in sorted(measured)[:_ROWS_BEFORE_BLAMED]]
    blamed = next((index for index, node in enumerate(rows) if node.name == result.blamed), 0)
    return [*rows[:blamed][:_ROWS_BEFORE_BLAMED], *rows[blamed:]][:_ROWS_SHOWN]


def _print_nodes(rows: list[NodeRow], total: int) -> None:
    print_line()
    heading = ("Depth", "Node", "Op", "Accumulated dB", "Own dB", "Finding")
    print_rows([heading, *map(_node_row, rows)], header=True)
    if len(rows) < total:
        print_line(f"{len(rows)} of {total} nodes; --all lists every one.")


def _node_row(node: NodeRow) -> tuple[str, ...]:
    findings = ["on the CPU"] if node.placement == "cpu" else []
    if node.fusion:
        findings.append(f"fused into {node.fusion}")
    if node.kind:
        findings.append(node.kind)
    if node.reaches_outputs is not None:
        findings.append("spoils the outputs" if node.reaches_outputs else "alone, leaves the outputs right")
    return (str(node.depth), node.name, node.op_type, _figure(node.accumulated), _figure(node.own), "; ".join(findings))


def _figure(error: Comparison | None) -> str:
    if error is None:
        return "-"
    if error.exact:
        return "exact"
    return f"{error.sqnr_db:.1f}" if error.sqnr_db is not None else "wrong" if error.fault else "-"


def _described(output: Comparison) -> str:
    if output.exact or output.sqnr_db is None:
        return output.fault or ("exact" if output.exact else "agrees")
    return f"SQNR {output.sqnr_db:.1f} dB"


def _print_cure(cure: Cure) -> None:
    print_line(
        f"Cure: with {counted(len(cure.cpu_nodes), 'node')} kept on the CPU, and {cure.npu_node_count} on the NPU in "
        f"{counted(cure.partitions, 'partition')}, the model was run and agrees "
        f"({_described(min(cure.outputs, key=decibels))}). Give this option, in quotes:"
    )
    print_line(cure.option)
