"""python -m bench.diagnoses [MODEL ...]: checks what `hexglass compare` finds, unaided, in real models."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import typer

from bench.models import flan_t5, minilm
from hexglass.agreement import default_min_sqnr
from hexglass.comparing.analysis import CURE_SECONDS, analyse
from hexglass.comparing.result import Kind, Result
from hexglass.workload import Workload


@dataclass(frozen=True)
class Case:
    workload: Callable[[], Workload]
    is_as_expected: Callable[[Result], bool]


def _blames_a_square_and_cures(result: Result) -> bool:
    """The squares in T5's RMS norms overflow first. Its clamped attention mask comes earlier, and is harmless."""
    blamed = [node.op_type for node in result.nodes if node.name == result.blamed]
    return result.kind is Kind.OVERFLOW and blamed == ["Pow"] and result.cure is not None


CASES = {
    "flan-t5": Case(lambda: flan_t5(tokens=8, text="Translate to German: Hello"), _blames_a_square_and_cures),
    "minilm": Case(lambda: minilm(tokens=24), lambda result: result.ok and result.blamed is None),
}


def main(
    models: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CASES)}. Default: all.")] = None,
    cure_seconds: float = CURE_SECONDS,
) -> None:
    """Exits with 1 if a finding is not the expected one."""
    if unknown := set(models or ()) - CASES.keys():
        raise typer.BadParameter(f"no model {min(unknown)!r}; there are {', '.join(CASES)}")
    all_expected = True
    for name in models or CASES:
        workload = CASES[name].workload()
        start = time.monotonic()
        result = analyse(name, workload, {}, default_min_sqnr(workload.model), cure_seconds=cure_seconds)
        is_expected = CASES[name].is_as_expected(result)
        all_expected &= is_expected
        print(f"{name}: {'as expected' if is_expected else 'NOT AS EXPECTED'}, in {time.monotonic() - start:.0f} s")
        for line in (result.verdict, *result.notes):
            print(f"  {line}")
        if result.cure:
            print(
                f"  Cured with {len(result.cure.cpu_nodes)} nodes on the CPU and {result.cure.partitions} partitions."
            )
    raise typer.Exit(0 if all_expected else 1)


if __name__ == "__main__":
    typer.run(main)
