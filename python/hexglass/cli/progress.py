"""A line on the terminal that counts the seconds of a long step.

A child process draws it, by running this file, because ONNX Runtime 1.24 holds the GIL while it creates a session.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.3
_FRAME_SECONDS = 0.2


@contextmanager
def progress(label: str) -> Iterator[None]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    # The child stops when its input closes, so it cannot outlive a crash.
    with subprocess.Popen([sys.executable, "-I", "-S", __file__, label], stdin=subprocess.PIPE):
        yield


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """For a step that can tell what share of it has been done. Until it does, the bar only pulses."""
    # The child that runs this file has no packages.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = label, BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda share: bar.update(task, total=1, advance=share)


def _count_seconds(label: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start = time.monotonic()
    reader = threading.Thread(target=sys.stdin.read)
    reader.start()
    reader.join(_QUIET_SECONDS)
    line = ""
    while reader.is_alive():
        line = f"{label}... {time.monotonic() - start:.0f} s"
        # The cursor rests at the start of the line, so that a warning from the plugin overwrites it.
        print(line, end="\r", file=sys.stderr, flush=True)
        reader.join(_FRAME_SECONDS)
    print(" " * len(line), end="\r" if line else "", file=sys.stderr, flush=True)


if __name__ == "__main__":
    _count_seconds(sys.argv[1])
