"""python -m bench [MODEL ...]: prints the comparison as a Markdown table."""

import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated

import typer

from bench.measure import HEXGLASS, INCUMBENT, Figures, measure
from bench.models import MODELS

_COLUMNS = (
    *("Model", "Provider", "Nodes on NPU / CPU", "Partitions", "Estimated cycles", "Unpriced ops"),
    *("Creation, CPU s", "Peak MiB", "Cosine", "SQNR dB"),
)


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _shown(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _print_model(model: str, results: dict[str, Figures]) -> None:
    for provider, figures in results.items():
        _print_row(
            model,
            provider,
            f"{figures.npu_nodes} / {figures.cpu_nodes}",
            figures.partitions,
            _shown(figures.cycles, ","),
            _shown(figures.unpriced_ops, "d"),
            f"{figures.creation_cpu_seconds:.2f}",
            f"{figures.peak_mib:.0f}",
            _shown(figures.cosine, ".4f"),
            _shown(figures.sqnr_db, ".1f") + ("" if figures.agrees else " (wrong)"),
        )
    ours, theirs = results[HEXGLASS], results[INCUMBENT]
    cycles = ours.cycles / theirs.cycles if ours.cycles and theirs.cycles else None
    seconds, memory = ours.creation_cpu_seconds / theirs.creation_cpu_seconds, ours.peak_mib / theirs.peak_mib
    _print_row(model, "ratio", "", "", _shown(cycles, ".2f"), "", f"{seconds:.2f}", f"{memory:.2f}", "", "")


def main(
    models: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(MODELS)}. Default: all.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Timed creations, of which the fastest counts.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per model instead.")] = False,
) -> None:
    """Measure Hexglass beside Qualcomm's own provider. Cycles are the compiler's estimate, not a device's."""
    if unknown := [model for model in models or () if model not in MODELS]:
        raise typer.BadParameter(f"no model {unknown[0]!r}; there are {', '.join(MODELS)}")
    if not as_json:
        print(
            ", ".join(f"{package} {version(package)}" for package in (HEXGLASS, INCUMBENT, "onnxruntime")), end="\n\n"
        )
        _print_row(*_COLUMNS)
        _print_row(*["---"] * len(_COLUMNS))
    for model in models or MODELS:
        results = measure(MODELS[model](), repeats)
        if as_json:
            print(json.dumps({"model": model} | {provider: asdict(figures) for provider, figures in results.items()}))
        else:
            _print_model(model, results)


if __name__ == "__main__":
    typer.run(main)
