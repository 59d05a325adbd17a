"""One measurement, in a process of its own: worker.py KIND PROVIDER_MODULE FOLDER

FOLDER holds model.onnx and inputs.npz, and receives result.json. Nothing is imported that a provider does not need,
since it would count as that provider's memory.
"""

import csv
import importlib
import json
import platform
import re
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

ON_DEVICE = platform.machine() == "aarch64"
# On a device, 0 is its own chip.
_TIMED_CHIP = "0" if ON_DEVICE else "60"
# Qualcomm's compiler estimates cycles only for a few chips. This one has the same architecture as the timed one.
_ESTIMATED_CHIP = "0" if ON_DEVICE else "77"


def create_session(
    provider: str, model: Path, options: ort.SessionOptions, provider_options: dict[str, str]
) -> ort.InferenceSession:
    module = importlib.import_module(provider)
    if all(device.ep_name != module.get_ep_name() for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(module.get_ep_name(), module.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == module.get_ep_name()]
    options.intra_op_num_threads = 1
    options.add_provider_for_devices(devices, {"backend_path": module.get_qnn_htp_path(), **provider_options})
    return ort.InferenceSession(model, options, enable_fallback=0)


def time_creation(provider: str, model: Path, **provider_options: str) -> dict[str, float | None]:
    importlib.import_module(provider)
    start = time.process_time()
    session = create_session(provider, model, ort.SessionOptions(), {"soc_model": _TIMED_CHIP, **provider_options})
    seconds = time.process_time() - start
    live_mib = mib("VmRSS")
    del session
    # getrusage would give the parent's peak if that is higher, because it survives exec.
    return {"creation_cpu_seconds": seconds, "peak_mib": mib("VmHWM"), "live_mib": live_mib, "kept_mib": mib("VmRSS")}


def time_own_code(provider: str, folder: Path) -> dict[str, float | None]:
    """An upper bound: it is by the wall clock, and includes Qualcomm's validator."""
    figures = time_creation(provider, folder / "model.onnx", report_path=str(folder / "report.json"))
    timings = json.loads((folder / "report.json").read_bytes())["timings"]
    return figures | {"own_seconds": sum(timings[f"{step}_seconds"] for step in ("lower", "rewrite", "weights"))}


def mib(field: str) -> float:
    (kib,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024


def time_runs(provider: str, folder: Path, count: int = 200) -> dict[str, float | None]:
    session = create_session(provider, folder / "model.onnx", ort.SessionOptions(), {"soc_model": _TIMED_CHIP})
    with np.load(folder / "inputs.npz") as inputs:
        feed = dict(inputs)
    seconds = timeit.repeat(lambda: session.run(None, feed), number=1, repeat=count)
    return {"microseconds": float(np.median(seconds)) * 1e6, "fastest_microseconds": min(seconds) * 1e6}


def repeat(provider: str, folder: Path) -> dict[str, float | None]:
    """The growth of the resident size in bytes, after some rounds to settle."""
    with np.load(folder / "inputs.npz") as inputs:
        feed = dict(inputs)

    def growth(action: Callable[[], object], count: int) -> float:
        timeit.timeit(action, number=count // 10)
        before = mib("VmRSS")
        timeit.timeit(action, number=count)
        return (mib("VmRSS") - before) * 2**20 / count

    def new_session() -> ort.InferenceSession:
        return create_session(provider, folder / "model.onnx", ort.SessionOptions(), {"soc_model": _TIMED_CHIP})

    per_session, kept = growth(lambda: new_session().run(None, feed), 1000), new_session()
    return {"per_session": per_session, "per_run": growth(lambda: kept.run(None, feed), 100_000)}


def precompile(provider: str, folder: Path) -> dict[str, float | None]:
    options = ort.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(folder / f"{provider}.onnx"))
    create_session(provider, folder / "model.onnx", options, {"soc_model": _TIMED_CHIP})
    return {}


def inspect(provider: str, folder: Path) -> dict[str, float | None]:
    """Placement and estimated cycles. The outputs of one run go to outputs.npz."""
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    path = folder / f"{provider}.txt"
    profiling = {"profiling_level": "basic", "profiling_file_path": str(path)}
    ours = {"report_path": str(path), "repair_seconds": "0", "price_stand_ins": "1"}
    reporting = ours if provider == "hexglass" else profiling
    session = create_session(provider, folder / "model.onnx", options, {"soc_model": _ESTIMATED_CHIP, **reporting})
    with np.load(folder / "inputs.npz") as inputs:
        np.savez(folder / "outputs.npz", *session.run(None, dict(inputs)))
    return _from_report(path) if provider == "hexglass" else _from_profile(path, session)


def ablate(provider: str, folder: Path) -> dict[str, float | None]:
    """The estimated cycles with all rewrites, under "", and without each that applies. Nothing runs."""
    path = folder / "report.json"

    def partitions(disabled: str) -> list[dict[str, Any]]:
        options = {"soc_model": _ESTIMATED_CHIP, "report_path": str(path), "disable_rewrites": disabled}
        create_session(provider, folder / "model.onnx", ort.SessionOptions(), options)
        found: list[dict[str, Any]] = json.loads(path.read_bytes())["partitions"]
        return found

    def cycles(found: list[dict[str, Any]]) -> int:
        return sum(partition["estimate"]["cycles"] for partition in found if partition["estimate"])

    usual = partitions("")
    names = sorted({name for partition in usual for name in partition["rewrites"]})
    return {"": cycles(usual)} | {name: cycles(partitions(name)) for name in names}


def _from_report(path: Path) -> dict[str, float | None]:
    """ONNX Runtime would count a region as one partition, and all its nodes as the NPU's."""
    from hexglass.running.report import nodes_on, read_report, settled

    report = settled(read_report(path))
    estimates = [partition["estimate"] for partition in report["partitions"] if partition["estimate"]]
    with_stand_ins = [each["estimate_with_stand_ins"] or each["estimate"] for each in report["partitions"]]
    return {
        "cpu_runs": report["status"]["cpu_runs"],
        "npu_nodes": len(nodes_on(report, "npu")),
        "cpu_nodes": len(nodes_on(report, "cpu")),
        "partitions": len(report["partitions"]),
        "cycles": sum(estimate["cycles"] for estimate in estimates) if estimates else None,
        "unpriced_ops": sum(estimate["unpriced_ops"] for estimate in estimates) if estimates else None,
        "stand_in_cycles": sum(estimate["cycles"] for estimate in with_stand_ins if estimate) if estimates else None,
    }


def _from_profile(path: Path, session: ort.InferenceSession) -> dict[str, float | None]:
    cycles, unpriced = _profile_values(path, "exec cycles)"), _profile_values(path, "no Costs associated)")
    subgraphs = session.get_provider_graph_assignment_info()
    on_npu = [len(subgraph.get_nodes()) for subgraph in subgraphs if subgraph.ep_name != "CPUExecutionProvider"]
    # With several partitions the incumbent repeats rows, and their sum is no figure to compare.
    is_comparable = len(cycles) == len(on_npu) > 0
    return {
        "npu_nodes": sum(on_npu),
        "cpu_nodes": sum(len(subgraph.get_nodes()) for subgraph in subgraphs) - sum(on_npu),
        "partitions": len(on_npu),
        "cycles": sum(cycles) if is_comparable else None,
        "unpriced_ops": sum(unpriced) if is_comparable else None,
    }


def _profile_values(path: Path, identifier_end: str) -> list[int]:
    with path.open(newline="") as file:
        return [int(row["Time"]) for row in csv.DictReader(file) if row["Event Identifier"].endswith(identifier_end)]


KINDS: dict[str, Callable[[str, Path], dict[str, float | None]]] = {
    "time": lambda provider, folder: time_creation(provider, folder / "model.onnx"),
    "cached": lambda provider, folder: time_creation(provider, folder / "model.onnx", cache_dir=str(folder / "cache")),
    "precompile": precompile,
    "precompiled": lambda provider, folder: time_creation(provider, folder / f"{provider}.onnx"),
    "inspect": inspect,
    "ablate": ablate,
    "runs": time_runs,
    "many runs": lambda provider, folder: time_runs(provider, folder, count=20_000),
    "cycles": repeat,
    "reported": time_own_code,
}

if __name__ == "__main__":
    kind, provider_module, folder_name = sys.argv[1:]
    result = KINDS[kind](provider_module, Path(folder_name))
    Path(folder_name, "result.json").write_text(json.dumps(result))
