"""Checks a model and finds its cures before it is precompiled, since afterwards there is no CPU to do so."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hexglass.base.progress import Step
from hexglass.errors import HexglassError, NpuError
from hexglass.model.workload import Workload, prepare_workload
from hexglass.running.cpu import CpuSession
from hexglass.running.default_session import settled_quietly
from hexglass.running.wording import counted
from hexglass.sessions import Repair

_CHIP_OPTIONS = ("soc_model", "htp_arch", "vtcm_mb")
_EXPORT_OPTIONS = ("enable_htp_prepare_only", "htp_num_cores", "enable_htp_prepare_and_load")


@dataclass(frozen=True)
class Checked:
    options: dict[str, str]
    """With the cures among them."""
    summary: str
    random_inputs: bool = False
    repairs: list[Repair] = field(default_factory=list)


def check_before_writing(workload: Workload, options: Mapping[str, str], step: Step) -> Checked:
    """Raises an NpuError if the model is wrong on the NPU and has no cure."""
    cured = dict(options)
    if options.get("verify", "").strip().lower() == "off":
        return Checked(cured, "not checked, and not watched: verify is off")
    is_random = not workload.samples
    try:
        workload = _with_random_sample(workload) if is_random else workload
    except HexglassError as error:
        return Checked(cured, f"not checked, for want of --inputs: {error}")
    repairs = []
    for chip in _chips(options):
        kept = {key: value for key, value in cured.items() if key not in _EXPORT_OPTIONS}
        # A precompiled model leaves nodes without fixed shapes to the CPU.
        found = settled_quietly(workload, {**kept, **chip, "max_shapes": 0}, step)
        if found.rescues:
            hint = "These were random inputs; give real ones with --inputs" if is_random else "Nothing was written"
            told = [repair["message"] for repair in found.repairs] or [f"{' and '.join(found.rescues)}."]
            raise NpuError(f"the NPU cannot give the right answer: {' '.join(told)} {hint}.")
        for repair in found.repairs:
            _add_cure(cured, repair)
        repairs += found.repairs
    checked = "only seeded random inputs, which miss most overflows; give real ones with --inputs"
    return Checked(cured, checked if is_random else counted(len(workload.samples), "sample"), is_random, repairs)


def _with_random_sample(workload: Workload) -> Workload:
    samples = prepare_workload(workload.model, {}).samples
    results = CpuSession(workload.model).run(samples[0]).values()
    if any(isinstance(y, np.ndarray) and y.dtype.kind == "f" and np.isnan(y).any() for y in results):
        raise HexglassError("random ones give NaN on the CPU too")
    return replace(workload, samples=samples)


def _chips(options: Mapping[str, str]) -> list[dict[str, str]]:
    lists = {key: options[key].split(",") for key in _CHIP_OPTIONS if key in options}
    count = max(map(len, lists.values()), default=1)
    return [{key: items[index % len(items)] for key, items in lists.items()} for index in range(count)]


def _add_cure(options: dict[str, str], repair: Repair) -> None:
    for key, names in (("cpu_nodes", repair["cpu_nodes"]), ("disable_rewrites", repair["disable_rewrites"])):
        if unnameable := [name for name in names if ";" in name]:
            raise HexglassError(f"the cure needs {unnameable[0]!r} on the CPU, and cpu_nodes cannot name it; rename it")
        if names:
            options[key] = ";".join(filter(None, [options.get(key), *names]))
    if repair["headroom_bits"]:
        options["headroom_bits"] = str(min(int(options.get("headroom_bits", 0)) + repair["headroom_bits"], 14))
