"""What the pages share: the table of nodes, and rendering to a file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from hexglass.base.outputs import Purpose, start_of, write_output
from hexglass.running import wording

_START = re.compile(rb"<!DOCTYPE html>.*<title>hexglass (explain|compare): ", re.DOTALL)
PAGE = Purpose("a page that Hexglass wrote", lambda path: bool(_START.match(start_of(path))))


@dataclass(frozen=True)
class Figure:
    """A cell that sorts by its value. One without a value sorts last in both directions."""

    text: str
    value: float | None = None


@dataclass(frozen=True)
class Row:
    cells: Sequence[str | Figure]
    """The first is the node's name."""
    tone: str = ""
    """The CSS class of a row that stands out."""


def write_page(template: str, path: Path, rows: Sequence[Row], **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hexglass.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    table = [{"cells": list(map(_cell, row.cells)), "tone": row.tone} for row in rows]
    html = environment.get_template(template).render(rows=table, wording=wording, **values)
    # A path from the command line need not be valid UTF-8.
    write_output(path, PAGE, html.encode(errors="replace"))


def _cell(cell: str | Figure) -> str | tuple[str, float | None]:
    if isinstance(cell, str):
        return cell
    if cell.value is None or math.isfinite(cell.value):
        return cell.text, cell.value
    # JSON has no infinity.
    return cell.text, math.copysign(1e308, cell.value)
