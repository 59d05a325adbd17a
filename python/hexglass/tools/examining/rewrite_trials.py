"""The estimate and the measured time of a model, with and without its rewrite."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.random_inputs import complete_sample
from hexglass.running.agreement import compare_outputs, default_min_sqnr
from hexglass.running.cpu import CpuSession
from hexglass.running.npu import UNCHECKED, compile_for_npu
from hexglass.running.report import ESTIMATED_CHIP, nodes_on
from hexglass.sessions import OptionValue
from hexglass.tools.examining.features import median_microseconds
from hexglass.tools.examining.rewrite_models import MODELS


@dataclass(frozen=True)
class Speed:
    verdict: str
    """As for a guard's Outcome."""
    detail: str = ""
    is_applied: bool = False
    estimated_cycles: int | None = None
    unpriced_ops: int | None = None
    microseconds: float | None = None


def measure_rewrite(name: str, options: Mapping[str, OptionValue], is_on: bool) -> Speed:
    model = Model(MODELS[name]())
    sample = complete_sample(model, {})
    switch: dict[str, OptionValue] = {
        **UNCHECKED,
        "disable_rewrites": None if is_on else name,
        "offload_graph_io_quantization": 0,
    }
    npu = compile_for_npu(model, {**options, **switch})
    assert npu.report
    if left := nodes_on(npu.report, "cpu"):
        return Speed("skipped", f"{left[0]['op_type']} stays on the CPU: {left[0]['reason']}")
    output, *_ = compare_outputs([npu.run(sample)], [CpuSession(model).run(sample)], default_min_sqnr(model))
    # The simulator's time says nothing about a device.
    microseconds = None if npu.report["backend"]["simulator"] else median_microseconds(npu.session, sample)
    [partition] = npu.report["partitions"]
    estimate = partition["estimate"]
    # A device need not compile for another chip.
    with suppress(HexglassError):
        other = {**switch, "backend_path": options.get("backend_path"), "soc_model": ESTIMATED_CHIP}
        if not estimate and (report := compile_for_npu(model, other).report):
            estimate = report["partitions"][0]["estimate"]
    return Speed(
        "wrong" if output.fault else "right",
        output.fault or "",
        name in partition["rewrites"],
        estimate["cycles"] if estimate else None,
        estimate["unpriced_ops"] if estimate else None,
        microseconds,
    )
