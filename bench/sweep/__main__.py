"""python -m bench.sweep [ROW ...]: runs the rows on both providers, and prints Markdown."""

import hashlib
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from bench.measure import HEXGLASS, INCUMBENT
from bench.sweep.judging import FILES, run_provider, worst_sqnr
from bench.sweep.results import Result, read_results, write_results
from bench.sweep.rounding import with_fp16_tensors
from bench.sweep.rows import Row, rows_named
from bench.sweep.tables import list_of_rows, report
from hexglass.model.loading import load_model
from hexglass.running.agreement import compare_outputs, min_sqnr_for
from hexglass.running.cpu import CpuSession


class _Provider(StrEnum):
    OURS = HEXGLASS
    THEIRS = INCUMBENT


def _digest(row: Row) -> str:
    digest = hashlib.sha256()
    for name in FILES:
        digest.update((row.folder / name).read_bytes())
    return digest.hexdigest()[:16]


def _measure(row: Row, providers: list[str], earlier: Result | None, seconds: float) -> Result:
    model = load_model(row.folder / "model.onnx")
    with np.load(row.folder / "inputs.npz") as inputs:
        sample = dict(inputs)
    expected, digest = CpuSession(model).run(sample), _digest(row)
    if earlier and earlier.digest == digest:
        result = earlier
    else:
        rounded = CpuSession(with_fp16_tensors(model)).run(sample)
        result = Result(
            digest, rounded_sqnr_db=worst_sqnr(compare_outputs([rounded], [expected], min_sqnr_for(quantised=False)))
        )
    for provider in providers:
        outcome = result.outcomes[provider] = run_provider(provider, row.folder, expected, seconds)
        print(f"{row.name}, {provider}: {outcome.verdict} {outcome.detail}".rstrip(), file=sys.stderr)
    return result


def main(
    names: Annotated[list[str] | None, typer.Argument(help="The rows. Default: all.")] = None,
    only: Annotated[_Provider | None, typer.Option(help="Run this provider, and not the other.")] = None,
    file: Annotated[
        Path | None, typer.Option("--json", help="Keep the results here, beside those of earlier runs.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Run nothing, and print what --json holds.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Run nothing, and print what the rows are.")] = False,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds that a provider may take for a row.")] = 600,
) -> None:
    """Run many architectures on Hexglass and on Qualcomm's own provider. Exits with 1 if Hexglass fails a row."""
    rows = rows_named(names)
    if listing:
        print(list_of_rows(rows))
        return
    results = read_results(file) if file and file.exists() else {}
    if show:
        if missing := [row.name for row in rows if row.name not in results]:
            raise typer.BadParameter(f"--json names no file with results for {', '.join(missing)}")
    elif missing := [row.name for row in rows if not (row.folder / "model.onnx").is_file()]:
        raise typer.BadParameter(
            f"first run, with the `export` extra: python -m bench.sweep.export {' '.join(missing)}"
        )
    else:
        providers = [only.value] if only else [HEXGLASS, INCUMBENT]
        for row in rows:
            results[row.name] = _measure(row, providers, results.get(row.name), timeout)
            if file:
                write_results(file, results)
    print(report({row.name: results[row.name] for row in rows}))
    ours = filter(None, (results[row.name].outcomes.get(HEXGLASS) for row in rows))
    raise typer.Exit(int(any(outcome.verdict != "right" for outcome in ours)))


if __name__ == "__main__":
    typer.run(main)
