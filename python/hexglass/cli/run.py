"""`hexglass run`: does the model run, and does it agree with the CPU?"""

import math
from dataclasses import asdict
from typing import Annotated

import typer

from hexglass.base.lists import shortened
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
from hexglass.model.signature import describe_tensor
from hexglass.model.workload import Workload, for_reference
from hexglass.running.agreement import Comparison
from hexglass.running.cpu_check import CpuCheck, check_against_cpu
from hexglass.running.report import Report, cpu_nodes_by_reason, nodes_on
from hexglass.running.wording import counted, describe_sample, describe_session, some_names
from hexglass.running.work import Shares, describe_share, shares_of_work

OUTPUTS_SHOWN = 8
_REASONS_SHOWN = 5

Reference = Annotated[
    str | None,
    typer.Option("--reference", metavar="ORIGINAL.onnx", help="What the CPU runs, as for a precompiled model."),
]


def run(
    model: flags.ModelLocation,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    reference: Reference = None,
    min_sqnr: flags.MinSqnr = None,
    as_json: flags.Json = False,
) -> None:
    """Run a model on the NPU, and check it against the CPU."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.workload_of(flags.read_model(model, may_be_precompiled=True), dims, inputs)
        original = None if reference is None else flags.read_model(reference)
        if original:
            workload = for_reference(workload, original, is_random=not inputs)
        destinations.check_outputs((*workload.files, *(original.files if original else ())), provider_options)
        threshold = flags.sqnr_threshold(
            min_sqnr, original if original and workload.model.is_precompiled else workload.model
        )
        checked = check_against_cpu(workload, provider_options, threshold, progress, original)
        shares = shares_of_work(workload.by_shape()[-1].model, checked.report) if checked.used_npu else None
    written = destinations.written(provider_options)
    is_fine = checked.passed and not _is_mostly_on_cpu(checked.report, shares)
    verdict = _verdict(checked, shares, threshold)
    if as_json:
        share = (
            shares.on_npu.operations / max(shares.whole.operations, 1) if shares else None if checked.used_npu else 0
        )
        head = {"ok": is_fine, "verdict": verdict, "npu_share": share, "written": list(map(str, written))}
        print_json(head | _document(model, workload, checked, threshold, random=not inputs))
    else:
        _print_summary(model, workload, checked.report, random=not inputs)
        print_cpu_nodes(checked.report)
        _print_outputs(checked)
        for repair in checked.settled.repairs if checked.settled else ():
            print_line(repair["message"])
        if checked.used_npu and not checked.passed:
            print_line("`hexglass compare` finds the node that makes the result wrong.")
        if checked.used_npu and not checked.outputs:
            print_line("`--reference ORIGINAL.onnx` checks a precompiled model against the CPU.")
        print_written(written)
        print_verdict(verdict, is_fine)
    raise typer.Exit(FINE if is_fine else MODEL_HAS_PROBLEM)


def _is_mostly_on_cpu(report: Report, shares: Shares | None) -> bool:
    """Many cheap nodes on the CPU are as bad as a few costly ones, unless they lie there together by design."""
    refused = [node for node in nodes_on(report, "cpu") if node["cause"] not in ("requested", "precision")]
    has_most_work = shares is not None and shares.unasked_on_cpu.operations > shares.on_npu.operations
    return shares is not None and (has_most_work or len(refused) > len(nodes_on(report, "npu")))


def _verdict(checked: CpuCheck, shares: Shares | None, threshold: float) -> str:
    if not checked.used_npu:
        return "FAILED: nothing ran on the NPU. Every node stayed on the CPU, so there is nothing to compare."
    if checked.rescues:
        return f"FAILED: the CPU had to answer in place of the NPU, since {' and '.join(checked.rescues)}."
    if wrong := [output.name for output in checked.outputs if not output.agrees]:
        return f"FAILED: does not agree with the CPU in {some_names(wrong)}."
    share = describe_share(shares.on_npu, shares.whole) if shares else "the precompiled nodes"
    if _is_mostly_on_cpu(checked.report, shares):
        on_npu, on_cpu = (len(nodes_on(checked.report, side)) for side in ("npu", "cpu"))
        return (
            f"FAILED: the result is right, but {on_cpu} of {on_npu + on_cpu} nodes are on the CPU; the NPU has {share}."
        )
    if not checked.outputs:
        return f"Runs, with {share} on the NPU. The result was not checked."
    repaired = ", after a repair" if checked.settled and checked.settled.repairs else ""
    is_by_steps = any(output.sqnr_db is not None and output.sqnr_db < threshold for output in checked.outputs)
    margin = "within one step" if is_by_steps else f"{threshold:g} dB or more"
    return f"Agrees with the CPU ({margin}){repaired}; the NPU has {share}."


def worst_outputs(outputs: list[Comparison]) -> list[Comparison]:
    """In the model's order."""
    ranked = sorted(outputs, key=lambda each: (each.agrees, math.inf if each.sqnr_db is None else each.sqnr_db))
    return [output for output in outputs if output in ranked[:OUTPUTS_SHOWN]]


