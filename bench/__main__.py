"""python -m bench [MODEL ...]: prints the comparison as a Markdown table."""

import json
import math
import statistics
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from bench.floor import floor_cycles
from bench.measure import HEXGLASS, INCUMBENT, Figures, measure
from bench.models import MODELS
from bench.plot import bar_chart
from bench.worker import ON_DEVICE
from hexglass.base.files import write_atomically

_SPEED = "Run, microseconds" if ON_DEVICE else "Estimated cycles"
_TIME, _MEMORY, _LIVE_MEMORY = "Creation, CPU s", "Peak MiB", "MiB while open"
_COLUMNS = (
    *("Model", "Provider", "Nodes on NPU / CPU", "Partitions", _SPEED, "Unpriced ops", "With stand-ins", "Over floor"),
    *(_TIME, "Own code", _MEMORY, _LIVE_MEMORY, "MiB afterwards", "Cosine", "SQNR dB"),
)
# Its gain would swamp the others'.
_OUTLIER = "shufflenet"
_QDQ = {"minilm-a16w8", "resnet18-a8w8"}


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _shown(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _speed(figures: Figures) -> float | None:
    return figures.microseconds if ON_DEVICE else figures.cycles


def _print_model(model: str, results: dict[str, Figures], floor: int) -> None:
    for provider, figures in results.items():
        _print_row(
            f"`{model}`" if provider == HEXGLASS else "",
            provider,
            f"{figures.npu_nodes} / {figures.cpu_nodes}",
            figures.partitions,
            _shown(_speed(figures), ",.0f"),
            _shown(figures.unpriced_ops, "d"),
            format(figures.stand_in_cycles, ",d") if figures.unpriced_ops and figures.stand_in_cycles else "",
            _shown(figures.cycles and figures.cycles / floor, ".2f"),
            f"{figures.creation_cpu_seconds:.2f}",
            _shown(figures.own_share, ".0%"),
            f"{figures.peak_mib:.0f}",
            f"{figures.live_mib:.0f}",
            f"{figures.kept_mib:.0f}",
            _shown(figures.cosine, ".4f"),
            _shown(figures.sqnr_db, ".1f") + ("" if figures.agrees else " (wrong)"),
        )


def _is_comparable(figures: Figures) -> bool:
    """The other provider gives no cycles for a model in several partitions."""
    return figures.agrees and bool(_speed(figures))


def _ratios(ours: Figures, theirs: Figures) -> dict[str, float]:
    """Where Hexglass has unpriced ops, the higher of its two estimates counts."""
    speed = max(_speed(ours) or 0, 0 if ON_DEVICE else ours.stand_in_cycles or 0)
    return {
        _SPEED: speed / (_speed(theirs) or math.nan),
        _TIME: ours.creation_cpu_seconds / theirs.creation_cpu_seconds,
        _MEMORY: ours.peak_mib / theirs.peak_mib,
        _LIVE_MEMORY: ours.live_mib / theirs.live_mib,
    }


def _print_means(ratios: dict[str, dict[str, float]], own_shares: list[float]) -> None:
    print()
    _print_row("Hexglass over onnxruntime-qnn, where both are right", "Models", "Geometric mean", "Highest")
    _print_row(*["---"] * 4)
    for title, measure_name, models in (
        (f"{_SPEED}, without ShuffleNet and the QDQ models", _SPEED, ratios.keys() - _QDQ - {_OUTLIER}),
        (f"{_SPEED}, QDQ models", _SPEED, ratios.keys() & _QDQ),
        (_TIME, _TIME, set(ratios)),
        (_MEMORY, _MEMORY, set(ratios)),
        (_LIVE_MEMORY, _LIVE_MEMORY, set(ratios)),
    ):
        if values := [ratios[model][measure_name] for model in models]:
            _print_row(title, len(values), f"{statistics.geometric_mean(values):.2f}", f"{max(values):.2f}")
    if own_shares:
        mean = statistics.geometric_mean(own_shares)
        print(f"\nHexglass's own code takes {mean:.0%} of its creation time, and {max(own_shares):.0%} at most.")


def main(
    models: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(MODELS)}. Default: all.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Timed creations, of which the fastest counts.")] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per model instead.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Also draw the ratios, as SVG.")] = None,
) -> None:
    """Measure Hexglass beside Qualcomm's own provider. On a device runs are timed; elsewhere cycles are estimated."""
    if unknown := [model for model in models or () if model not in MODELS]:
        raise typer.BadParameter(f"no model {unknown[0]!r}; there are {', '.join(MODELS)}")
    if not as_json:
        print(
            ", ".join(f"{package} {version(package)}" for package in (HEXGLASS, INCUMBENT, "onnxruntime")), end="\n\n"
        )
        _print_row(*_COLUMNS)
        _print_row(*["---"] * len(_COLUMNS))
    ratios, own_shares = {}, []
    for model in models or MODELS:
        workload = MODELS[model]()
        results = measure(workload, repeats)
        if all(map(_is_comparable, results.values())):
            ratios[model] = _ratios(results[HEXGLASS], results[INCUMBENT])
            own_shares.append(results[HEXGLASS].own_share or math.nan)
        if as_json:
            print(json.dumps({"model": model} | {provider: asdict(figures) for provider, figures in results.items()}))
        else:
            _print_model(model, results, floor_cycles(workload.model, workload.samples[0]))
    if not as_json:
        _print_means(ratios, own_shares)
    if plot and ratios:
        write_atomically(plot, bar_chart(ratios).encode())


if __name__ == "__main__":
    typer.run(main)
