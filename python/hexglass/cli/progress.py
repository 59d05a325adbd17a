"""A line on the terminal that counts the seconds of a long step.

A child process draws it, by running this file, because ONNX Runtime 1.24 holds the GIL while it creates a session.
"""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.3
_FRAME_SECONDS = 0.2
_ERASE_TO_END = "\x1b[K"


@contextmanager
def progress(label: str) -> Iterator[None]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    # The child stops when its input closes, so it cannot outlive a crash.
    with subprocess.Popen([sys.executable, "-I", "-S", __file__, label], stdin=subprocess.PIPE):
        yield


def _count_seconds(label: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    start = time.monotonic()
    wait = _QUIET_SECONDS
    while not select.select([sys.stdin], [], [], wait)[0]:
        # The cursor rests at the start of the line, so that a warning from the plugin overwrites it.
        print(f"{label}... {time.monotonic() - start:.0f} s{_ERASE_TO_END}", end="\r", file=sys.stderr, flush=True)
        wait = _FRAME_SECONDS
    print(_ERASE_TO_END, end="", file=sys.stderr, flush=True)


if __name__ == "__main__":
    _count_seconds(sys.argv[1])
