"""The whole reduction: find the failure, then the fewest nodes, then the smallest shapes, within a budget."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from hexglass.base.progress import Step
from hexglass.errors import HexglassError
from hexglass.model.loading import Model, all_graphs
from hexglass.model.values import value_info
from hexglass.model.workload import Workload
from hexglass.running.child_process import run_in_child
from hexglass.running.outcome import Case, Failure, Kind, Outcome, Stage, uncompiled_nodes
from hexglass.running.preoptimised import preoptimised
from hexglass.tools.reducing.cutting import Cutter
from hexglass.tools.reducing.fewest import earliest_stretch, without_bystanders
from hexglass.tools.reducing.smallest import shrink_shapes


@dataclass(frozen=True)
class Settings:
    options: Mapping[str, str]
    min_sqnr: float
    trial_seconds: float
    budget_seconds: float


@dataclass(frozen=True)
class Finding:
    case: Case
    options: Mapping[str, str]
    outcome: Outcome
    failure: Failure


@dataclass(frozen=True)
class Reduction:
    original: Finding
    best: Finding
    trials: int
    seconds: float
    shortfall: str | None
    """Why `best` may not be the smallest."""


class _ShortfallError(Exception):
    """The search cannot go on. What it has found stands."""


@contextmanager
def reduced(workload: Workload, settings: Settings, step: Step) -> Iterator[Reduction | None]:
    """None if no sample fails. The reduced model's weights last as long as the `with` block."""
    with step("Trying the whole model"):
        original = _first_failure(workload, settings)
    if original is None:
        yield None
        return
    with preoptimised(original.case.model) as model:
        yield _Search(original, settings).run(Case(model, original.case.sample), step)


def _first_failure(workload: Workload, settings: Settings) -> Finding | None:
    # A fallback to the CPU would hide a compile failure.
    strict = {"on_compile_error": "fail", **settings.options}
    for case in (Case(group.model, sample) for group in workload.by_shape() for sample in group.samples):
        outcome = run_in_child(case, strict, settings.min_sqnr, settings.trial_seconds)
        if outcome.obstacle:
            raise HexglassError(outcome.obstacle)
        if outcome.failure:
            options = strict if outcome.failure.stage is Stage.COMPILE else settings.options
            return Finding(case, options, outcome, outcome.failure)
    return None


class _Search:
    def __init__(self, original: Finding, settings: Settings) -> None:
        self._original = self._best = original
        self._settings = settings
        self._trials = 0
        self._start = time.monotonic()

    def run(self, whole: Case, step: Step) -> Reduction:
        shortfall = None
        try:
            with step("Looking for the fewest nodes"):
                self._cut_nodes(Cutter(whole))
            with step("Looking for the smallest shapes"):
                self._shrink_shapes()
        except _ShortfallError as error:
            shortfall = str(error)
        except KeyboardInterrupt:
            shortfall = "the search was interrupted"
        return Reduction(self._original, self._best, self._trials, time.monotonic() - self._start, shortfall)

    def _cut_nodes(self, cutter: Cutter) -> None:
        original = self._original
        spoiled = {output.name: original.outcome.expected[output.name] for output in original.failure.wrong}
        kept: list[int] = []

        def explains_outputs(found: Finding) -> bool:
            # A cut also lays bare values that are wrong and harmless, such as a clamped attention mask.
            return cutter.spoils(found.outcome.actual, spoiled, self._settings.min_sqnr)

        @cache
        def piece_fails(*nodes: int) -> bool:
            nonlocal kept
            self._seconds_left()
            piece = cutter.cut(list(nodes))
            if piece is None or not self._adopt(piece, explains_outputs):
                return False
            kept = list(nodes)
            return True

        def group_fails(nodes: list[int]) -> bool:
            return piece_fails(*cutter.with_quantisation(nodes))

        main = cutter.main_nodes()
        blamed = {node["name"] for node in uncompiled_nodes(original.outcome.report)}
        if not any(group_fails([index]) for index in main if cutter.nodes[index].name in blamed):
            without_bystanders(earliest_stretch(main, group_fails), group_fails)
        if not (kept or group_fails(main)):
            raise _ShortfallError("the failure went away when the model was optimised and rebuilt for cutting")
        if not spoiled:
            without_bystanders(kept, lambda nodes: piece_fails(*nodes))

    def _shrink_shapes(self) -> None:
        before = self._best.failure

        def still_fails(case: Case) -> bool:
            return self._adopt(case, lambda found: found.failure.is_as_wrong_as(before))

        shrink_shapes(self._best.case, still_fails, values_matter=before.stage is Stage.RUN)
        still_fails(_with_output_shapes(self._best))

    def _adopt(self, case: Case, has_same_cause: Callable[[Finding], bool]) -> bool:
        """Tries `case`, which becomes the best if it fails in the same way. `has_same_cause` judges wrong results."""
        wanted, settings = self._original.failure, self._settings
        seconds = self._seconds_left()
        # Only the whole time limit shows a hang.
        seconds = settings.trial_seconds if wanted.kind is Kind.HANG else min(seconds, settings.trial_seconds)
        options = _options_for(case.model, self._original.options)
        outcome = run_in_child(case, options, settings.min_sqnr, seconds, wanted.stage)
        self._trials += 1
        if not (outcome.failure and outcome.failure.repeats(wanted)):
            return False
        found = Finding(case, options, outcome, outcome.failure)
        if wanted.kind is Kind.WRONG_RESULT and not has_same_cause(found):
            return False
        self._best = found
        return True

    def _seconds_left(self) -> float:
        left = self._start + self._settings.budget_seconds - time.monotonic()
        if left <= 0:
            raise _ShortfallError(f"the budget of {self._settings.budget_seconds:g} s ran out")
        return left


def _options_for(model: Model, options: Mapping[str, str]) -> dict[str, str]:
    """cpu_nodes must not name a node that was cut away."""
    present = {node.name.strip() for graph in all_graphs(model.proto.graph) for node in graph.node}
    remaining = ";".join(name for name in options.get("cpu_nodes", "").split(";") if name.strip() in present)
    others = {key: value for key, value in options.items() if key != "cpu_nodes"}
    return {**others, "cpu_nodes": remaining} if remaining else others


def _with_output_shapes(found: Finding) -> Case:
    proto = copy.deepcopy(found.case.model.proto)
    for output in proto.graph.output:
        output.CopyFrom(value_info(output.name, found.outcome.expected[output.name]))
    return Case(Model(proto, found.case.model.folder), found.case.sample)
