"""Runs all the trials."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar

from hexglass.running.report import Report
from hexglass.sessions import OptionValue
from hexglass.tools.examining.cases import CASES
from hexglass.tools.examining.features import FEATURES, Feature
from hexglass.tools.examining.guard_trials import known_faults, try_guard
from hexglass.tools.examining.rewrite_models import MODELS
from hexglass.tools.examining.rewrite_trials import Speed, measure_rewrite
from hexglass.tools.examining.worker import TrialError, Worker

Stage = Callable[[str], AbstractContextManager[Callable[[float], None]]]
Item = TypeVar("Item")
FAULTS = ("wrong", "failed", "crashed")
_SECONDS = 120


@dataclass(frozen=True)
class Examination:
    guards: list[dict[str, Any]]
    features: list[dict[str, Any]]
    rewrites: list[dict[str, Any]]

    def faults(self) -> list[str]:
        """What is wrong with default options."""
        trials = [(f"guard {each['id']}", each["with"]) for each in self.guards]
        trials += [(each["name"].lower(), each) for each in self.features]
        trials += [(f"rewrite {each['name']}", each["with"]) for each in self.rewrites]
        return [f"{name}: {each['verdict']}, {each['detail']}" for name, each in trials if each["verdict"] in FAULTS]


def examine(report: Report, options: Mapping[str, OptionValue], stage: Stage) -> Examination:
    """`report` is that of any session with these options."""

    def shown(label: str, items: Sequence[Item]) -> Iterator[Item]:
        with stage(label) as advance:
            for item in items:
                yield item
                advance(1 / len(items))

    faults, arch, is_simulated = known_faults(), report["target"]["htp_arch"], report["backend"]["simulator"]
    with Worker() as worker:
        features = [_try_feature(worker, each, report, options) for each in shown("Features", FEATURES)]
        rewrites = [
            {"name": name, "with": _speed(worker, name, options, True), "without": _speed(worker, name, options, False)}
            for name in shown("Rewrites", list(MODELS))
        ]
        guarded = [try_guard(worker, guard, options, is_on=True) for guard in shown("With guards", list(faults))]
        # Last, since a fault may leave the NPU in a bad state.
        bare = [try_guard(worker, guard, options, is_on=False) for guard in shown("Without guards", list(faults))]
    guards = [
        {
            "id": guard,
            "wrong_on_simulator": arch in chips or (is_simulated and "soc_model" in CASES[guard]().options),
            "with": asdict(first),
            "without": asdict(second),
        }
        for (guard, chips), first, second in zip(faults.items(), guarded, bare, strict=True)
    ]
    return Examination(guards, features, rewrites)


def _try_feature(
    worker: Worker, feature: Feature, report: Report, options: Mapping[str, OptionValue]
) -> dict[str, Any]:
    if feature.needs_device and report["backend"]["simulator"]:
        verdict, detail = "skipped", "it needs a device"
    elif feature.needs_floats and not report["target"]["has_floats"]:
        verdict, detail = "skipped", "the chip has no floats"
    else:
        try:
            verdict, detail = "right", worker.ask(partial(feature.trial, options), _SECONDS)
        except TrialError as error:
            verdict, detail = error.verdict, error.detail
    return {"name": feature.name, "verdict": verdict, "detail": detail}


def _speed(worker: Worker, name: str, options: Mapping[str, OptionValue], is_on: bool) -> dict[str, Any]:
    try:
        return asdict(worker.ask(partial(measure_rewrite, name, options, is_on), _SECONDS))
    except TrialError as error:
        return asdict(Speed(error.verdict, error.detail))
