"""Measures one workload on both providers, each time in a fresh process."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.worker import ON_DEVICE
from hexglass.cli.progress import progress
from hexglass.model.workload import Workload
from hexglass.running.agreement import compare_outputs, default_min_sqnr
from hexglass.running.cpu import CpuSession

HEXGLASS, INCUMBENT = "hexglass", "onnxruntime_qnn"


class WorkerError(RuntimeError):
    def __init__(self, provider: str, status: int, stderr: str) -> None:
        super().__init__(f"{provider} failed with status {status}:\n{stderr}")
        self.status, self.stderr = status, stderr


@dataclass(frozen=True)
class Figures:
    npu_nodes: int
    cpu_nodes: int
    partitions: int
    cycles: int | None
    unpriced_ops: int | None
    creation_cpu_seconds: float
    own_share: float | None
    """Of that time, the part in Hexglass's own code."""
    peak_mib: float
    live_mib: float
    """Resident while the session lives."""
    kept_mib: float
    """Resident after the session has ended."""
    microseconds: float | None
    """Of a run, on a device."""
    sqnr_db: float | None
    """Of the worst float output."""
    cosine: float | None
    agrees: bool
    """False also if the CPU has answered in the NPU's place."""
    stand_in_cycles: int | None = None
    """With priced ops in the place of the unpriced ones."""


def measure(workload: Workload, repeats: int) -> dict[str, Figures]:
    with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as scratch:
        folder = Path(scratch)
        save_workload(workload, folder)
        timings: dict[str, list[dict[str, Any]]] = {HEXGLASS: [], INCUMBENT: []}
        # They take turns, so that a change in the machine's load falls on both.
        for _ in range(repeats):
            for provider, runs in timings.items():
                runs.append(run_worker("time", provider, folder))
        return {provider: _figures(provider, runs, workload, folder) for provider, runs in timings.items()}


def save_workload(workload: Workload, folder: Path) -> None:
    proto = onnx.ModelProto()
    proto.CopyFrom(workload.model.proto)
    onnx.load_external_data_for_model(proto, str(workload.model.folder))
    onnx.save_model(proto, folder / "model.onnx")
    np.savez(folder / "inputs.npz", allow_pickle=False, **workload.samples[0])


def _figures(provider: str, timings: list[dict[str, Any]], workload: Workload, folder: Path) -> Figures:
    inspected = run_worker("inspect", provider, folder)
    is_rescued = inspected.pop("cpu_runs", 0) > 0
    expected = CpuSession(workload.model).run(workload.samples[0])
    with np.load(folder / "outputs.npz") as outputs:
        actual = dict(zip(expected, outputs.values(), strict=True))
    comparisons = compare_outputs([actual], [expected], default_min_sqnr(workload.model))
    return Figures(
        **inspected,
        creation_cpu_seconds=min(timing["creation_cpu_seconds"] for timing in timings),
        peak_mib=min(timing["peak_mib"] for timing in timings),
        live_mib=min(timing["live_mib"] for timing in timings),
        own_share=_own_share(folder, len(timings)) if provider == HEXGLASS else None,
        kept_mib=min(timing["kept_mib"] for timing in timings),
        microseconds=run_worker("runs", provider, folder)["microseconds"] if ON_DEVICE else None,
        sqnr_db=min((output.sqnr_db for output in comparisons if output.sqnr_db is not None), default=None),
        cosine=min((output.cosine for output in comparisons if output.cosine is not None), default=None),
        agrees=not is_rescued and all(output.agrees for output in comparisons),
    )


def _own_share(folder: Path, repeats: int) -> float:
    runs = [run_worker("reported", HEXGLASS, folder) for _ in range(repeats)]
    return float(min(run["own_seconds"] for run in runs) / min(run["creation_cpu_seconds"] for run in runs))


def run_worker(kind: str, provider: str, folder: Path, seconds: float | None = None) -> dict[str, Any]:
    """Raises subprocess.TimeoutExpired after `seconds`."""
    with progress(f"{provider}: {kind}"):
        command = [sys.executable, str(Path(__file__).with_name("worker.py")), kind, provider, str(folder)]
        worker = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds)
    if worker.returncode:
        raise WorkerError(provider, worker.returncode, worker.stderr)
    result: dict[str, Any] = json.loads((folder / "result.json").read_bytes())
    return result
