"""The sweep's results as Markdown."""

import statistics
from collections import Counter
from collections.abc import Iterable

from bench.measure import HEXGLASS, INCUMBENT
from bench.sweep.results import Outcome, Result
from bench.sweep.rows import TRANSFORMERS, Row

_PROVIDERS = {HEXGLASS: "Hexglass", INCUMBENT: "onnxruntime-qnn"}
_FIGURES = ("NPU / CPU", "Parts", "dB", "Cycles, thousands")


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    titles = list(header)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in (titles, ["---"] * len(titles), *rows))


def list_of_rows(rows: Iterable[Row]) -> str:
    return _table(
        ("Task", "Row", "From", "Weights", "Size"),
        ((row.task, f"`{row.name}`", row.source, row.weights, row.size) for row in rows),
    )


def report(results: dict[str, Result]) -> str:
    """onnxruntime-qnn has columns only if it ran."""
    has_incumbent = any(INCUMBENT in result.outcomes for result in results.values())
    providers = list(_PROVIDERS) if has_incumbent else [HEXGLASS]
    parts = [_counts(results, providers), *(_speed(results) if has_incumbent else ()), _figures(results, providers)]
    notes = [note for name, result in results.items() for note in _notes(name, result)]
    return "\n\n".join([*parts, "\n".join(notes)] if notes else parts)


def _counts(results: dict[str, Result], providers: list[str]) -> str:
    def line(provider: str) -> list[object]:
        outcomes = [result.outcomes[provider] for result in results.values() if provider in result.outcomes]
        count = Counter(outcome.verdict for outcome in outcomes)
        whole = sum(outcome.verdict == "right" and not outcome.cpu_nodes for outcome in outcomes)
        no_result = count["failed"] + count["crashed"] + count["timed out"]
        by_cpu = count["rescued"] + count["all on the CPU"]
        cells = [len(outcomes), count["right"], whole, count["wrong"], by_cpu, no_result]
        return [_PROVIDERS[provider], *cells]

    header = ("Provider", "Rows", "Right", "Of these, whole on the NPU", "Wrong", "Answered by the CPU", "No result")
    return _table(header, map(line, providers))


def _is_comparable(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.verdict == "right" and not outcome.cpu_nodes and bool(outcome.cycles)


def _speed(results: dict[str, Result]) -> list[str]:
    pairs = {
        name: (result.outcomes[HEXGLASS], result.outcomes[INCUMBENT])
        for name, result in results.items()
        if all(_is_comparable(result.outcomes.get(provider)) for provider in _PROVIDERS)
    }
    priced = {name: pair for name, pair in pairs.items() if not any(outcome.unpriced_ops for outcome in pair)}
    groups = {
        "Both right, and whole on the NPU": pairs,
        "Of these, with every op priced": priced,
        "Of the first, transformers": {name: pair for name, pair in pairs.items() if name in TRANSFORMERS},
    }
    lines = [[title, *_ratio_cells(group)] for title, group in groups.items() if group]
    header = ("Cycles, Hexglass over onnxruntime-qnn", "Rows", "Geometric mean", "Median", "Highest", "Unpriced ops")
    return [_table(header, lines), *_creation(results)] if lines else []


def _creation(results: dict[str, Result]) -> list[str]:
    both_right: list[float] = []
    others: list[float] = []
    for result in results.values():
        ours, theirs = (result.outcomes.get(provider) for provider in _PROVIDERS)
        if ours and theirs and ours.creation_cpu_seconds and theirs.creation_cpu_seconds:
            group = both_right if ours.verdict == theirs.verdict == "right" else others
            group.append(ours.creation_cpu_seconds / theirs.creation_cpu_seconds)
    if not both_right:
        return []
    right, every = (statistics.geometric_mean(ratios) for ratios in (both_right, both_right + others))
    return [
        f"Creating a session takes {right:.2f} of onnxruntime-qnn's CPU time, as a geometric mean of the "
        f"{len(both_right)} rows that both get right, and {every:.2f} over all {len(both_right + others)}."
    ]


def _ratio_cells(pairs: dict[str, tuple[Outcome, Outcome]]) -> list[object]:
    """Where Hexglass has unpriced ops, the higher of its two estimates counts."""
    cycles = {name: max(ours.cycles or 0, ours.stand_in_cycles or 0) for name, (ours, _) in pairs.items()}
    ratios = {name: cycles[name] / (theirs.cycles or 1) for name, (_, theirs) in pairs.items()}
    highest = max(ratios, key=ratios.__getitem__)
    unpriced = (sum(outcome.unpriced_ops or 0 for outcome in side) for side in zip(*pairs.values(), strict=True))
    return [
        len(ratios),
        f"{statistics.geometric_mean(ratios.values()):.2f}",
        f"{statistics.median(ratios.values()):.2f}",
        f"{ratios[highest]:.2f}, `{highest}`",
        " and ".join(map(str, unpriced)),
    ]


def _figures(results: dict[str, Result], providers: list[str]) -> str:
    header = ["Row", "FP16 alone, dB"]
    for provider in providers:
        header += [f"{_PROVIDERS[provider]}: {_FIGURES[0]}", *_FIGURES[1:]]
    lines = []
    for name, result in results.items():
        cells = [cell for provider in providers for cell in _cells(result.outcomes.get(provider))]
        lines.append([f"`{name}`", _shown(result.rounded_sqnr_db, ".0f"), *cells])
    return _table(header, lines)


def _cells(outcome: Outcome | None) -> list[str]:
    if outcome is None:
        return ["not run", "", "", ""]
    if outcome.npu_nodes is None:
        return [f"**{outcome.verdict}**", "", "", ""]
    mark = "" if outcome.verdict == "right" else f" **{outcome.verdict}**"
    stand_ins = f"; {outcome.stand_in_cycles / 1000:,.0f}" if outcome.stand_in_cycles else ""
    unpriced = f" ({outcome.unpriced_ops} unpriced{stand_ins})" if outcome.unpriced_ops else ""
    return [
        f"{outcome.npu_nodes} / {outcome.cpu_nodes}",
        str(outcome.partitions),
        _shown(outcome.sqnr_db, ".1f") + mark,
        _shown(outcome.cycles and outcome.cycles / 1000, ",.0f") + unpriced,
    ]


def _shown(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)


def _notes(name: str, result: Result) -> Iterable[str]:
    """What the figures leave unexplained."""
    for provider, outcome in result.outcomes.items():
        if outcome.cpu_causes:
            causes = ", ".join(f"{count} {cause}" for cause, count in outcome.cpu_causes.items())
            yield f"- `{name}`: {_PROVIDERS[provider]} leaves to the CPU {causes}."
        if outcome.detail and outcome.sqnr_db is None:
            yield f"- `{name}`: {_PROVIDERS[provider]}, {outcome.verdict}: `{outcome.detail}`"
