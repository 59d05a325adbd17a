"""Searches for few nodes to keep on the CPU. Every candidate is run as the user would run it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hexglass.base.progress import Step
from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.running.agreement import compare_outputs
from hexglass.running.npu import compile_for_npu
from hexglass.running.report import Report, may_use_npu, nodes_on
from hexglass.running.settings import LOG_ONLY_FATAL, session_options
from hexglass.sessions import OptionValue, option_text
from hexglass.tools.comparing.blame import Blame, harm_db, harmful, is_wrong_in_place
from hexglass.tools.comparing.measuring import Measurement, Runs, decibels
from hexglass.tools.comparing.result import Cure
from hexglass.tools.comparing.units import Unit

# What one more trip to the NPU and back is taken to cost, in nodes on the CPU.
_PARTITION_COST = 3
# A cure pared down to the very threshold fails on the next input, so shrinking stops this far above it.
_MARGIN_DB = 6.0


class _OutOfTimeError(Exception):
    pass


class CureSearch:
    """Widens a circle around the suspects until the model agrees, then gives back to the NPU what it can."""

    def __init__(
        self, model: Model, runs: Runs, options: Mapping[str, OptionValue], report: Report, step: Step
    ) -> None:
        self.best: Cure | None = None
        self.trials = 0
        self.ran_out_of_time = False
        self.obstacle: str | None = None
        """Why the last candidate that could not be run could not."""
        self._model, self._runs, self._options, self._step = model, runs, options, step
        self._names = list(dict.fromkeys(node["name"] for node in report["nodes"]))
        given = {name.strip() for name in option_text("cpu_nodes", options.get("cpu_nodes") or "").split(";")}
        self._requested = {name for name in self._names if name.strip() in given}
        self._on_npu = frozenset(node["name"] for node in nodes_on(report, "npu"))
        self._outcomes: dict[frozenset[str], bool] = {frozenset(): False, self._on_npu: False}
        self._small_partitions: list[list[str]] = []
        self._deadline = 0.0
        self._least_db = runs.min_sqnr

    def run(self, measurements: Sequence[Measurement], blame: Blame | None, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        min_sqnr = self._runs.min_sqnr
        suspects = {m.unit for m in harmful(measurements, min_sqnr)} | ({blame.measurement.unit} if blame else set())
        # These were seen to spoil the outputs even when all else is exact, so no trial is spent on them.
        spoilers = [m.unit for m in measurements if harm_db(m) < min_sqnr and is_wrong_in_place(m)]
        certain = self._movable(unit for unit in spoilers if len(unit.npu_names) == 1)
        by_harm = [name for m in sorted(measurements, key=harm_db, reverse=True) for name in m.unit.npu_names]
        try:
            circles = map(self._movable, _widening_circles(suspects, [m.unit for m in measurements]))
            moved = next(filter(self._cures, circles), self._movable(m.unit for m in measurements))
            self._shrink(moved, [name for name in by_harm if name in moved and name not in certain])
            self._absorb_small_partitions()
        except _OutOfTimeError:
            self.ran_out_of_time = True

    def _movable(self, units: Iterable[Unit]) -> frozenset[str]:
        names = {name for unit in units for name in unit.npu_names}
        if unnameable := {name for name in names if ";" in name}:
            self.obstacle = f"cpu_nodes cannot name {min(unnameable)!r}, which holds ';'; rename that node"
        return frozenset(names - unnameable)

    def _shrink(self, moved: frozenset[str], doubtful: list[str]) -> None:
        """`doubtful` begins with the least harmful. Gives them back in ever smaller groups."""
        size = len(doubtful)
        while size:
            for start in range(0, len(doubtful), size):
                if self._cures(rest := moved.difference(doubtful[start : start + size])):
                    moved = rest
            doubtful = [name for name in doubtful if name in moved]
            size = min(len(doubtful), (size + 1) // 2 if size > 1 else 0)

    def _absorb_small_partitions(self) -> None:
        if self.best and self._small_partitions:
            absorbed = [name for partition in self._small_partitions for name in partition]
            self._cures(frozenset((*self.best.cpu_nodes, *absorbed)) - self._requested)

    def _cures(self, moved: frozenset[str]) -> bool:
        if moved not in self._outcomes:
            if time.monotonic() >= self._deadline:
                raise _OutOfTimeError
            self.trials += 1
            with self._step(f"Trying cure {self.trials}, with {len(moved)} more on the CPU"):
                try:
                    self._outcomes[moved] = self._try(moved)
                except HexglassError as error:
                    self._outcomes[moved], self.obstacle = False, str(error)
        return self._outcomes[moved]

    def _try(self, moved: frozenset[str]) -> bool:
        cpu_nodes = [name for name in self._names if name in moved or name in self._requested]
        options = session_options(self._model)
        options.log_severity_level = LOG_ONLY_FATAL
        npu = compile_for_npu(self._model, {**self._options, "cpu_nodes": cpu_nodes}, options)
        if npu.report is None or not may_use_npu(npu.report):
            return False
        outputs = compare_outputs(list(map(npu.run, self._runs.samples)), self._runs.cpu, self._runs.min_sqnr)
        worst_db = min(map(decibels, outputs))
        if worst_db < self._least_db or not all(output.agrees for output in outputs):
            return False
        if self.best is None:
            self._least_db += min(_MARGIN_DB, (worst_db - self._least_db) / 2)
        partitions = [partition["nodes"] for partition in npu.report["partitions"]]
        cure = Cure(cpu_nodes, len(nodes_on(npu.report, "npu")), len(partitions), outputs)
        if self.best is None or _cost(cure) < _cost(self.best):
            self.best = cure
            but_the_largest = sorted(partitions, key=len)[:-1]
            self._small_partitions = [nodes for nodes in but_the_largest if len(nodes) < _PARTITION_COST]
        return True


def _cost(cure: Cure) -> int:
    return len(cure.cpu_nodes) + _PARTITION_COST * cure.partitions


def _widening_circles(centre: set[Unit], units: Sequence[Unit]) -> Iterator[set[Unit]]:
    """`centre`, then with all units up to 1, 2, 4, ... edges away."""
    producers = {name: unit for unit in units for name in unit.outputs}
    neighbours: dict[Unit, set[Unit]] = defaultdict(set)
    for unit in units:
        for producer in (producers[name] for name in unit.inputs if name in producers):
            neighbours[unit].add(producer)
            neighbours[producer].add(unit)
    circle, rim, radius = set(centre), centre, 0
    while rim:
        if radius.bit_count() <= 1:
            yield set(circle)
        rim = {neighbour for unit in rim for neighbour in neighbours[unit]} - circle
        circle |= rim
        radius += 1
    yield circle
