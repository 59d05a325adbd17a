"""Runs a workload on the NPU with the plugin's dump turned on, then adds the CPU's values."""

import copy
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from hexglass.base.files import scratch_folder
from hexglass.base.progress import Step
from hexglass.errors import HexglassError, NpuError
from hexglass.model.loading import Model, all_graphs
from hexglass.model.signature import Sample
from hexglass.model.values import value_infos
from hexglass.model.workload import Workload
from hexglass.running.cpu import CpuSession
from hexglass.running.npu import compile_for_npu
from hexglass.running.preoptimised import preoptimised
from hexglass.running.report import Report, may_use_npu
from hexglass.running.settings import unoptimised_options
from hexglass.running.taps import cpu_values
from hexglass.sessions import OptionValue
from hexglass.tools.dumping.folder import CpuFiles, Entry, check_folder, publish, sample_folders

_OPTION_PREFIX = "node_io_"
# With any of these given, the plugin ignores the variables ORT_DEBUG_NODE_IO_*, such as the user's own filter.
_DUMP_ALL_QUIETLY: dict[str, OptionValue] = {
    "node_io_dump_data_destination": "files",
    "node_io_dump_input_data": True,
    "node_io_dump_output_data": True,
    "node_io_prepend_ep_to_file_name": True,
    "node_io_dumping_data_to_files_for_all_nodes_is_ok": True,
    "node_io_dump_shape_data": False,
    "node_io_dump_node_placement": False,
}


@dataclass(frozen=True)
class Dump:
    report: Report
    folders: list[Path]
    """One for each sample."""
    entries: list[Entry]
    """The first sample's."""
    bytes: int
    without_cpu_file: list[str]
    """Values inside If, Loop and Scan, and those that ONNX Runtime cannot return as arrays."""

    def file_count(self, provider: str) -> int:
        return sum(entry["provider"] == provider for entry in self.entries)


def dump_workload(workload: Workload, options: Mapping[str, OptionValue], root: Path, step: Step) -> Dump:
    """Nothing in `root` changes until the whole dump is ready."""
    if clash := [key for key in options if key.startswith(_OPTION_PREFIX)]:
        raise HexglassError(f"this command sets the options {_OPTION_PREFIX}* itself, so it cannot take {min(clash)}")
    try:
        root.mkdir(parents=True, exist_ok=True)
        check_folder(root, len(workload.samples), _value_names(workload.model), workload.files)
        with (
            preoptimised(workload.model) as model,
            tempfile.TemporaryDirectory(prefix=".hexglass-", dir=root) as scratch,
        ):
            staged = {Path(scratch, str(number)): sample for number, sample in enumerate(workload.samples)}
            # The CPU goes first, so that a broken model or sample is not blamed on the NPU.
            with step("Running on the CPU"):
                _check_on_cpu(model, workload.samples)
            with _named_in_utf8(Path(scratch).absolute()) as named:
                report = _dump_npu(model, options, staged, named / "running", step)
            with step("Dumping the CPU's values"):
                entries, *_ = [_dump_cpu(model, sample, folder) for folder, sample in staged.items()]
            size = sum(file.stat().st_size for folder in staged for file in folder.iterdir())
            publish(list(staged), root, workload.files)
    except OSError as error:
        raise HexglassError(f"cannot write the dump to {root}: {error.strerror}") from error
    written = {entry["name"] for entry in entries if entry["provider"] == "CPU"}
    made = [name for graph in all_graphs(model.proto.graph) for node in graph.node for name in node.output if name]
    missing = [name for name in dict.fromkeys(made) if name not in written]
    return Dump(report, sample_folders(root, len(staged)), entries, size, missing)


def _value_names(model: Model) -> Iterator[str]:
    for graph in all_graphs(model.proto.graph):
        yield from (value.name for value in graph.input)
        yield from (tensor.name for tensor in graph.initializer)
        yield from (name for node in graph.node for name in node.output if name)


def _check_on_cpu(model: Model, samples: Sequence[Sample]) -> None:
    session = CpuSession(model)
    for sample in samples:
        session.run(sample)


def _dump_npu(
    model: Model, options: Mapping[str, OptionValue], staged: Mapping[Path, Sample], running: Path, step: Step
) -> Report:
    """A session dumps to one folder, so `running` is renamed after each sample."""
    options = {**options, **_DUMP_ALL_QUIETLY, "node_io_output_dir": running}
    with step("Compiling for the NPU"):
        npu = compile_for_npu(model, options, unoptimised_options(model))
    if npu.report is None or not may_use_npu(npu.report):
        raise NpuError("nothing ran on the NPU, so no dump was written; `hexglass explain` says why")
    for number, (folder, sample) in enumerate(staged.items(), start=1):
        running.mkdir(exist_ok=True)
        with step(f"Dumping the NPU's values for sample {number} of {len(staged)}"):
            npu.run(sample)
        if not any(running.iterdir()):
            raise NpuError(f"nothing ran on the NPU for sample {number}: it takes no branch that has a node there")
        running.rename(folder)
    return npu.report


@contextmanager
def _named_in_utf8(folder: Path) -> Iterator[Path]:
    """ONNX Runtime's binding takes no other text for an option, so a folder with another name is reached by a link."""
    if os.fsencode(folder).decode(errors="replace") == str(folder):
        yield folder
        return
    with scratch_folder() as scratch:
        link = Path(scratch, "dump")
        link.symlink_to(folder)
        yield link


def _dump_cpu(model: Model, sample: Sample, folder: Path) -> list[Entry]:
    files = CpuFiles(folder)
    for name, value in sample.items():
        files.add(name, value, node="")
    for constant in model.proto.graph.initializer:
        # Reading external data fills the tensor, so a copy keeps the weights from piling up in the model.
        files.add(constant.name, onnx.numpy_helper.to_array(copy.deepcopy(constant), str(model.folder)), node="")
    known = value_infos(model)
    makers = {name: node.name for node in model.proto.graph.node for name in node.output if name}
    for batch in cpu_values(model, [name for name in makers if _may_be_array(known.get(name))], sample):
        for name in list(batch):
            if isinstance(computed := batch.pop(name), np.ndarray):
                files.add(name, computed, makers[name])
    files.write_index()
    return files.entries


def _may_be_array(value: onnx.ValueInfoProto | None) -> bool:
    """ONNX Runtime fails a run that returns a type which NumPy itself lacks, such as bfloat16."""
    element_type = value.type.tensor_type.elem_type if value else 0
    return not element_type or onnx.helper.tensor_dtype_to_np_dtype(element_type).type.__module__ == "numpy"
