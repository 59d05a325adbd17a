"""`hexglass quantize`: from a float model to one that suits the chip."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.cli import INTERRUPTED, destinations, flags
from hexglass.cli.output import FINE, MODEL_HAS_PROBLEM, command_work, print_json, print_line, print_rows, print_verdict
from hexglass.cli.progress import progress_bar
from hexglass.cli.run import OUTPUTS_SHOWN, print_cpu_nodes
from hexglass.errors import HexglassError
from hexglass.model.signature import with_dims
from hexglass.pages.page import PAGE
from hexglass.running.report import nodes_on
from hexglass.running.wording import describe_bytes, describe_session

Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", parser=user_path, help="The quantised model.")]
Samples = Annotated[
    list[Path] | None,
    typer.Option(
        "--inputs", metavar="PATH", parser=user_path, help="Real samples, four or more, as for `run`. Repeatable."
    ),
]
Goal = Annotated[
    float | None, typer.Option("--min-sqnr", metavar="DB", help="The goal, against the float model. Default: 25.")
]


def quantize(
    model: flags.ModelLocation,
    output: Output,
    inputs: Samples = None,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    options: flags.Options = None,
    min_sqnr: Goal = None,
    budget: flags.Budget = 600,
    html: flags.Html = None,
    as_json: flags.Json = False,
) -> None:
    """Quantise a float model for a chip, and prove it."""
    # ONNX Runtime's quantiser is slow to import, and the other commands do not need it.
    from hexglass.pages.quantize import write_quantize_page
    from hexglass.tools.quantising import phrases
    from hexglass.tools.quantising.quantiser import quantise
    from hexglass.tools.quantising.writing import QUANTISED_MODEL, bytes_on_disk, write_model

    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        flags.check_budget(budget)
        if not inputs:
            raise HexglassError(
                "--inputs is missing: quantising takes real samples, since random values calibrate nothing"
            )
        source = flags.read_model(model)
        if source.is_quantised:
            raise HexglassError(f"{model} is quantised already; start from its float form")
        workload = flags.workload_of(source, dims, inputs)
        read = destinations.check_outputs(workload.files, provider_options, (output, QUANTISED_MODEL), (html, PAGE))
        goal = flags.sqnr_threshold(min_sqnr, source)
        fixed = with_dims(source, flags.dim_sizes(dims or ()))
        with quantise(fixed, workload.samples, provider_options, goal, budget, progress_bar) as outcome:
            files = write_model(outcome.model, output, read)
        sizes = sum(file.stat().st_size for file in files), bytes_on_disk(source)
        facts = [
            ("Samples", f"{outcome.calibration_samples} to calibrate, {outcome.unseen_samples} unseen to judge"),
            ("Weights", phrases.describe_tensors(outcome, of_weights=True)),
            ("Activations", phrases.describe_tensors(outcome, of_weights=False)),
            ("Cycles", phrases.describe_cycles(outcome)),
            ("Size", f"{describe_bytes(sizes[0])}, and {describe_bytes(sizes[1])} in floats"),
        ]
        if html:
            write_quantize_page(model, outcome, facts, html)
        written = [*files, *destinations.written(provider_options, html)]
    report = outcome.report
    if as_json:
        print_json(
            {
                "ok": outcome.reaches_goal,
                "verdict": phrases.verdict(outcome),
                "model": model,
                "files": list(map(str, files)),
                "written": list(map(str, written)),
                "backend": report["backend"],
                "target": report["target"],
                "min_sqnr_db": goal,
                "calibration_samples": outcome.calibration_samples,
                "unseen_samples": outcome.unseen_samples,
                "outputs_on_cpu": list(map(asdict, outcome.on_cpu)),
                "outputs_on_npu": list(map(asdict, outcome.on_npu)),
                "estimate": outcome.cost and asdict(outcome.cost),
                "float_estimate": outcome.float_cost and asdict(outcome.float_cost),
                "floats_are_faster": outcome.are_floats_faster,
                "bytes": sizes[0],
                "float_bytes": sizes[1],
                "nodes": {"npu": len(nodes_on(report, "npu")), "cpu": len(nodes_on(report, "cpu"))},
                "cpu_nodes": nodes_on(report, "cpu"),
                "tensors": list(map(asdict, outcome.tensors)),
                "trials": outcome.trials,
                "notes": phrases.notes(outcome),
            }
        )
    else:
        session_rows = describe_session(report)
        print_rows(
            [
                ("Model", model),
                *(session_rows[:-1] if outcome.was_interrupted else session_rows),
                *facts,
                *(("Wrote", str(file)) for file in written),
            ]
        )
        print_cpu_nodes(report)
        print_line()
        print_rows(
            [("Against floats", "CPU, dB", "NPU, dB", "Cosine"), *phrases.accuracy_rows(outcome)[:OUTPUTS_SHOWN]],
            header=True,
        )
        for note in phrases.notes(outcome):
            print_line(note)
        print_verdict(phrases.verdict(outcome), outcome.reaches_goal)
    raise typer.Exit(INTERRUPTED if outcome.was_interrupted else FINE if outcome.reaches_goal else MODEL_HAS_PROBLEM)
