"""Searches the choices whose best value depends on the model, one at a time."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from hexglass.base.files import scratch_folder
from hexglass.base.outputs import json_purpose
from hexglass.base.progress import Step
from hexglass.errors import HexglassError, NpuError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.running.agreement import judge_outputs
from hexglass.running.child_process import run_in_child
from hexglass.running.npu import compile_for_npu
from hexglass.running.outcome import Case, Outcome, Stage
from hexglass.running.report import ESTIMATED_CHIP, Report, Target, nodes_on
from hexglass.running.settings import LOG_ONLY_FATAL, session_options

TUNING = json_purpose("a tuning file", "hexglass-tuning")

_OWN_OPTIONS = {"tuning_path", "disable_rewrites", "htp_graph_finalization_optimization_mode", "report_path"}
_TIMED_RUNS = 20
# Times vary from run to run, and estimates do not.
_LEAST_GAIN_IN_TIME = 0.03
_MOST_LOST_DB, _AMPLE_DB = 2, 40
_LONGEST_SECONDS = 3600.0


@dataclass(frozen=True)
class Choices:
    """At their defaults, the plugin chooses."""

    optimization_mode: int | None = None
    disable_rewrites: tuple[str, ...] = ()
    heads_per_group: int = 0
    rows: int = 0


@dataclass(frozen=True)
class Candidate:
    choices: Choices
    cost: float
    """Estimated cycles, or microseconds on a device."""
    free_work: tuple[int, int]
    """What the cost leaves out: the ops that have no price, and the nodes on the CPU."""


class Tuner:
    def __init__(
        self, workload: Workload, original: Model, options: Mapping[str, str], min_sqnr: float, step: Step
    ) -> None:
        """`original` is the model before its sizes were fixed. The file is good for both."""
        if clash := _OWN_OPTIONS & options.keys():
            raise HexglassError(f"this command sets the option {min(clash)} itself")
        if workload.by_shape()[1:]:
            raise HexglassError("the samples have several shapes, and tuning is for one")
        self._case = Case(workload.model, workload.samples[0])
        self._samples, self._options, self._min_sqnr, self._step = workload.samples, options, min_sqnr, step
        with step("Compiling with the default choices"):
            self.report = self._report_of(workload.model)
            others = [] if original.proto == workload.model.proto else [self._report_of(original)]
        self._fingerprints = sorted({report["fingerprint"] for report in (self.report, *others)})
        self.is_timed = not self.report["backend"]["simulator"]
        self.measured_for: Target = self.report["target"]
        self.tried: dict[Choices, Candidate | None] = {}
        self.ran_out_of_time = self.was_interrupted = self._has_had_estimates = False
        self._inaccurate: set[Choices] = set()
        self.notes: list[str] = []

    def _report_of(self, model: Model) -> Report:
        settings = session_options(model)
        settings.log_severity_level = LOG_ONLY_FATAL
        report = compile_for_npu(model, self._options, settings).report
        if report is None or not (report["partitions"] or report["regions"]):
            raise NpuError("no node runs on the NPU, so there is nothing to tune; `hexglass explain` says why")
        return report

    def search(self, seconds: float) -> tuple[Candidate, Candidate]:
        """The default, and the cheapest candidate that is as accurate."""
        deadline = time.monotonic() + seconds
        default = self._measure(Choices(), _LONGEST_SECONDS)
        if default is None:
            raise NpuError("the model cannot be measured with the default choices; `hexglass run` says why")
        if not (self.is_timed or self._has_had_estimates):
            raise HexglassError(
                "there is nothing to tune by: this is no device, and Qualcomm's compiler for this system makes no "
                "estimate. Tune on Linux or on a device; the file is good everywhere"
            )
        try:
            self._try_changes(default, deadline)
        except KeyboardInterrupt:
            self.was_interrupted = True
        better = sorted((c for c in self.tried.values() if c and self._beats(c, default)), key=lambda c: c.cost)
        if not self.was_interrupted:
            try:
                return default, next(filter(self._is_accurate, better), default)
            except KeyboardInterrupt:
                self.was_interrupted = True
        self.notes.append("Interrupted: this is the best so far, and its accuracy was not checked.")
        return default, next((each for each in better if each.choices not in self._inaccurate), default)

    def _try_changes(self, best: Candidate, deadline: float) -> None:
        for change in self._changes():
            choices = change(best.choices)
            if choices in self.tried:
                continue
            if (left := deadline - time.monotonic()) <= 0:
                self.ran_out_of_time = True
                return
            if (candidate := self._measure(choices, left)) and self._beats(candidate, best):
                best = candidate

    def file_for(self, choices: Choices) -> bytes:
        document = {
            "format": "hexglass-tuning",
            "version": 1,
            "fingerprints": self._fingerprints,
            "soc_model": self.report["target"]["soc_model"],
            "choices": asdict(choices),
        }
        return (json.dumps(document, indent=1) + "\n").encode()

    def _changes(self) -> Iterator[Callable[[Choices], Choices]]:
        def setting(**values: int) -> Callable[[Choices], Choices]:
            return lambda choices: replace(choices, **values)  # type: ignore[arg-type]

        def without(name: str) -> Callable[[Choices], Choices]:
            return lambda choices: replace(choices, disable_rewrites=(*choices.disable_rewrites, name))

        partitions = self.report["partitions"]
        applied = dict.fromkeys(name for partition in partitions for name in partition["rewrites"])
        yield from (setting(optimization_mode=mode) for mode in (1, 0 if "higher_effort" in applied else 3))
        if {"Softmax", "MatMul"} <= {op["type"] for partition in partitions for op in partition["ops"]}:
            yield from (setting(heads_per_group=count) for count in (1, 2, 3, 4, 6))
        if "fold_rows" in applied:
            yield from (setting(rows=count) for count in (6, 8, 12, 15, 16, 30))
        # These two change no op that costs anything.
        yield from (without(name) for name in applied if name not in ("higher_effort", "half_weights"))

    def _beats(self, candidate: Candidate, other: Candidate) -> bool:
        hides_work = any(ours > theirs for ours, theirs in zip(candidate.free_work, other.free_work, strict=True))
        return not hides_work and candidate.cost < other.cost * (1 - _LEAST_GAIN_IN_TIME * self.is_timed)

    def _try(self, case: Case, choices: Choices, options: Mapping[str, str], seconds: float, stage: Stage) -> Outcome:
        """In a process of its own, since some choices take the compiler minutes."""
        with scratch_folder() as scratch:
            path = Path(scratch, "tuning.json")
            path.write_bytes(self.file_for(choices))
            runs = _TIMED_RUNS if self.is_timed else 0
            return run_in_child(case, {**options, "tuning_path": str(path)}, -math.inf, seconds, stage, timed_runs=runs)

    def _measure(self, choices: Choices, seconds: float) -> Candidate | None:
        options = dict(self._options)
        if not self.is_timed and not any(partition["estimate"] for partition in self.report["partitions"]):
            options["soc_model"] = str(ESTIMATED_CHIP)
            options.pop("htp_arch", None)
        stage = Stage.RUN if self.is_timed or self.report["regions"] else Stage.COMPILE
        with self._step(f"Trying choice {len(self.tried) + 1}"):
            outcome = self._try(self._case, choices, options, seconds, stage)
        self.tried[choices] = None
        if outcome.report and not (outcome.failure or outcome.obstacle):
            self.measured_for = outcome.report["target"]
            estimates = [part["estimate"] for part in outcome.report["partitions"] if part["estimate"]]
            self._has_had_estimates |= bool(estimates)
            cycles, unpriced = sum(e["cycles"] for e in estimates), sum(e["unpriced_ops"] for e in estimates)
            cost = outcome.run_seconds * 1e6 if self.is_timed else cycles
            self.tried[choices] = Candidate(choices, cost, (unpriced, len(nodes_on(outcome.report, "cpu"))))
        return self.tried[choices]

    def _worst_db(self, choices: Choices) -> float:
        """On the target, over all samples; minus infinity if it does not agree with the CPU."""
        cases = (Case(self._case.model, sample) for sample in self._samples)
        with self._step("Checking the accuracy"):
            outcomes = [self._try(case, choices, self._options, _LONGEST_SECONDS, Stage.RUN) for case in cases]
        if any(outcome.failure or outcome.obstacle for outcome in outcomes):
            return -math.inf
        outputs = judge_outputs(
            self._case.model, [o.actual for o in outcomes], [o.expected for o in outcomes], self._min_sqnr
        )
        if not all(output.agrees for output in outputs):
            return -math.inf
        return min((output.sqnr_db for output in outputs if output.sqnr_db is not None), default=math.inf)

    def _is_accurate(self, candidate: Candidate) -> bool:
        decibels = self._worst_db(candidate.choices)
        if decibels >= _AMPLE_DB or (decibels > -math.inf and decibels >= self._default_db - _MOST_LOST_DB):
            return True
        self._inaccurate.add(candidate.choices)
        self.notes.append(f"Left out, since it is less accurate or does not agree: {describe(candidate.choices)}.")
        return False

    @cached_property
    def _default_db(self) -> float:
        return self._worst_db(Choices())


def describe(choices: Choices) -> str:
    changed = {key: value for key, value in asdict(choices).items() if value != getattr(Choices(), key)}
    words = (f"{key}={';'.join(value) if isinstance(value, tuple) else value}" for key, value in changed.items())
    return ", ".join(words) or "the defaults"
