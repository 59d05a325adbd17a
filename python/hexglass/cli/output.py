"""How commands print, and how they end."""

import json
import math
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from hexglass.cli.native_stdout import native_stdout_to
from hexglass.errors import HexglassError, NpuError

FINE, MODEL_HAS_PROBLEM, COULD_NOT_WORK = 0, 1, 2


@contextmanager
def command_work(as_json: bool) -> Iterator[None]:
    """Wraps all that a command does before it prints: keeps standard output clean, and makes errors exit statuses."""
    try:
        with native_stdout_to(sys.stderr if as_json else sys.stdout):
            yield
    except NpuError as error:
        _fail(str(error), MODEL_HAS_PROBLEM, as_json)
    except (HexglassError, OSError, MemoryError) as error:
        _fail(str(error), COULD_NOT_WORK, as_json)
    except Exception as error:
        # Python's own status would be 1, which blames the model.
        traceback.print_exc()
        _fail(f"a bug in Hexglass: {error!r}", COULD_NOT_WORK, as_json)


def _fail(message: str, status: int, as_json: bool) -> NoReturn:
    print("error:", "\n".join(map(_printable, message.splitlines())), file=sys.stderr)
    if as_json:
        print_json({"ok": False, "error": message})
    raise typer.Exit(status)


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(_without_infinities(document), indent=2, allow_nan=False))


def _without_infinities(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _without_infinities(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_infinities(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_line(line: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(Text(_printable(line), style))


def print_rows(rows: Iterable[Sequence[str]], *, header: bool = False) -> None:
    """Aligned columns that are never wrapped or cut, so that names and paths can be copied."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print_line(line.rstrip(), "bold" if header and index == 0 else "")


def print_verdict(line: str, ok: bool) -> None:
    print_line()
    print_line(line, "bold green" if ok else "bold red")


def _printable(text: str) -> str:
    """Names come from the model, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
