"""The page of `hexglass explain`."""

import math
from pathlib import Path

from hexglass.pages.page import Figure, Row, write_page
from hexglass.pages.plot import Plot, Point, round_step
from hexglass.running.work import MEASURE
from hexglass.tools.explaining import phrases
from hexglass.tools.explaining.explanation import Explanation, PlacedNode

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def write_explain_page(model: str, explanation: Explanation, path: Path) -> None:
    nodes = explanation.nodes
    top = max(math.ceil(max(map(_decades, nodes), default=0)), 1)
    ticks = [(power, "10" + str(power).translate(_SUPERSCRIPTS)) for power in range(0, top + 1, round_step(top / 6))]
    write_page(
        "explain.html",
        path,
        list(map(_row, nodes)),
        model=model,
        ok=not explanation.unasked,
        verdict=phrases.verdict(explanation),
        backend=explanation.report["backend"],
        target=explanation.report["target"],
        explanation=explanation,
        phrases=phrases,
        measure=MEASURE,
        plot=Plot(max((node.depth for node in nodes), default=0), 0, top, ticks),
        on_npu=[_point(node) for node in nodes if node.verdict["placement"] != "cpu"],
        on_cpu=[_point(node) for node in nodes if node.verdict["placement"] == "cpu"],
    )


def _decades(node: PlacedNode) -> float:
    return math.log10(max(node.work.operations, 1))


def _point(node: PlacedNode) -> Point:
    label = f"{node.verdict['op_type']}, work {phrases.describe_work(node.work)}"
    return Point(node.depth, _decades(node), node.verdict["name"], label)


def _row(node: PlacedNode) -> Row:
    verdict = node.verdict
    on_npu, fusion = verdict["placement"] != "cpu", verdict["fusion"]
    places = {"npu": f"NPU partition {verdict['partition']}", "deferred": f"Deferred to region {verdict['region']}"}
    cells = (
        verdict["name"],
        verdict["op_type"],
        Figure(str(node.depth), node.depth),
        places.get(verdict["placement"], "CPU"),
        Figure(phrases.describe_work(node.work), node.work.operations),
        f"{fusion['op_type']} #{fusion['id']}" if fusion and on_npu else "",
        "\nbackend: ".join([verdict["reason"], *verdict["backend_lines"]]),
    )
    return Row(cells, "" if on_npu else "suspect")
