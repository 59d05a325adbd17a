"""The file of results: a line of JSON for each seed, added as soon as it is known."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.differential.trial import VERDICTS, Verdict


@dataclass(frozen=True)
class Result:
    seed: int
    verdict: Verdict
    detail: str
    family: str = ""
    form: str = ""
    layers: list[str] = field(default_factory=list)
    way: str = ""
    options: dict[str, str] = field(default_factory=dict)
    cpu_seconds: float = 0

    def __str__(self) -> str:
        setting = " ".join([self.form, *self.layers, *(f"{key}={value}" for key, value in self.options.items())])
        return f"{self.seed} {self.verdict} ({self.family}, {setting}): {self.detail}".removesuffix(": ")


def append_result(path: Path, result: Result) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(asdict(result)) + "\n")


def read_results(path: Path) -> dict[int, Result]:
    """The latest for each seed."""
    lines = path.read_text().splitlines() if path.exists() else []
    return {result.seed: result for result in (Result(**json.loads(line)) for line in lines)}


def summary(results: list[Result]) -> str:
    """A Markdown table of the verdicts, by family and by form."""
    groups = {name: [r for r in results if r.family == name] for name in sorted({r.family for r in results})}
    groups |= {name: [r for r in results if r.form == name] for name in sorted({r.form for r in results})}
    rows: list[list[object]] = [["", "graphs", *VERDICTS], ["---"] * (2 + len(VERDICTS))]
    for name, members in {**groups, "all": results}.items():
        tally = Counter(result.verdict for result in members)
        rows.append([name, len(members), *(tally[verdict] for verdict in VERDICTS)])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
