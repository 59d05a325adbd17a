"""python -m bench.startup [MODEL ...]: CPU time to open a model in each way, and a run's overhead."""

import tempfile
from pathlib import Path
from typing import Annotated

import onnx
import typer

from bench.measure import HEXGLASS, INCUMBENT, run_worker, save_workload
from bench.models import MODELS
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload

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


def _print_overhead(repeats: int) -> None:
    graph = '<ir_version: 9, opset_import: ["": 18]> g (float[1,8] x) => (float[1,8] y) { y = Neg(x) }'
    with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as scratch:
        folder = Path(scratch)
        save_workload(prepare_workload(Model(onnx.parser.parse_model(graph)), {}), folder)
        rounds = [
            [run_worker("many runs", provider, folder)["fastest_microseconds"] for provider in (HEXGLASS, INCUMBENT)]
            for _ in range(repeats)
        ]
    ours, theirs = map(min, zip(*rounds, strict=True))
    print(f"\nThe fastest run of one Neg: {ours:.1f} microseconds, and {theirs:.1f} on onnxruntime-qnn")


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
    _print_overhead(repeats)


if __name__ == "__main__":
    typer.run(main)