def _document(model: str, workload: Workload, checked: CpuCheck, threshold: float, random: bool) -> dict[str, object]:
    report = checked.report
    return {
        "model": model,
        "backend": report["backend"],
        "target": report["target"],
        "inputs": [
            {"name": name, "tensor": describe_tensor(array.dtype, array.shape)}
            for name, array in workload.samples[0].items()
        ],
        "samples": len(workload.samples),
        "random_inputs": random,
        "nodes": {"npu": len(nodes_on(report, "npu")), "cpu": len(nodes_on(report, "cpu"))},
        "partitions": len(report["partitions"]),
        "regions": len(report["regions"]),
        "cpu_nodes": nodes_on(report, "cpu"),
        "min_sqnr_db": threshold,
        "status": checked.settled.status if checked.settled else None,
        "outputs": [{**asdict(output), "agrees": output.agrees} for output in checked.outputs],
    }


def _print_summary(model: str, workload: Workload, report: Report, random: bool) -> None:
    shapes = dict.fromkeys(map(describe_sample, workload.samples))
    source = "seeded random" if random else counted(len(workload.samples), "sample")
    worst = "; each output shows its worst" if len(workload.samples) > 1 else ""
    print_rows(
        [
            ("Model", model),
            ("Inputs", f"{shortened(list(shapes), '; ')} ({source}{worst})"),
            *describe_session(report),
        ]
    )


def print_cpu_nodes(report: Report) -> None:
    groups = sorted(cpu_nodes_by_reason(report), key=len, reverse=True)
    if not groups:
        return
    print_line()
    print_line("On the CPU", "bold")
    for first, *others in groups[:_REASONS_SHOWN]:
        more = f" and {len(others)} more" if others else ""
        print_line(f"  {first['name']!r}{more} ({first['op_type']}): {first['reason']}")
        if first["remedy"]:
            print_line(f"    {first['remedy']}")
    if hidden := sum(map(len, groups[_REASONS_SHOWN:])):
        print_line(f"  and {counted(hidden, 'other node')}")
    print_line("  `hexglass explain` gives every reason, costliest first.")


def _print_outputs(checked: CpuCheck) -> None:
    if checked.outputs:
        print_line()
        heading = ("Output", "Type", "SQNR dB", "Cosine", "Max error", "Result")
        print_rows([heading, *map(_output_row, worst_outputs(checked.outputs))], header=True)
    if checked.outputs[OUTPUTS_SHOWN:]:
        print_line(f"The worst {OUTPUTS_SHOWN} of {len(checked.outputs)} outputs; --json lists every one.")


def _output_row(output: Comparison) -> tuple[str, ...]:
    result = output.fault or ("exact" if output.exact else "agrees")
    if output.not_compared:
        result += f" (without {counted(output.not_compared, 'value')} that the CPU gives as NaN or infinite)"
    figures = ((output.sqnr_db, ".1f"), (output.cosine, ".6f"), (output.max_abs_error, ".3g"))
    return (
        output.name,
        output.tensor,
        *("-" if value is None else format(value, form) for value, form in figures),
        result,
    )
