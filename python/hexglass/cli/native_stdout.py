"""Takes hold of what native code writes to standard output."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from hexglass.base.system import flush_native_streams

_STDOUT = 1
# Qualcomm's library prints this when it is loaded, past its log callback.
_BACKEND_BANNER = b"# LIBNATIVE"


@contextmanager
def native_stdout_to(destination: TextIO) -> Iterator[None]:
    """Collects standard output for the duration, then passes it on to `destination` without the backend's banner."""
    _flush()
    with tempfile.TemporaryFile() as collected:
        original = os.dup(_STDOUT)
        os.dup2(collected.fileno(), _STDOUT)
        try:
            yield
        finally:
            _flush()
            os.dup2(original, _STDOUT)
            os.close(original)
            collected.seek(0)
            destination.buffer.writelines(line for line in collected if not line.lstrip().startswith(_BACKEND_BANNER))
            destination.flush()


def _flush() -> None:
    sys.stdout.flush()
    flush_native_streams()
