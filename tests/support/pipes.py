"""A named pipe with a reader."""

import os
import threading
from concurrent.futures import Future
from pathlib import Path


def read_pipe(name):
    """Makes the pipe, and gives the future of what its first writer sends. One that nobody opens holds up nothing."""
    os.mkfifo(name)
    content = Future()
    threading.Thread(target=lambda: content.set_result(Path(name).read_bytes()), daemon=True).start()
    return content
