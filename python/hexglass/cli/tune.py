"""`hexglass tune`: which choices make the model fastest?"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hexglass.base.files import user_path
from hexglass.base.outputs import write_output
from hexglass.cli import INTERRUPTED, destinations, flags
from hexglass.cli.output import FINE, command_work, print_json, print_line, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.model.hub import local_path
from hexglass.model.loading import load_model
from hexglass.running.npu import UNCHECKED
from hexglass.running.wording import counted, describe_session
from hexglass.tools.tuning import TUNING, Candidate, Tuner, describe

Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", parser=user_path, help="The file for the option tuning_path.")
]


def tune(
    model: flags.ModelLocation,
    output: Output,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    min_sqnr: flags.MinSqnr = None,
    budget: flags.Budget = 120,
    as_json: flags.Json = False,
) -> None:
    """Search for the settings that make a model fastest."""
    with command_work(as_json):
        flags.check_budget(budget)
        provider_options = flags.provider_options(soc, options)
        workload = flags.load_workload(model, dims, inputs)
        destinations.check_outputs(workload.files, provider_options, (output, TUNING))
        threshold = flags.sqnr_threshold(min_sqnr, workload.model)
        tuner = Tuner(workload, load_model(local_path(model)), {**UNCHECKED, **provider_options}, threshold, progress)
        default, best = tuner.search(budget)
        write_output(output, TUNING, tuner.file_for(best.choices))
    unit = "microseconds" if tuner.is_timed else "estimated cycles"
    ratio = best.cost / default.cost if default.cost else 1
    verdict = f"Wrote {output}: {describe(best.choices)}, at {ratio:.2f} of the default's {unit}."
    notes = [_describe_measure(tuner), *tuner.notes]
    if tuner.ran_out_of_time:
        notes.append(f"The search stopped after {budget:g} s; a larger --budget may find more.")
    if as_json:
        print_json(
            {
                "ok": True,
                "verdict": verdict,
                "model": model,
                "backend": tuner.report["backend"],
                "target": tuner.report["target"],
                "measured_for": tuner.measured_for,
                "unit": unit,
                "default_cost": default.cost,
                "cost": best.cost,
                "choices": asdict(best.choices),
                "trials": [{"choices": asdict(key), "cost": c and c.cost} for key, c in tuner.tried.items()],
                "notes": notes,
            }
        )
    else:
        _print_summary(model, tuner, default, best, unit)
        for note in notes:
            print_line(note)
        print_verdict(verdict, ok=True)
    raise typer.Exit(INTERRUPTED if tuner.was_interrupted else FINE)


def _print_summary(model: str, tuner: Tuner, default: Candidate, best: Candidate, unit: str) -> None:
    costs = [("Default", f"{default.cost:,.0f} {unit}"), ("Best", f"{best.cost:,.0f} {unit}")]
    print_rows(
        [("Model", model), *describe_session(tuner.report), ("Tried", counted(len(tuner.tried), "choice")), *costs]
    )


def _describe_measure(tuner: Tuner) -> str:
    if tuner.is_timed:
        return "Each time is that of the fastest of many runs on this machine's NPU."
    chip, target = tuner.measured_for["name"], tuner.report["target"]["name"]
    stand_in = "" if chip == target else f", another chip than the target, since it makes none for {target}"
    return f"Cycles are the compiler's estimate for {chip}{stand_in}. Nothing ran on a device."
