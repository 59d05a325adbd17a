"""What a provider made of a row, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from hexglass.base.files import write_atomically

Verdict = Literal["right", "wrong", "rescued", "all on the CPU", "failed", "crashed", "timed out"]


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""
    npu_nodes: int | None = None
    cpu_nodes: int | None = None
    partitions: int | None = None
    cycles: int | None = None
    unpriced_ops: int | None = None
    stand_in_cycles: int | None = None
    creation_cpu_seconds: float | None = None
    sqnr_db: float | None = None
    """Of the worst float output. None also if all are exact, since JSON has no infinity."""
    cpu_causes: dict[str, int] = field(default_factory=dict)
    """For Hexglass, how many nodes are on the CPU for each cause and op type."""


@dataclass
class Result:
    digest: str
    """Of the row's model and inputs. Outcomes for another digest do not compare with these."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By provider."""
    rounded_sqnr_db: float | None = None
    """On the CPU, with every tensor rounded to FP16."""


def read_results(path: Path) -> dict[str, Result]:
    return {
        name: Result(**row | {"outcomes": {provider: Outcome(**each) for provider, each in row["outcomes"].items()}})
        for name, row in json.loads(path.read_bytes()).items()
    }


def write_results(path: Path, results: dict[str, Result]) -> None:
    rows = {name: asdict(result) for name, result in results.items()}
    write_atomically(path, json.dumps(rows, indent=1, allow_nan=False).encode())
