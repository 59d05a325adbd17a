"""The page of `hexglass compare`."""

import math
import shlex
from collections.abc import Iterable
from pathlib import Path

from hexglass.pages.page import Figure, Row, write_page
from hexglass.pages.plot import Plot, Point
from hexglass.running.agreement import Comparison
from hexglass.tools.comparing.result import NodeRow, Result, describe_steps, max_steps

_TICK_DB = 20
_BEST_SHOWN_DB = 100


def write_compare_page(result: Result, path: Path) -> None:
    accumulated = _points((node, node.accumulated) for node in result.nodes)
    has_steps = result.has_steps
    write_page(
        "compare.html",
        path,
        [_row(node, result, has_steps) for node in result.nodes],
        model=result.model,
        ok=result.ok,
        verdict=result.verdict,
        backend=result.backend,
        target=result.target,
        result=result,
        cure_flag=f"--option {shlex.quote(result.cure.option)}" if result.cure else "",
        describe_error=_describe_error,
        steps=_steps,
        plot=_plot(result),
        accumulated=accumulated,
        own=_points((node, node.own) for node in result.nodes),
        from_reference=_points((node, node.reference) for node in result.nodes),
        blamed=next((node for node in result.nodes if node.name == result.blamed), None),
    )


def _plot(result: Result) -> Plot:
    """SQNR falls up the axis, so that a larger error lies higher."""
    best = max(_BEST_SHOWN_DB, _TICK_DB * (math.floor(result.min_sqnr_db / _TICK_DB) + 1))
    worst = min(0, _TICK_DB * (math.ceil(result.min_sqnr_db / _TICK_DB) - 1))
    inner = [(db, str(db)) for db in range(worst + _TICK_DB, best, _TICK_DB * math.ceil((best - worst) / 200))]
    ticks = [(worst, f"≤ {worst}"), *inner, (best, f"≥ {best}")]
    return Plot(max((node.depth for node in result.nodes), default=0), best, worst, ticks)


def _decibels(error: Comparison) -> float:
    """A value that has no SQNR, such as an integer or a new NaN, is wholly right or wholly wrong."""
    if error.sqnr_db is not None:
        return error.sqnr_db
    return math.inf if error.agrees else -math.inf


def _describe_error(error: Comparison) -> str:
    if error.exact:
        return "exact"
    if error.sqnr_db is None:
        return error.fault or "not finite on the CPU"
    return f"{error.sqnr_db:.1f} dB"


def _points(errors: Iterable[tuple[NodeRow, Comparison | None]]) -> list[Point]:
    return [
        Point(node.depth, _decibels(error), node.name, f"{node.op_type}, {_describe_error(error)}")
        for node, error in errors
        if error
    ]


def _sqnr(error: Comparison | None) -> Figure:
    return Figure(_describe_error(error), _decibels(error)) if error else Figure("")


def _steps(error: Comparison | None) -> Figure:
    steps = max_steps(error)
    return Figure("" if steps is None else describe_steps(steps), steps)


def _row(node: NodeRow, result: Result, has_steps: bool) -> Row:
    errors = (node.accumulated, node.own)
    largest = node.accumulated.max_abs_error if node.accumulated else None
    reach = {True: ", spoils the outputs", False: ", harmless alone", None: ""}[node.reaches_outputs]
    cells: tuple[str | Figure, ...] = (
        node.name,
        node.op_type,
        Figure(str(node.depth), node.depth),
        node.placement.upper() + (f", in {node.fusion}" if node.fusion else ""),
        *map(_sqnr, errors),
        *map(_steps, errors if has_steps else ()),
        *map(_sqnr, [node.reference] if result.reference else ()),
        Figure("" if largest is None else f"{largest:.3g}", largest),
        f"{node.kind}{reach}" if node.kind else "",
    )
    return Row(cells, "blamed" if node.name == result.blamed else "suspect" if node.kind else "")
