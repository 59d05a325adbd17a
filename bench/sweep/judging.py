"""Runs a model on one provider, in a process of its own, and judges what comes of it."""

import math
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from bench.measure import HEXGLASS, WorkerError, run_worker
from bench.sweep.results import Outcome, Verdict
from hexglass.model.signature import Sample
from hexglass.running.agreement import Comparison, compare_outputs, min_sqnr_for
from hexglass.running.report import nodes_on, read_report, settled

FILES = ("model.onnx", "inputs.npz")


def run_provider(provider: str, row_folder: Path, expected: Sample, seconds: float) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="hexglass-sweep-") as scratch:
        folder = Path(scratch)
        for name in FILES:
            (folder / name).symlink_to(row_folder / name)
        try:
            figures = run_worker("inspect", provider, folder, seconds)
            times = (run_worker("time", provider, folder, seconds)["creation_cpu_seconds"] for _ in range(2))
            figures["creation_cpu_seconds"] = min(times)
        except subprocess.TimeoutExpired:
            return Outcome("timed out", f"after {seconds:g} s")
        except WorkerError as error:
            return failure(error)
        if provider == HEXGLASS:
            on_cpu = nodes_on(settled(read_report(folder / f"{HEXGLASS}.txt")), "cpu")
            figures["cpu_causes"] = dict(Counter(f"{node['op_type']} ({node['cause']})" for node in on_cpu))
        with np.load(folder / "outputs.npz") as outputs:
            return judge(dict(zip(expected, outputs.values(), strict=True)), expected, figures)


def failure(error: WorkerError) -> Outcome:
    if error.status < 0:
        return Outcome("crashed", signal.Signals(-error.status).name)
    return Outcome("failed", error.stderr.strip().rpartition("\n")[2])


def judge(actual: Sample, expected: Sample, figures: dict[str, Any]) -> Outcome:
    outputs = compare_outputs([actual], [expected], min_sqnr_for(quantised=False))
    faults = [f"{output.name}: {output.fault}" for output in outputs if not output.agrees]
    figures = dict(figures)
    is_rescued = figures.pop("cpu_runs", 0) > 0
    unless_wrong: Verdict = "rescued" if is_rescued else "right" if figures["npu_nodes"] else "all on the CPU"
    verdict: Verdict = "wrong" if faults else unless_wrong
    return Outcome(verdict, "; ".join(faults), sqnr_db=worst_sqnr(outputs), **figures)


def worst_sqnr(outputs: list[Comparison]) -> float | None:
    """None if an output is wrong in a way that SQNR does not measure, since the others' would mislead."""
    if any(output.sqnr_db is None and not output.agrees for output in outputs):
        return None
    worst = min((output.sqnr_db for output in outputs if output.sqnr_db is not None), default=math.inf)
    return worst if math.isfinite(worst) else None
