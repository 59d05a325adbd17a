"""`hexglass run`: does the model run, and does it agree with the CPU?"""

from dataclasses import asdict

import typer

from hexglass.cli import destinations, flags
from hexglass.cli.output import FINE, MODEL_HAS_PROBLEM, command_work, print_json, print_line, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.model.signature import describe_tensor
from hexglass.model.workload import Workload
from hexglass.running.agreement import Comparison
from hexglass.running.cpu_check import CpuCheck, check_against_cpu
from hexglass.running.report import Report, cpu_nodes_by_reason, nodes_on
from hexglass.running.wording import counted, describe_sample, describe_session

_REASONS_SHOWN = 5


def run(
    model: flags.ModelLocation,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    min_sqnr: flags.MinSqnr = None,
    as_json: flags.Json = False,
) -> None:
    """Run a model on the NPU and check that it agrees with the CPU."""
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = flags.load_workload(model, dims, inputs)
        destinations.check_outputs(workload.files, provider_options)
        threshold = flags.sqnr_threshold(min_sqnr, workload.model)
        checked = check_against_cpu(workload, provider_options, threshold, progress)
    if as_json:
        print_json(_document(model, workload, checked, threshold, random=not inputs))
    else:
        _print_summary(model, workload, checked.report, random=not inputs)
        print_cpu_nodes(checked.report)
        _print_outputs(checked)
        for repair in checked.settled.repairs if checked.settled else ():
            print_line(repair["message"])
        if checked.used_npu and not checked.passed:
            print_line("`hexglass compare` finds the node that makes the result wrong.")
        print_verdict(_verdict(checked, threshold), checked.passed)
    raise typer.Exit(FINE if checked.passed else MODEL_HAS_PROBLEM)


def _verdict(checked: CpuCheck, threshold: float) -> str:
    if not checked.used_npu:
        return "FAILED: nothing ran on the NPU. Every node stayed on the CPU, so there is nothing to compare."
    if checked.rescues:
        return f"FAILED: the CPU had to answer in place of the NPU, since {' and '.join(checked.rescues)}."
    if wrong := [repr(output.name) for output in checked.outputs if not output.agrees]:
        return f"FAILED: does not agree with the CPU in {', '.join(wrong)}."
    repaired = ", after a repair" if checked.settled and checked.settled.repairs else ""
    return f"Agrees with the CPU (SQNR of at least {threshold:g} dB){repaired}."


def _document(model: str, workload: Workload, checked: CpuCheck, threshold: float, random: bool) -> dict[str, object]:
    report = checked.report
    return {
        "ok": checked.passed,
        "verdict": _verdict(checked, threshold),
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
            ("Inputs", f"{'; '.join(shapes)} ({source}{worst})"),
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
        print_rows([heading, *map(_output_row, checked.outputs)], header=True)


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
