"""python -m bench.startup [MODEL ...]: CPU time to open a model cold, from the cache, and precompiled."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from bench.measure import HEXGLASS, INCUMBENT, run_worker, save_workload
from bench.models import MODELS

_WAYS = {
    "Cold, onnxruntime-qnn": ("time", INCUMBENT),
    "Cold": ("time", HEXGLASS),
    "From the cache": ("cached", HEXGLASS),
    "Precompiled, onnxruntime-qnn": ("precompiled", INCUMBENT),
    "Precompiled": ("precompiled", HEXGLASS),
}


def _seconds(model: str, repeats: int) -> list[float]:
    with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as scratch:
        folder = Path(scratch)
        save_workload(MODELS[model](), folder)
        for way in ("cached", HEXGLASS), ("precompile", HEXGLASS), ("precompile", INCUMBENT):
            run_worker(*way, folder)
        rounds = [[run_worker(*way, folder)["creation_cpu_seconds"] for way in _WAYS.values()] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main(
    models: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(MODELS)}. Default: minilm.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Timed creations, of which the fastest counts.")] = 5,
) -> None:
    """Each creation has a fresh process. The last column is the cache's time over the other provider's cold one."""
    if unknown := set(models or ()) - MODELS.keys():
        raise typer.BadParameter(f"no model {min(unknown)!r}; there are {', '.join(MODELS)}")
    print("| Model |", *(f"{title} |" for title in _WAYS), "Cache over cold |")
    print("|---" * (len(_WAYS) + 2) + "|")
    for model in models or ["minilm"]:
        seconds = _seconds(model, repeats)
        print(f"| `{model}` |", *(f"{each:.2f} |" for each in (*seconds, seconds[2] / seconds[0])), flush=True)


if __name__ == "__main__":
    typer.run(main)
