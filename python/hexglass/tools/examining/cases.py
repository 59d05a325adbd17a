"""One small model for each guard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

CASES: dict[str, Callable[[], "Case"]] = {}


@dataclass
class Case:
    model: onnx.ModelProto
    feed: Mapping[str, Any] = field(default_factory=dict)
    atol: float = 0.005
    rtol: float = 0.01
    options: dict[str, str | int] = field(default_factory=dict)
    also_disabled: list[str] = field(default_factory=list)
    """Guards that hide this one's fault, but are not applied everywhere."""
    seconds: float = 120
    """How long to wait, since some faults make the compiler or the simulator spin."""


def case(make: Callable[[], Case]) -> Callable[[], Case]:
    """Registers the model of the guard that the function is named after."""
    CASES[make.__name__] = make
    return make
