"""How commands print, and how they end."""

import json
import math
import os
import shutil
import sys
import textwrap
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import typer

from hexglass.base.system import BROKEN_PIPE
from hexglass.cli import INTERRUPTED
from hexglass.cli.native_stdout import native_stdout_to
from hexglass.errors import HexglassError, NpuError

FINE, MODEL_HAS_PROBLEM, COULD_NOT_WORK = 0, 1, 2
# As if by SIGPIPE.
_READER_HAS_LEFT = 141
_NARROWEST_COLUMN = 16


@contextmanager
def command_work(as_json: bool) -> Iterator[None]:
    """Wraps all that a command does before it prints: keeps standard output clean, and makes errors exit statuses."""
    try:
        with native_stdout_to(sys.stderr if as_json else sys.stdout):
            yield
    except NpuError as error:
        _fail(str(error), MODEL_HAS_PROBLEM, as_json)
    except KeyboardInterrupt:
        _fail("interrupted", INTERRUPTED, as_json)
    except (HexglassError, OSError, MemoryError) as error:
        _fail(str(error), COULD_NOT_WORK, as_json)
    except Exception as error:
        # Python's own status would be 1, which blames the model.
        traceback.print_exc()
        _fail(f"a bug in Hexglass: {error!r}", COULD_NOT_WORK, as_json)


def _fail(message: str, status: int, as_json: bool) -> NoReturn:
    print_error(message)
    if as_json:
        print_json({"ok": False, "error": message})
    raise typer.Exit(status)


def print_error(message: str) -> None:
    for line in f"error: {message}".splitlines():
        print(_wrapped(_printable(line)), file=sys.stderr, flush=True)


def print_json(document: Mapping[str, object]) -> None:
    _write(json.dumps(_without_infinities(document), indent=2, allow_nan=False))


def _without_infinities(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _without_infinities(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_infinities(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_line(line: str = "", style: str = "", *, wraps: bool = True) -> None:
    _write(_wrapped(_printable(line)) if wraps else _printable(line), style)


def print_rows(rows: Iterable[Sequence[str]], *, header: bool = False) -> None:
    """The last column wraps, or goes on the next line. The widest of the others may lose their middles."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    *widths, last = (max(map(len, column)) for column in zip(*cells, strict=True))
    room = _columns() - min(last, len(cells[0][-1]) if header else _NARROWEST_COLUMN) - 2 * len(widths)
    while sum(widths) > room and max(widths) > _NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    for index, row in enumerate(cells):
        start = "".join(f"{_shortened(cell, width):{width}}  " for cell, width in zip(row, widths, strict=False))
        is_cramped = _columns() - len(start) < min(len(row[-1]), 2 * _NARROWEST_COLUMN)
        text = (
            f"{start.rstrip()}\n{_wrapped(row[-1], '    ', 4)}" if is_cramped else _wrapped(row[-1], start, len(start))
        )
        _write(text, "bold" if header and index == 0 else "")


def print_written(files: Sequence[Path]) -> None:
    if files:
        print_rows(("Wrote", str(file)) for file in files)


def print_verdict(line: str, ok: bool) -> None:
    print_line()
    print_line(line, "bold green" if ok else "bold red")


def _columns() -> int:
    return max(shutil.get_terminal_size().columns, 40)


def _shortened(text: str, width: int) -> str:
    kept = (width - 2) // 3
    return text if len(text) <= width else f"{text[:kept]}..{text[kept + 2 - width :]}"


def _wrapped(text: str, start: str = "", indent: int | None = None) -> str:
    """A word is never broken, so that paths and names can be copied."""
    hanging = " " * (len(text) - len(text.lstrip()) + 2 * text.startswith(" ") if indent is None else indent)
    lines = textwrap.wrap(
        text,
        _columns(),
        initial_indent=start,
        subsequent_indent=hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines) or start.rstrip()


def _write(text: str, style: str = "") -> None:
    """A failure ends the process at once, since Python would try to flush again."""
    colour = style.removeprefix("bold").strip() or None
    is_plain = not style or bool(os.environ.get("NO_COLOR"))
    try:
        typer.echo(text if is_plain else typer.style(text, colour, bold=True))
    except OSError as error:
        if error.errno not in BROKEN_PIPE:
            print_error(f"cannot write to standard output: {error.strerror}")
        os._exit(_READER_HAS_LEFT if error.errno in BROKEN_PIPE else COULD_NOT_WORK)


def _printable(text: str) -> str:
    """Names come from the model, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
