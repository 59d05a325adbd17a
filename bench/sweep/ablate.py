"""python -m bench.sweep.ablate [ROW ...]: each row's estimate without each of its rewrites."""

import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from bench.measure import HEXGLASS, run_worker
from bench.sweep.rows import Row, rows_named

_MOST_HARM = 1.02


def _ratios(row: Row) -> dict[str, float]:
    """By rewrite: the cycles with it over those without."""
    with tempfile.TemporaryDirectory(prefix="hexglass-sweep-") as scratch:
        Path(scratch, "model.onnx").symlink_to(row.folder / "model.onnx")
        cycles = run_worker("ablate", HEXGLASS, Path(scratch))
    usual = cycles.pop("")
    return {rewrite: usual / without for rewrite, without in cycles.items() if without}


def main(names: Annotated[list[str] | None, typer.Argument(help="The rows. Default: all.")] = None) -> None:
    """Exits with 1 if a rewrite makes a row more than 2% slower."""
    by_rewrite: dict[str, dict[str, float]] = defaultdict(dict)
    for row in rows_named(names):
        for rewrite, ratio in _ratios(row).items():
            by_rewrite[rewrite][row.name] = ratio
    print("| Cycles with it over without | Rows | Median | Lowest | Highest |\n| --- | --- | --- | --- | --- |")
    for rewrite, ratios in sorted(by_rewrite.items()):
        ends = (
            f"{ratios[name]:.3f}, `{name}`" for name in (pick(ratios, key=ratios.__getitem__) for pick in (min, max))
        )
        print(f"| `{rewrite}` | {len(ratios)} | {statistics.median(ratios.values()):.3f} | {' | '.join(ends)} |")
    raise typer.Exit(int(any(ratio > _MOST_HARM for ratios in by_rewrite.values() for ratio in ratios.values())))


if __name__ == "__main__":
    typer.run(main)
