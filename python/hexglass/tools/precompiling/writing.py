"""Writes a precompiled model and its binary."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hexglass.base.files import move_into_place, scratch_beside
from hexglass.base.progress import Step
from hexglass.errors import NpuError
from hexglass.model.loading import Model
from hexglass.model.workload import Workload
from hexglass.running.npu import compile_for_npu
from hexglass.running.report import Report, nodes_on
from hexglass.running.settings import session_options
from hexglass.sessions import OptionValue
from hexglass.tools.precompiling.checking import Checked, check_before_writing
from hexglass.tools.precompiling.destination import binary_beside, check_destination
from hexglass.tools.precompiling.shape_sets import Member, members_of, switches_of, write_shape_set


@dataclass(frozen=True)
class Part:
    """What was compiled for one set of shapes."""

    checked: Checked
    report: Report
    member: Member | None = None


@dataclass(frozen=True)
class Precompiled:
    parts: list[Part]
    files: dict[Path, int]
    """With their sizes. The model comes last."""


def precompile(workload: Workload, output: Path, options: Mapping[str, str], step: Step, *, embed: bool) -> Precompiled:
    """Call `check_destination` first. Files that are there already are replaced only once all is written."""
    with scratch_beside(output) as scratch:
        # ONNX Runtime takes a name without an extension for a folder.
        staged = Path(scratch, f"{output.stem}.onnx")
        if members := members_of(workload):
            parts = _write_members(workload.model, members, staged, options, step, embed=embed)
        else:
            checked = check_before_writing(workload, options, step)
            with step("Compiling for the NPU"):
                parts = [Part(checked, _export(workload.model, staged, checked.options, embed=embed))]
        files = [*sorted(set(Path(scratch).iterdir()) - {staged}), staged]
        sizes = {output if file == staged else output.with_name(file.name): file.stat().st_size for file in files}
        check_destination(output, workload.model.files, embed=embed)
        for file, destination in zip(files, sizes, strict=True):
            move_into_place(file, destination)
        return Precompiled(parts, sizes)


def _write_members(
    model: Model, members: list[Member], staged: Path, options: Mapping[str, str], step: Step, *, embed: bool
) -> list[Part]:
    parts, written = [], []
    with tempfile.TemporaryDirectory(dir=staged.parent) as folder:
        for number, member in enumerate(members, start=1):
            checked = check_before_writing(member.workload, options, step)
            path = Path(folder, f"shape{number}.onnx")
            with step(f"Compiling shape {number} of {len(members)} for the NPU"):
                parts.append(Part(checked, _export(member.workload.model, path, checked.options, embed=True), member))
            written.append((member, path))
        write_shape_set(model, written, staged, binary_beside(staged), embed=embed)
    return parts


def _export(model: Model, path: Path, options: Mapping[str, OptionValue], *, embed: bool) -> Report:
    settings = session_options(model)
    entries = {"ep.context_enable": "1", "ep.context_file_path": str(path), "ep.context_embed_mode": f"{embed:d}"}
    for key, value in entries.items():
        settings.add_session_config_entry(key, value)
    report = compile_for_npu(model, {"enable_htp_prepare_only": True, **options}, settings).report
    if report is None or not report["partitions"]:
        refused = nodes_on(report, "cpu") if report else []
        reason = "".join(f": {node['name']!r}: {node['reason']}. {node['remedy']}" for node in refused[:1])
        if switches := switches_of(model):
            reason = f": the input {min(switches)!r} chooses a branch. Give --inputs for each that is to be served."
        raise NpuError(f"no node runs on the NPU, so there is nothing to precompile{reason}".strip())
    return report
