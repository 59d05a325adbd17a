"""The page of `hexglass quantize`."""

from collections.abc import Sequence
from pathlib import Path

from hexglass.pages.page import Figure, Row, write_page
from hexglass.running.report import cpu_nodes_by_reason
from hexglass.tools.quantising import phrases
from hexglass.tools.quantising.quantiser import Outcome, Tensor


def write_quantize_page(model: str, outcome: Outcome, facts: Sequence[tuple[str, str]], path: Path) -> None:
    write_page(
        "quantize.html",
        path,
        list(map(_row, outcome.tensors)),
        model=model,
        ok=outcome.reaches_goal,
        verdict=phrases.verdict(outcome),
        backend=outcome.report["backend"],
        target=outcome.report["target"],
        report=outcome.report,
        facts=facts,
        notes=phrases.notes(outcome),
        accuracies=phrases.accuracy_rows(outcome),
        on_cpu=cpu_nodes_by_reason(outcome.report),
    )


def _row(tensor: Tensor) -> Row:
    alone = Figure("" if tensor.alone_db is None else f"{tensor.alone_db:.1f}", tensor.alone_db)
    cells = (tensor.name, tensor.kind, Figure(phrases.describe_bits(tensor), tensor.bits), alone)
    return Row(cells, "suspect" if tensor.bits > 8 else "")
