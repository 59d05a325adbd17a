"""Writes a precompiled model and its binary."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hexglass.base.files import move_into_place, scratch_beside
from hexglass.errors import NpuError
from hexglass.model.loading import Model
from hexglass.running.npu import compile_for_npu
from hexglass.running.report import Report, nodes_on
from hexglass.running.settings import session_options
from hexglass.sessions import OptionValue
from hexglass.tools.precompiling.destination import check_destination


@dataclass(frozen=True)
class Precompiled:
    report: Report
    files: dict[Path, int]
    """With their sizes. The model comes last."""


def precompile(model: Model, output: Path, options: Mapping[str, OptionValue], *, embed: bool) -> Precompiled:
    """Call `check_destination` first. Files that are there already are replaced only once all is written."""
    with scratch_beside(output) as scratch:
        # ONNX Runtime takes a name without an extension for a folder.
        staged = Path(scratch, f"{output.stem}.onnx")
        settings = session_options(model)
        entries = {"ep.context_enable": "1", "ep.context_file_path": str(staged), "ep.context_embed_mode": f"{embed:d}"}
        for key, value in entries.items():
            settings.add_session_config_entry(key, value)
        report = compile_for_npu(model, {"enable_htp_prepare_only": True, **options}, settings).report
        if report is None or not report["partitions"]:
            refused = nodes_on(report, "cpu") if report else []
            reason = "".join(f": {node['name']!r}: {node['reason']}. {node['remedy']}" for node in refused[:1])
            raise NpuError(f"no node runs on the NPU, so there is nothing to precompile{reason}".strip())
        files = [*sorted(set(Path(scratch).iterdir()) - {staged}), staged]
        sizes = {output if file == staged else output.with_name(file.name): file.stat().st_size for file in files}
        check_destination(output, model.files, embed=embed)
        for file, destination in zip(files, sizes, strict=True):
            move_into_place(file, destination)
        return Precompiled(report, sizes)
