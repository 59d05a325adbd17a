"""How long work tells its caller what it is doing."""

from collections.abc import Callable
from contextlib import AbstractContextManager

Step = Callable[[str], AbstractContextManager[object]]
"""Is entered around each slow part, with its description."""
