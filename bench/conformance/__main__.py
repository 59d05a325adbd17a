"""python -m bench.conformance: lists the cases that are not right on the NPU, then prints the totals."""

from collections import Counter
from typing import Annotated

import typer

from bench.conformance.cases import FORMS, Case, all_cases
from bench.conformance.record import write_record
from bench.conformance.running import Outcome, run_cases
from bench.measure import HEXGLASS, INCUMBENT

_BOILERPLATE = ("These nodes cannot run", "To run such nodes")


def _is_about(case: Case, op_types: list[str]) -> bool:
    name = case.name.replace("_", "")
    return any(op_type in case.op_types or name.startswith(f"test{op_type.lower()}") for op_type in op_types)


def _run(provider: str, chip: str, cases: list[Case], form: str) -> dict[str, Outcome]:
    outcomes = {}
    for case, result in zip(cases, run_cases(provider, chip, ((case, form) for case in cases)), strict=True):
        outcomes[case.name] = result.outcome
        if result.outcome.is_worse_than(Outcome.FOLDED):
            lines = [line for line in result.detail.splitlines() if not line.startswith(_BOILERPLATE)]
            print(provider, form, result.outcome, case.name, " ".join(lines)[:200], flush=True)
    return outcomes


def _totals(cases: list[Case], outcomes: dict[str, Outcome]) -> list[int]:
    counts = Counter(outcomes.values())
    # An expanded case is about the function whose body it is, not about the ops in that body.
    right = {case.op_types for case in cases if outcomes[case.name] == Outcome.RIGHT and "_expanded" not in case.name}
    return [*(counts[outcome] for outcome in Outcome), len(frozenset().union(*right))]


def main(
    providers: Annotated[list[str] | None, typer.Option("--provider", help=f"{HEXGLASS} or {INCUMBENT}.")] = None,
    forms: Annotated[list[str] | None, typer.Option("--form", help=" or ".join(FORMS))] = None,
    ops: Annotated[str | None, typer.Option(help="Only the cases about these op types, with commas between.")] = None,
    soc: Annotated[str, typer.Option(help="The chip's number.")] = "60",
    record: Annotated[bool, typer.Option(help="Keep Hexglass's outcomes as those that the tests demand.")] = False,
) -> None:
    """Run ONNX's node tests on the simulator. By default: both providers, in both forms."""
    if not set(forms or ()) <= set(FORMS) or not set(providers or ()) <= {HEXGLASS, INCUMBENT}:
        raise typer.BadParameter("unknown --form or --provider")
    if record and (ops or forms or providers == [INCUMBENT]):
        raise typer.BadParameter("--record needs every case, in both forms, on Hexglass")
    cases = [case for case in all_cases() if ops is None or _is_about(case, ops.split(","))]
    results = {
        provider: {form: _run(provider, soc, cases, form) for form in forms or FORMS}
        for provider in providers or (HEXGLASS, INCUMBENT)
    }
    if record:
        write_record(results[HEXGLASS])
    print(f"\n{len(cases)} cases\n\n| Provider | Form |", *(f"{outcome} |" for outcome in Outcome), "op types right |")
    print("|---" * (len(Outcome) + 3) + "|")
    for provider, by_form in results.items():
        for form, outcomes in by_form.items():
            print(f"| {provider} | {form} |", *(f"{count} |" for count in _totals(cases, outcomes)))


if __name__ == "__main__":
    typer.run(main)
