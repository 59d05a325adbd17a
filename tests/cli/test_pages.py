"""The pages as headless Chromium shows them."""

import html
import json
import math
import re
import subprocess

import onnx
from command_line import hexglass, parse

from hexglass.pages import write_compare_page
from hexglass.running.agreement import Comparison
from hexglass.tools.comparing.result import Cure, Histogram, Kind, NodeRow, Result

MARKUP = [
    "</script><script>window.ran=1</script>",
    '"><img src=x onerror="window.ran=1">',
    "<!--<script>{{ 7*7 }}&amp;",
]
USER = """
const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => document.querySelector(selector).textContent;
const names = () => all("#nodes td:first-child").map((cell) => cell.textContent);
const click = (element) => (element.dispatchEvent(new MouseEvent("click", {bubbles: true})), names());
const sort = (title) => click(all("#nodes th button").find((button) => button.textContent === title));
const type = (words) => {
  Object.assign(document.querySelector("#filter"), {value: words}).dispatchEvent(new Event("input"));
  return names();
};
const timed = (action) => {
  const start = performance.now();
  action();
  document.body.offsetHeight;
  return performance.now() - start;
};
"""


def in_browser(page, **steps):
    """Opens the page and gives the value of each JavaScript expression, in order. No markup may have come alive."""
    steps["alive"] = "[window.ran ?? 0, all('img, [src], [href]:not([href^=\"#\"])').length, all('script').length]"
    values = ", ".join(f"{key}: {expression}" for key, expression in steps.items())
    driven = page.with_name("driven.html")
    script = f"{USER} document.documentElement.dataset.seen = JSON.stringify({{{values}}});"
    driven.write_text(f"{page.read_text()}<script>{script}</script>")
    # Chromium's sandbox does not start as root, as in a container.
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={page.parent}/profile"]
    shown = subprocess.run(["chromium", *flags, "--dump-dom", driven], capture_output=True, text=True, timeout=120)
    found = re.search(r'<html [^>]*?data-seen="([^"]*)"', shown.stdout)
    assert found, shown.stderr
    seen = json.loads(html.unescape(found[1]))
    assert seen.pop("alive") == [0, 0, 3], "only the page's data, its script and this test's"
    return seen


def error(sqnr):
    return Comparison("value", "float32[8]", None if sqnr >= 25 else "wrong", sqnr == math.inf, sqnr, 0.5, 1.0)


def write_result(page, nodes):
    """The first node is blamed."""
    name = nodes[0].name
    result = Result(
        model=name,
        backend={"simulator": True},
        target={"name": "SC8380XP", "soc_model": 60, "htp_arch": 73, "vtcm_mb": 8},
        samples=1,
        min_sqnr_db=25,
        partitions=1,
        outputs=[error(3)],
        verdict=f"{name} overflows",
        kind=Kind.OVERFLOW,
        blamed=name,
        cure=Cure([name], 2, 1, [error(50)]),
        notes=[name],
        nodes=nodes,
        histograms=[Histogram(node.name, node.name, [-1, 0, 1, 9], [3, 4, 1], [3, 4, 0]) for node in nodes[:3]],
    )
    write_compare_page(result, page)


def test_the_compare_page_sorts_and_filters_and_keeps_markup_as_text(tmp_path):
    first, second, third = MARKUP
    nodes = [
        NodeRow(first, "Mul", 0, "npu", None, error(9), error(-math.inf), Kind.OVERFLOW, True),
        NodeRow(second, "Add", 1, "cpu", None, error(100), None),
        NodeRow(third, "Add", 2, "npu", "Gelu", error(20), error(math.inf)),
        NodeRow("Add", "Neg", 3, "npu", None, error(-5), error(60)),
    ]
    write_result(tmp_path / "page.html", nodes)
    assert in_browser(
        tmp_path / "page.html",
        verdict="text('section h1')",
        cure="text('.verdict pre')",
        captions="all('figcaption').map((caption) => caption.textContent)",
        bars="['cpu', 'npu'].map((side) => all(`figure:first-child .${side} rect`).length)",
        worstIsHighest="all('g.accumulated circle').sort((a, b) => a.cy.baseVal.value - b.cy.baseVal.value)"
        ".map((dot) => dot.dataset.node)",
        atFirst="names()",
        byNumber="sort('Accumulated')",
        reversed="sort('Accumulated')",
        blankLast="[sort('Own'), sort('Own')]",
        byWords="type('ADD gelu')",
        byMarkup="type('onerror=')",
        byDot="click(all('g.own circle').at(-1))",
        faulty="(type(''), document.querySelector('#marked').click(), names())",
    ) == {
        "verdict": f"{first} overflows",
        "cure": f"--option 'cpu_nodes={first}'",
        "captions": MARKUP,
        "bars": [3, 2],
        "worstIsHighest": ["Add", first, third, second],
        "atFirst": [*MARKUP, "Add"],
        "byNumber": ["Add", first, third, second],
        "reversed": [second, third, first, "Add"],
        "blankLast": [[first, "Add", third, second], [third, "Add", first, second]],
        "byWords": [third],
        "byMarkup": [second],
        "byDot": ["Add"],
        "faulty": [first],
    }


def test_explain_writes_a_page_that_keeps_markup_as_text(tmp_path):
    graph = parse("g (float[2,3,3] x) => (float[2] y) { a = Tanh(x)  b = Det(a)  y = Exp(b) }")
    for node, name in zip(graph.graph.node, MARKUP, strict=True):
        node.name = name
    graph.graph.node[0].output[0] = graph.graph.node[1].input[0] = MARKUP[0]
    onnx.save(graph, tmp_path / "model.onnx")
    page = tmp_path / "new" / "page.html"
    assert hexglass("explain", tmp_path / "model.onnx", "--html", page).returncode == 1
    assert in_browser(
        page,
        verdict="text('section h1')",
        reason="text('article p')",
        crossing="text('li:nth-child(2)')",
        dots="['npu', 'cpu'].map((side) => all(`g.${side} circle`).length)",
        cheapest="sort('Work')[0]",
        onCpu="type('no lowering')",
    ) == {
        "verdict": "1 of 3 nodes stays on the CPU, with 47.4% of the work.",
        "reason": f"{MARKUP[1]}: Hexglass has no lowering for Det",
        "crossing": f"'{MARKUP[0]}' float32[2,3,3], 72 B, to CPU",
        "dots": [2, 1],
        "cheapest": MARKUP[2],
        "onCpu": [MARKUP[1]],
    }


def test_5000_nodes_stay_quick(tmp_path):
    nodes = [
        NodeRow(f"/encoder/block.{n}/MatMul", "MatMul", n, "npu", None, error(n * 37 % 100), error(n * 53 % 100))
        for n in range(5000)
    ]
    page = tmp_path / "page.html"
    write_result(page, nodes)
    seen = in_browser(
        page,
        loading="(document.body.offsetHeight, performance.now())",
        drawn="[names().length, click(document.querySelector('#more')).length]",
        sorting="timed(() => sort('Node'))",
        filtering="timed(() => type('matmul'))",
        last="type('block.4999/')",
    )
    print(f"{page.stat().st_size} bytes; milliseconds: {seen}")
    assert (seen["drawn"], seen["last"]) == ([100, 200], [nodes[-1].name])
    # Several times what an idle machine takes.
    assert seen["loading"] < 10_000
    assert max(seen["sorting"], seen["filtering"]) < 2_000
