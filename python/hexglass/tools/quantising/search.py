"""From the fastest form, raises the sites that do most harm until the outputs reach the goal."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.cpu import CpuSession
from hexglass.tools.quantising.harm import Harms, Probe, measure_harms
from hexglass.tools.quantising.judged import Accuracy, Judge, Judged, Ranges, accuracies
from hexglass.tools.quantising.placing import quantised
from hexglass.tools.quantising.sites import Choice, Precision, Site, Sites, elements_of

Advance = Callable[[float], None]
_PROBED_SAMPLES = 2
# Eight more bits, of which one goes to the wider range.
_NOISE_AT_16_BITS = 128.0**-2


@dataclass(frozen=True)
class Trial:
    choice: Choice
    model: Model
    outputs: list[Accuracy]
    """On the CPU, for the samples that calibration has not seen."""

    @property
    def sqnr_db(self) -> float:
        return min(output.sqnr_db for output in self.outputs)


class Search:
    def __init__(
        self,
        sites: Sites,
        ranges: Ranges,
        judged: Sequence[Judged],
        samples: tuple[list[Sample], list[Sample]],
        folder: Path,
        deadline: float,
    ) -> None:
        self.sites, self.judged, self._ranges, self._folder, self._deadline = sites, judged, ranges, folder, deadline
        self._seen, self.unseen = samples
        self.expected = self._results(sites.index.model)
        self.harms: dict[Precision, Harms] = {}
        self.trials: list[Trial] = []
        self._numbers = itertools.count()

    @property
    def has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def fastest(self) -> Choice:
        return {site: site.least for site in self.sites.all}

    def all_wide(self) -> Choice:
        """With no conversions between activations, which can be faster than fewer bits."""
        is_narrow = {"activation": False, "constant": False, "operand": True, "weights": True}
        return {site: site.least if is_narrow[site.kind] else Precision.SIXTEEN for site in self.sites.all}

    def attempt(self, choice: Choice) -> Trial:
        trial = next((trial for trial in self.trials if trial.choice == choice), None)
        if trial is None:
            model = quantised(self.sites, self._ranges, choice, self._folder / str(next(self._numbers)))
            self.trials.append(trial := Trial(choice, model, accuracies(self._results(model), self.expected)))
        return trial

    def measure(self, precision: Precision, advance: Advance) -> None:
        if precision in self.harms:
            return
        # The 16-bit harm that matters is mostly that of clipping, which the calibration's own samples do not have.
        samples = (self._seen if precision == Precision.EIGHT else self.unseen)[:_PROBED_SAMPLES]
        probe = Probe(self.sites, self._ranges, self.judged, precision)
        seconds = (self._deadline - time.monotonic()) / 3
        self.harms[precision] = measure_harms(probe, self.sites.all, samples, seconds, advance)

    def harm(self, site: Site, precision: Precision) -> np.typing.NDArray[np.float64]:
        if precision in self.harms:
            return self.harms[precision][site]
        return self.harms[Precision.EIGHT][site] * (_NOISE_AT_16_BITS if precision == Precision.SIXTEEN else 0)

    def raised(self, start: Choice, goal_db: float, highest: Precision) -> Trial:
        """The first trial that reaches the goal, or the last that there was time or reason for."""
        allowed, choice = 10 ** (-goal_db / 10), dict(start)
        while True:
            predicted = self._raise_until(choice, allowed, highest)
            trial = self.attempt(dict(choice))
            if trial.sqnr_db >= goal_db or min(choice.values()) >= highest or not self.has_time:
                return trial
            # The prediction has missed by this much, and it takes a little more to be sure of a step forward.
            allowed = min(allowed, predicted) * 10 ** (max(trial.sqnr_db - goal_db - 1, -12) / 10) if predicted else -1

    def _raise_until(self, choice: Choice, allowed: float, highest: Precision) -> float:
        """Changes `choice`, and gives the noise that it should leave in the worst output."""
        higher = {Precision.EIGHT: Precision.SIXTEEN, Precision.SIXTEEN: Precision.FLOAT}
        costs = {site: self._cost(site) for site in choice}
        noise = np.sum([self.harm(site, precision) for site, precision in choice.items()], axis=0)
        while noise.max() > allowed and (open_sites := [site for site in choice if choice[site] < highest]):
            worst = int(noise.argmax())
            gains = {site: self.harm(site, choice[site]) - self.harm(site, higher[choice[site]]) for site in open_sites}
            site = max(open_sites, key=lambda each: gains[each][worst] / costs[each])
            noise, choice[site] = noise - gains[site], higher[choice[site]]
        return max(float(noise.max()), 0)

    def _cost(self, site: Site) -> float:
        """Roughly what more bits cost. A constant makes its readers compute in them too."""
        index = self.sites.index
        results = (self.sites.of_value.get(node.output[0], site) for node in site.nodes)
        elements = max(elements_of(index, each) for each in (results if site.name in index.constants else [site]))
        # Products of two 16-bit tensors are the slowest of all.
        return float(np.sqrt(elements + 1024)) * (8 if site.kind in ("operand", "weights") else 1)

    def _results(self, model: Model) -> list[Sample]:
        judge = Judge(self.judged, model)
        session = CpuSession(judge.model)
        return [judge.pick(session.run(sample)) for sample in self.unseen]
