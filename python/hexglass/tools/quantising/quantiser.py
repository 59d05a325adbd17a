"""The steps from a float model to a quantised one, and what came of them."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from hexglass.base.files import scratch_folder
from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.report import Report
from hexglass.sessions import OptionValue
from hexglass.tools.quantising.editing import GraphIndex
from hexglass.tools.quantising.judged import Accuracy, judged_values
from hexglass.tools.quantising.placing import calibrated_ranges
from hexglass.tools.quantising.preparing import prepared
from hexglass.tools.quantising.proof import Chip, Cost
from hexglass.tools.quantising.samples import padded_twins, runnable, split_samples
from hexglass.tools.quantising.search import Advance, Search, Trial
from hexglass.tools.quantising.sites import Precision, Site, Sites

Stage = Callable[[str], AbstractContextManager[Advance]]
"""Shows a step, which tells what share of it has been done."""

# Other samples, and the NPU's own rounding, give a little less than those that the search stops on.
_MARGIN_DB = 1.5
# The simulator takes seconds for each.
_SAMPLES_ON_NPU = 2


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: str
    bits: int
    alone_db: float | None
    """The worst output's SQNR if only this were rounded; None if there was no need to measure that."""


@dataclass(frozen=True)
class Outcome:
    model: Model
    goal_db: float
    calibration_samples: int
    unseen_samples: int
    on_cpu: list[Accuracy]
    on_npu: list[Accuracy]
    """Empty after an interrupt. The report then tells only of the chip."""
    tensors: list[Tensor]
    report: Report
    cost: Cost | None
    float_cost: Cost | None
    trials: int
    ran_out_of_time: bool

    @property
    def was_interrupted(self) -> bool:
        return not self.on_npu

    @property
    def worst(self) -> tuple[str, Accuracy]:
        """Where it was measured, and what."""
        sides = [("CPU", each) for each in self.on_cpu] + [("NPU", each) for each in self.on_npu]
        return min(sides, key=lambda side: side[1].sqnr_db)

    @property
    def reaches_goal(self) -> bool:
        return self.worst[1].sqnr_db >= self.goal_db and not self.was_interrupted

    @property
    def are_floats_faster(self) -> bool:
        has_floats = self.report["target"]["has_floats"]
        return bool(has_floats and self.cost and self.float_cost and self.float_cost.cycles < self.cost.cycles)


@contextmanager
def quantise(
    model: Model,
    samples: Sequence[Sample],
    options: Mapping[str, OptionValue],
    goal_db: float,
    seconds: float,
    stage: Stage,
) -> Iterator[Outcome]:
    """The result's weights lie in a temporary folder."""
    deadline = time.monotonic() + seconds
    seen, unseen = split_samples(samples)
    chip, calibrating = Chip(options), seen + runnable(model, padded_twins(seen))
    with scratch_folder() as scratch, prepared(model, calibrating) as ready:
        with stage("Calibrating"):
            index, ranges = GraphIndex(ready), calibrated_ranges(ready, calibrating)
            judged, left_out = judged_values(index, ranges)
            sites = Sites(index, left_out)
            if not (judged and sites.all):
                raise HexglassError(
                    "no output of the model comes of float32 arithmetic, so there is nothing to quantise"
                )
            search = Search(sites, ranges, judged, (seen, unseen), Path(scratch), deadline)
        costs: tuple[Cost | None, Cost | None]
        try:
            trial, on_npu = _proved_trial(search, chip, goal_db, stage)
            with stage("Compiling"):
                report = chip.placement(trial.model, unseen[0]) or chip.report
                costs = chip.cost(trial.model, unseen[0]), chip.cost(model, unseen[0])
        except KeyboardInterrupt:
            if not search.trials:
                raise
            trial = max(search.trials, key=lambda each: min(each.sqnr_db, goal_db + _MARGIN_DB))
            on_npu, report, costs = [], chip.report, (None, None)
        tensors = [
            Tensor(site.name, site.kind, int(bits), _alone_db(search, site, bits))
            for site, bits in trial.choice.items()
        ]
        counts = len(seen), len(unseen)
        yield Outcome(
            trial.model,
            goal_db,
            *counts,
            trial.outputs,
            on_npu,
            tensors,
            report,
            *costs,
            len(search.trials),
            not search.has_time,
        )


def _alone_db(search: Search, site: Site, precision: Precision) -> float | None:
    if not search.harms:
        return None
    noise = float(search.harm(site, precision).max())
    return -10 * math.log10(noise) if noise > 0 else math.inf


def _proved_trial(search: Search, chip: Chip, goal_db: float, stage: Stage) -> tuple[Trial, list[Accuracy]]:
    """Where the NPU falls short of the CPU, the CPU is asked for that much more."""
    wanted_db = goal_db + _MARGIN_DB
    proved: list[tuple[Trial, list[Accuracy]]] = []
    while True:
        trial = _cheapest_trial(search, chip, wanted_db, stage)
        if any(trial is earlier for earlier, _ in proved):
            break
        with stage("Running on the NPU"):
            unseen, expected = search.unseen[:_SAMPLES_ON_NPU], search.expected[:_SAMPLES_ON_NPU]
            proved.append((trial, on_npu := chip.accuracies(trial.model, search.judged, unseen, expected)))
        shortfall = goal_db - min(output.sqnr_db for output in on_npu)
        if shortfall <= 0 or trial.sqnr_db < wanted_db or not search.has_time:
            break
        wanted_db = trial.sqnr_db + min(shortfall + _MARGIN_DB, 10)
    return max(proved, key=lambda pair: min(output.sqnr_db for output in (*pair[0].outputs, *pair[1])))


def _cheapest_trial(search: Search, chip: Chip, goal_db: float, stage: Stage) -> Trial:
    with stage("Trying 8 bits"):
        first = search.attempt(search.fastest())
    if first.sqnr_db >= goal_db:
        return first
    with stage("Measuring each tensor's harm") as advance:
        search.measure(Precision.EIGHT, advance)
    with stage("Raising tensors to 16 bits") as advance:
        trials = [search.raised(search.fastest(), goal_db, Precision.SIXTEEN)]
        advance(0.5)
        if search.has_time:
            trials.append(search.raised(search.all_wide(), goal_db, Precision.SIXTEEN))
    best = max(trials, key=lambda trial: trial.sqnr_db)
    if best.sqnr_db < goal_db and search.has_time:
        # Without floats this only names the culprits, which their harm in 8 bits may not show.
        with stage("Measuring the harm in 16 bits") as advance:
            search.measure(Precision.SIXTEEN, advance)
        if chip.target["has_floats"]:
            with stage("Raising tensors to floats"):
                trials.append(search.raised(best.choice, goal_db, Precision.FLOAT))
    passing = [trial for trial in trials if trial.sqnr_db >= goal_db]
    if len(passing) < 2 or passing[0] is passing[1]:
        return passing[0] if passing else max(search.trials, key=lambda trial: trial.sqnr_db)
    with stage("Comparing their speed"):
        costs = [chip.cost(trial.model, search.unseen[0]) for trial in passing]
    return min(zip(passing, costs, strict=True), key=lambda pair: pair[1].cycles if pair[1] else math.inf)[0]
