"""Tries a guard's model with and without its guard."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from hexglass.base.native import ask
from hexglass.model.loading import Model
from hexglass.model.random_inputs import complete_sample
from hexglass.running.cpu import CpuSession
from hexglass.running.npu import compile_for_npu
from hexglass.running.report import nodes_on
from hexglass.running.settings import session_options
from hexglass.running.tolerance import assert_close
from hexglass.sessions import OptionValue
from hexglass.tools.examining import float_guards, quantised_guards  # noqa: F401 - They register their cases.
from hexglass.tools.examining.cases import CASES
from hexglass.tools.examining.worker import TrialError, Worker

GENERATIONS = [68, 69, 73, 75, 79, 81]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """It is right, wrong, failed or crashed; or skipped, if the chip does not take the model."""
    detail: str = ""
    fired: tuple[str, ...] = ()


def known_faults() -> dict[str, list[int]]:
    """For each guard, the generations on whose simulator its model is wrong without it."""
    return {guard: _generations(chips) for guard, chips in ask("guards").items()}


def _generations(chips: str) -> list[int]:
    """Those of "v68, v81" or of "v69 to v79"."""
    named = [int(arch) for arch in re.findall(r"v(\d+)", chips)]
    return [arch for arch in GENERATIONS if named[0] <= arch <= named[-1]] if " to " in chips else named


def try_guard(worker: Worker, guard: str, options: Mapping[str, OptionValue], *, is_on: bool) -> Outcome:
    try:
        return worker.ask(partial(_outcome, guard, options, is_on), CASES[guard]().seconds)
    except TrialError as error:
        return Outcome(error.verdict, error.detail)


def _outcome(guard: str, options: Mapping[str, OptionValue], is_on: bool) -> Outcome:
    case = CASES[guard]()
    # A device runs only for its own chip.
    own = {key: value for key, value in case.options.items() if key != "soc_model" or ask("is_simulator")}
    model = Model(case.model)
    sample = complete_sample(model, case.feed)
    disabled = case.also_disabled if is_on else [guard, *case.also_disabled]
    # The checks would mend the fault that is to be shown. A node that the compiler rejects is that fault too.
    settings = {"disable_guards": disabled or None, "verify": "off", "on_compile_error": "fail"}
    chosen = {"offload_graph_io_quantization": 0, **options, **own, **settings}
    npu = compile_for_npu(model, chosen)
    if npu.report and any(node["cause"] == "precision" for node in nodes_on(npu.report, "cpu")):
        npu = compile_for_npu(model, chosen, session_options(model, cpu_fallback=False))
    assert npu.report
    if left := nodes_on(npu.report, "cpu"):
        return Outcome("skipped", f"{left[0]['op_type']} stays on the CPU: {left[0]['reason']}")
    actual = npu.run(sample)
    fired = tuple(name for partition in npu.report["partitions"] for name in partition["guards"])
    try:
        for name, expected in CpuSession(model).run(sample).items():
            assert_close(name, actual[name], expected, case.rtol, case.atol)
    except AssertionError as difference:
        return Outcome("wrong", " ".join(str(difference).split())[:300], fired)
    return Outcome("right", fired=fired)
