"""python -m bench.generation: a token of each decoder in its own loop, with open shapes and about 1,000 rows held."""

import csv
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import hexglass
from bench import decoders
from bench.shapes import sqnr
from bench.worker import ON_DEVICE
from hexglass.model.loading import Model
from hexglass.running.cpu import CpuSession, run_by_name
from hexglass.running.report import ESTIMATED_CHIP, read_report

_FIRST_HELD, _STEPS = 1000, 16
# The first steps compile, or also run on the CPU.
_TIMED_STEPS = 8


def _backend_microseconds(profile: Path) -> list[int]:
    with profile.open(newline="") as file:
        return [int(row["Time"]) for row in csv.DictReader(file) if row["Message"] == "EXECUTE"]


def _measure(make: Callable[[decoders.Sizes], onnx.ModelProto], folder: Path) -> list[str]:
    sizes, report_path, profile = decoders.Sizes(), folder / "report.json", folder / "profile.csv"
    proto = make(sizes)
    options: dict[str, Any] = {"report_path": report_path, "profiling_level": "basic", "profiling_file_path": profile}
    session = hexglass.session(proto.SerializeToString(), soc_model=0 if ON_DEVICE else ESTIMATED_CHIP, **options)
    cpu, seconds, worst = CpuSession(Model(proto)), [], np.inf
    pasts: dict[str, decoders.Array] = {}
    for step in range(_STEPS):
        feed = decoders.feeds(proto, sizes, 1, _FIRST_HELD + step, seed=step) | pasts
        start = time.perf_counter()
        results = run_by_name(session, feed)
        seconds.append(time.perf_counter() - start)
        worst = min(worst, sqnr(results["hidden_states"], cpu.run(feed)["hidden_states"]))
        pasts = {
            name.replace("present", "past_key_values"): rows for name, rows in results.items() if "present" in name
        }
    status = hexglass.status(session)
    del session
    timed = zip(seconds[-_TIMED_STEPS:], _backend_microseconds(profile)[-_TIMED_STEPS:], strict=True)
    on_host = statistics.median(1e6 * whole - backend for whole, backend in timed)
    bucket = read_report(report_path)["regions"][0]["shapes"][-1]
    cycles = sum(each["estimate"]["cycles"] for each in bucket["partitions"] if each["estimate"])
    speed = f"{1 / statistics.median(seconds[-_TIMED_STEPS:]):.1f}" if ON_DEVICE else f"{cycles:,}"
    return [f"{status['npu_runs']} / {status['cpu_runs']}", speed, f"{on_host:,.0f}", f"{worst:.1f}"]


def main() -> None:
    speed = "Tokens a second" if ON_DEVICE else "Estimated cycles"
    print(f"| Decoder | Runs on NPU / CPU | {speed} | On the host, microseconds | SQNR dB |\n{'| --- ' * 5}|")
    for make in decoders.stock, decoders.genai:
        with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as scratch:
            print(f"| `{make.__name__}` | {' | '.join(_measure(make, Path(scratch)))} |", flush=True)


if __name__ == "__main__":
    main()
