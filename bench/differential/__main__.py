"""python -m bench.differential: runs random graphs, and saves those that fail for `hexglass reduce`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import onnx
import typer

from bench.differential.isolation import FAULTS, verdicts
from bench.differential.trial import case_for


def main(
    first: Annotated[int, typer.Option(help="The first seed.")] = 0,
    count: Annotated[int, typer.Option(min=1)] = 10_000,
    folder: Annotated[Path, typer.Option(help="For the graphs that fail.")] = Path("build/differential"),
) -> None:
    tally: Counter[str] = Counter()
    for seed, verdict, line in verdicts(range(first, first + count)):
        tally[verdict] += 1
        if verdict in (*FAULTS, "uncompiled"):
            case, stem = case_for(seed), folder / str(seed)
            folder.mkdir(parents=True, exist_ok=True)
            onnx.save(case.model, f"{stem}.onnx")
            np.savez(f"{stem}.npz", allow_pickle=False, **case.feed)
            flags = "".join(f" --option {key}={value}" for key, value in case.options.items())
            print(f"{seed} {verdict} ({case.way}): {line}")
            print(f"  hexglass reduce {stem}.onnx --inputs {stem}.npz{flags} -o {stem}", flush=True)
    print(dict(tally))
    raise typer.Exit(any(tally[fault] for fault in FAULTS))


if __name__ == "__main__":
    typer.run(main)
