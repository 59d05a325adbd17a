"""python -m bench.differential: runs random graphs on the NPU, and saves any of them for `hexglass reduce`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import onnx
import typer

from bench.differential.cases import case_for
from bench.differential.isolation import results_of
from bench.differential.results import append_result, read_results, summary
from bench.differential.trial import FAULTS, VERDICTS

app = typer.Typer(add_completion=False)
ResultsFile = Annotated[Path, typer.Option("--results", help="A line of JSON for each seed.")]
_RESULTS = Path("build/differential/results.jsonl")


def _judge(seeds: list[int], path: Path) -> None:
    for result in results_of(seeds):
        append_result(path, result)
        if result.verdict in FAULTS:
            print(result, flush=True)


def _conclude(seeds: range | list[int], path: Path) -> None:
    known = read_results(path)
    results = [known[seed] for seed in seeds]
    print(summary(results))
    raise typer.Exit(any(result.verdict in FAULTS for result in results))


@app.command()
def run(
    first: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    count: Annotated[int, typer.Option(min=1)] = 10_000,
    path: ResultsFile = _RESULTS,
) -> None:
    """Judges the seeds that the file of results lacks, so a run that was stopped goes on where it was."""
    seeds, known = range(first, first + count), read_results(path)
    _judge([seed for seed in seeds if seed not in known], path)
    _conclude(seeds, path)


@app.command()
def again(seeds: Annotated[list[int] | None, typer.Argument()] = None, path: ResultsFile = _RESULTS) -> None:
    """Judges these seeds anew, or else all that were wrong, failed or crashed."""
    seeds = seeds or [seed for seed, result in read_results(path).items() if result.verdict in FAULTS]
    _judge(seeds, path)
    _conclude(seeds, path)


@app.command()
def show(
    verdicts: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(VERDICTS)}.")] = None,
    path: ResultsFile = _RESULTS,
) -> None:
    """Lists the seeds with these verdicts, or else the faults, and counts all."""
    if unknown := set(verdicts or ()) - set(VERDICTS):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))} is not among {', '.join(VERDICTS)}")
    results = read_results(path)
    for result in results.values():
        if result.verdict in (verdicts or FAULTS):
            print(result)
    _conclude(list(results), path)


@app.command()
def save(seeds: list[int], folder: Path = _RESULTS.parent) -> None:
    """Writes each seed's model and inputs."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        case, stem = case_for(seed), folder / str(seed)
        onnx.save(case.model, f"{stem}.onnx")
        np.savez(f"{stem}.npz", allow_pickle=False, **case.feed)
        flags = "".join(f" --option {key}={value}" for key, value in case.options.items())
        print(f"hexglass reduce {stem}.onnx --inputs {stem}.npz{flags} -o {stem}")


if __name__ == "__main__":
    app()
