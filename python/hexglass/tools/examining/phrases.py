"""An Examination in a few rows."""

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from hexglass.running.wording import some_names
from hexglass.tools.examining.examination import FAULTS, Examination

_NOISE = 1.05


def summary_rows(examination: Examination) -> list[tuple[str, str]]:
    guards, rewrites = examination.guards, examination.rewrites
    tried = [each for each in guards if each["with"]["verdict"] == "right"]
    needed = [each for each in tried if each["without"]["verdict"] != "right"]
    unlike = [each["id"] for each in tried if (each in needed) != each["wrong_on_simulator"]]
    rows = [
        (each["name"], ("" if each["verdict"] == "right" else f"{each['verdict']}: ") + each["detail"])
        for each in examination.features
    ]
    rows += [("Guards", f"{_tally(each['with'] for each in guards)}; {len(needed)} are needed here")]
    rows += [("Unlike the table", some_names(unlike))] if unlike else []
    rows += [("Rewrites", _tally(each["with"] for each in rewrites))]
    priced = [each for each in rewrites if each["with"]["unpriced_ops"] == each["without"]["unpriced_ops"]]
    for label, key, trials in (
        ("Estimated cycles", "estimated_cycles", priced),
        ("Measured time", "microseconds", rewrites),
    ):
        pairs = [each for each in trials if each["with"][key] and each["without"][key]]
        ratios = {each["name"]: each["with"][key] / each["without"][key] for each in pairs}
        slower = [name for name, ratio in ratios.items() if ratio > _NOISE]
        if not ratios:
            rows.append((label, "skipped: it needs a device" if key == "microseconds" else "the compiler gives none"))
            continue
        worse = f"; slower with {some_names(slower)}" if slower else ""
        rows.append((label, f"{statistics.geometric_mean(ratios.values()):.2f} of that without, as a mean{worse}"))
    return rows


def _tally(trials: Iterable[Mapping[str, Any]]) -> str:
    counts = Counter(trial["verdict"] for trial in trials)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("right", *FAULTS, "skipped") if counts[verdict])
