"""Picks the first node that matters, from the measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hexglass.running.agreement import Comparison
from hexglass.tools.comparing.faults import SOUND_SQNR, Fault
from hexglass.tools.comparing.measuring import Measurement, decibels
from hexglass.tools.comparing.result import Kind

# A fault that alone leaves the outputs this far above the threshold uses a tenth of the error that is allowed.
NEGLIGIBLE_DB = 20.0


@dataclass(frozen=True)
class Blame:
    measurement: Measurement
    fault: Fault


def harm_db(measurement: Measurement) -> float:
    return math.inf if measurement.harm_db is None else measurement.harm_db


def harmful(measurements: Sequence[Measurement], min_sqnr: float) -> list[Measurement]:
    return [measurement for measurement in measurements if harm_db(measurement) < min_sqnr + NEGLIGIBLE_DB]


def is_wrong_in_place(measurement: Measurement) -> bool:
    """A fault that shows only when the unit is cut out comes from the edge of the cut."""
    return measurement.accumulated is not None and decibels(measurement.accumulated) < SOUND_SQNR


def find_blame(measurements: Sequence[Measurement], outputs: Sequence[Comparison], min_sqnr: float) -> Blame | None:
    """For `outputs` that disagree. None if they agree once their values are tapped."""
    faulty = [Blame(m, m.fault) for m in harmful(measurements, min_sqnr) if m.fault and is_wrong_in_place(m)]
    for blame in faulty:
        if harm_db(blame.measurement) < min_sqnr:
            return blame
    # None is enough alone. At worst their errors add up in step.
    if sum(10 ** ((min_sqnr - harm_db(blame.measurement)) / 20) for blame in faulty) > 1:
        return faulty[0]
    return _drift(measurements, outputs)


def _drift(measurements: Sequence[Measurement], outputs: Sequence[Comparison]) -> Blame | None:
    """Walks back from the wrong outputs, through wrong values only, so damage that heals on its way is passed over."""
    wanted = {output.name for output in outputs if not output.agrees}
    first = None
    for measurement in reversed(measurements):
        is_wrong = measurement.accumulated is not None and not measurement.accumulated.agrees
        if is_wrong and not wanted.isdisjoint(measurement.unit.outputs):
            first = measurement
            wanted.update(measurement.unit.inputs)
    if first is None:
        return None
    evidence = "no node's own fault explains the result; small errors add up, and the values first disagree here"
    return Blame(first, Fault(Kind.DRIFT, evidence))
