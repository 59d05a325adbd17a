"""Phrases that several commands use for the facts in a report."""

from collections.abc import Sequence

from hexglass.base.lists import shortened
from hexglass.model.signature import Sample, describe_tensor
from hexglass.running.report import Backend, Report, Target, nodes_on


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def describe_bytes(count: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def describe_target(target: Target) -> str:
    return f"{target['name']} (soc_model {target['soc_model']}, v{target['htp_arch']}, {target['vtcm_mb']} MiB VTCM)"


def describe_executor(backend: Backend) -> str:
    return "Qualcomm's simulator on this CPU, not a device" if backend["simulator"] else "this machine's NPU"


def describe_placement(report: Report) -> str:
    on_npu, on_cpu = len(nodes_on(report, "npu")), len(nodes_on(report, "cpu"))
    text = f"{on_npu} on the NPU in {counted(len(report['partitions']), 'partition')}, {on_cpu} on the CPU"
    if folded := len(nodes_on(report, "folded")):
        text += f", {folded} folded into constants"
    if deferred := len(nodes_on(report, "deferred")):
        text += f", {deferred} deferred until a run gives their shapes"
    return text


def describe_sample(sample: Sample) -> str:
    return (
        shortened([f"{name} {describe_tensor(array.dtype, array.shape)}" for name, array in sample.items()]) or "none"
    )


def describe_session(report: Report) -> list[tuple[str, str]]:
    """Rows for the head of a command's output."""
    return [
        ("Chip", describe_target(report["target"])),
        ("Runs on", describe_executor(report["backend"])),
        ("Nodes", describe_placement(report)),
    ]


def some_names(names: Sequence[str]) -> str:
    return shortened(list(map(repr, names)))
