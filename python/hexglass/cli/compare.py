"""`hexglass compare`: which node makes the result wrong, and what cures it?"""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated

import typer

from hexglass.cli import destinations, flags
from hexglass.cli.output import (
    FINE,
    MODEL_HAS_PROBLEM,
    command_work,
    print_json,
    print_line,
    print_rows,
    print_verdict,
    print_written,
)
from hexglass.cli.progress import progress
from hexglass.cli.run import OUTPUTS_SHOWN, worst_outputs
from hexglass.errors import HexglassError
from hexglass.pages import PAGE, write_compare_page
from hexglass.running.agreement import Comparison
from hexglass.running.wording import counted, describe_executor, describe_target
from hexglass.tools.comparing.analysis import CURE_SECONDS, analyse
from hexglass.tools.comparing.measuring import decibels
from hexglass.tools.comparing.result import Cure, NodeRow, Result, describe_steps, max_steps

_ROWS_SHOWN = 12
_ROWS_BEFORE_BLAMED = 3

CureSeconds = Annotated[
    float, typer.Option("--cure-seconds", metavar="N", help="How long to search for a cure, and for a smaller one.")
]
FloatModel = Annotated[
    str | None,
    typer.Option("--reference", metavar="FLOAT.onnx", help="For a quantised model: the float one it was made from."),
]
AllNodes = Annotated[bool, typer.Option("--all", help="List every node, not only the suspects.")]


def compare(
    model: flags.ModelLocation,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    min_sqnr: flags.MinSqnr = None,
    reference: FloatModel = None,
    cure_seconds: CureSeconds = CURE_SECONDS,
    all_nodes: AllNodes = False,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Find the node that makes a result wrong, and a cure."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        if math.isnan(cure_seconds) or cure_seconds < 0:
            raise HexglassError(f"--cure-seconds takes a number of seconds, not {cure_seconds:g}")
        workload = flags.load_workload(model, dims, inputs)
        threshold = flags.sqnr_threshold(min_sqnr, workload.model)
        float_model = None if reference is None else flags.read_model(reference)
        read = (*workload.files, *(float_model.files if float_model else ()))
        destinations.check_outputs(read, provider_options, (html, PAGE))
        result = analyse(
            model,
            workload,
            provider_options,
            threshold,
            float_model=float_model,
            cure_seconds=cure_seconds,
            step=progress,
        )
        if html:
            write_compare_page(result, html)
    written = destinations.written(provider_options, html)
    if as_json:
        print_json(_document(result) | {"written": list(map(str, written))})
    else:
        _print_summary(result, random=not inputs)
        _print_nodes(result.nodes if all_nodes else _suspects(result), result)
        for note in result.notes:
            print_line(note)
        print_written(written)
        print_verdict(result.verdict, result.ok)
        if result.cure:
            _print_cure(result.cure)
    raise typer.Exit(FINE if result.ok else MODEL_HAS_PROBLEM)


def _document(result: Result) -> dict[str, object]:
    document = {"ok": result.ok, **asdict(result)}
    document["outputs"] = _judged(result.outputs)
    if result.reference:
        document["reference"] = {"cpu": _judged(result.reference.cpu), "npu": _judged(result.reference.npu)}
    if result.cure:
        document["cure"] = {"option": result.cure.option, **asdict(result.cure)}
    return document


def _judged(outputs: list[Comparison]) -> list[dict[str, object]]:
    return [{**asdict(output), "agrees": output.agrees} for output in outputs]


def _print_summary(result: Result, random: bool) -> None:
    on_npu, on_cpu = (sum(node.placement == side for node in result.nodes) for side in ("npu", "cpu"))
    placement = f"{on_npu} on the NPU in {counted(result.partitions, 'partition')}, {on_cpu} on the CPU"
    worst = "; each figure is its worst" if result.samples > 1 else ""
    against_reference = zip(result.reference.cpu, result.reference.npu, strict=True) if result.reference else ()
    print_rows(
        [
            ("Model", result.model),
            ("Inputs", "seeded random" if random else counted(result.samples, "sample") + worst),
            ("Chip", describe_target(result.target)),
            ("Runs on", describe_executor(result.backend)),
            ("Nodes", placement),
            *(
                ("Output", f"{output.name} {output.tensor}: {_described(output)}")
                for output in worst_outputs(result.outputs)
            ),
            *(
                [("", f"and {len(result.outputs) - OUTPUTS_SHOWN} better ones")]
                if result.outputs[OUTPUTS_SHOWN:]
                else []
            ),
            *(
                ("Reference", f"{cpu.name}: {_described(cpu)} on the CPU, {_described(npu)} on the NPU")
                for cpu, npu in sorted(against_reference, key=lambda pair: decibels(pair[1]))[:OUTPUTS_SHOWN]
            ),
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


def _print_nodes(rows: list[NodeRow], result: Result) -> None:
    columns: dict[str, Callable[[NodeRow], str]] = {
        "Depth": lambda node: str(node.depth),
        "Node": lambda node: node.name,
        "Op": lambda node: node.op_type,
        "Accumulated dB": lambda node: _figure(node.accumulated),
        "Own dB": lambda node: _figure(node.own),
    }
    if result.has_steps:
        columns["Accumulated steps"] = lambda node: _steps(node.accumulated)
        columns["Own steps"] = lambda node: _steps(node.own)
    if result.reference:
        columns["Reference dB"] = lambda node: _figure(node.reference)
    columns["Finding"] = _finding
    print_line()
    print_rows([list(columns), *([cell(node) for cell in columns.values()] for node in rows)], header=True)
    if len(rows) < len(result.nodes):
        print_line(f"{len(rows)} of {len(result.nodes)} nodes; --all lists every one.")


def _finding(node: NodeRow) -> str:
    findings = ["on the CPU"] if node.placement == "cpu" else []
    if node.fusion:
        findings.append(f"fused into {node.fusion}")
    if node.kind:
        findings.append(node.kind)
    if node.reaches_outputs is not None:
        findings.append("spoils the outputs" if node.reaches_outputs else "alone, leaves the outputs right")
    return "; ".join(findings)


def _figure(error: Comparison | None) -> str:
    if error is None:
        return "-"
    if error.exact:
        return "exact"
    return f"{error.sqnr_db:.1f}" if error.sqnr_db is not None else "wrong" if error.fault else "-"


def _steps(error: Comparison | None) -> str:
    steps = max_steps(error)
    return "-" if steps is None else describe_steps(steps)


def _described(output: Comparison) -> str:
    steps = max_steps(output)
    off = f", up to {counted(int(steps), 'step')} off" if steps else ""
    if output.exact or output.sqnr_db is None:
        return (output.fault or ("exact" if output.exact else "agrees")) + off
    return f"SQNR {output.sqnr_db:.1f} dB{off}"


def _print_cure(cure: Cure) -> None:
    print_line(
        f"Cure: with {counted(len(cure.cpu_nodes), 'node')} kept on the CPU, and {cure.npu_node_count} on the NPU in "
        f"{counted(cure.partitions, 'partition')}, the model was run and agrees "
        f"({_described(min(cure.outputs, key=decibels))}). Give this option, in quotes:"
    )
    print_line(cure.option, wraps=False)
