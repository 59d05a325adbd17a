"""Trials of what depends on the device. Each gives a finding, and raises if the feature does not work."""

import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from hexglass.base.files import scratch_folder
from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample
from hexglass.paths import EP_NAME
from hexglass.running.agreement import compare_outputs, min_sqnr_for
from hexglass.running.cpu import CpuSession, run_by_name
from hexglass.running.settings import session_options
from hexglass.sessions import OptionValue, session, status
from hexglass.tools.examining.graphs import around, model, normal, on_stored

Options = Mapping[str, OptionValue]
_POWER_MODES = ("low_power_saver", "balanced", "burst")


@dataclass(frozen=True)
class Feature:
    name: str
    trial: Callable[[Options], str]
    needs_floats: bool = False
    needs_device: bool = False


def median_microseconds(inference: ort.InferenceSession, sample: Sample) -> float:
    warm_up, counted = 5, 30
    seconds = timeit.repeat(lambda: inference.run(None, sample), number=1, repeat=warm_up + counted)
    return round(float(np.median(seconds[warm_up:])) * 1e6, 1)


def _convolution() -> tuple[onnx.ModelProto, Sample]:
    """Quantised, so that every chip runs it."""
    x, w = around(128, 100, 1, 64, 56, 56), around(0, 127, 64, 64, 3, 3, dtype=np.int8)
    return on_stored("r = Conv<pads=[1,1,1,1]>(x, w)", (0.1, np.uint8(128)), x=(x, 0.02, 128), w=(w, 0.001, 0))


def _on_npu(
    proto: onnx.ModelProto | Path, options: Options, entries: Mapping[str, str] | None = None
) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    for key, value in {"session.disable_cpu_ep_fallback": "1", **(entries or {})}.items():
        settings.add_session_config_entry(key, value)
    return session(proto, settings, **{**options, "verify": "off"})


def _check(actual: Sample, proto: onnx.ModelProto, sample: Sample) -> None:
    for output in compare_outputs([actual], [CpuSession(Model(proto)).run(sample)], min_sqnr_for(quantised=False)):
        if output.fault:
            raise HexglassError(f"the result is wrong: {output.fault}")


def _sentinels(options: Options) -> str:
    """The logarithm hides the overflow. By the last run the checks are over, so only a sentinel sees it."""
    graph = model(
        "g (float[8,64] x) => (float[8,64] y) { s = Mul(x, x)  t = Add(s, one)  y = Log(t) }", one=np.float32(1)
    )
    inference = session(graph, session_options(Model(graph)), **{**options, "repair_seconds": 0})
    for seed in range(8):
        inference.run(None, {"x": normal(8, 64, seed=seed)})
    if status(inference)["cpu_runs"]:
        raise HexglassError(f"harmless values raise an alarm: {status(inference)['reasons']}")
    large = {"x": normal(8, 64, scale=3000)}
    _check(run_by_name(inference, large), graph, large)
    if "overflow" not in (reasons := status(inference)["reasons"]):
        raise HexglassError(f"the sentinels miss an overflow; the CPU has answered for {reasons}")
    return "an overflow raises the alarm, and harmless values do not"


def _shared_memory(options: Options) -> str:
    proto, sample = _convolution()
    inference = _on_npu(proto, {**options, "enable_htp_shared_memory_allocator": 1})
    device = next(each for each in ort.get_ep_devices() if each.ep_name == EP_NAME)
    memory = device.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)
    if memory is None:
        raise HexglassError("there is no shared allocator, since FastRPC does not load")

    def shared(array: Array) -> ort.OrtValue:
        value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, memory_info=memory)
        value.update_inplace(array)
        return value

    [result] = inference.run_with_ort_values(None, {name: shared(array) for name, array in sample.items()})
    _check({"y": result.numpy()}, proto, sample)
    return "a run reads its input from shared memory"


def _power_modes(options: Options) -> str:
    proto, sample = _convolution()
    times = []
    for mode in _POWER_MODES:
        inference = _on_npu(proto, {**options, "htp_performance_mode": mode})
        _check(run_by_name(inference, sample), proto, sample)
        times.append(f"{mode} {median_microseconds(inference, sample):g}")
        # A vote lasts as long as its session.
        del inference
    return f"microseconds for a run: {', '.join(times)}"


def _precompiled(options: Options) -> str:
    proto, sample = _convolution()
    with scratch_folder() as folder:
        for embeds in "01":
            path = Path(folder, f"{embeds}.onnx")
            entries = {"ep.context_enable": "1", "ep.context_file_path": str(path), "ep.context_embed_mode": embeds}
            _on_npu(proto, options, entries)
            _check(run_by_name(_on_npu(path, options), sample), proto, sample)
    return "it loads and is right, with its binary beside it and inside it"


FEATURES = (
    Feature("Sentinels", _sentinels, needs_floats=True),
    Feature("Shared memory", _shared_memory, needs_device=True),
    Feature("Power modes", _power_modes, needs_device=True),
    Feature("Precompiled", _precompiled),
)
