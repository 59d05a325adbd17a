"""python -m bench.load: memory over many sessions and runs, and how creation grows with the model."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bench.measure import HEXGLASS, INCUMBENT, run_worker, save_workload
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload

_OPSETS = [helper.make_opsetid("", 18)]
_LARGE_SIDE, _LARGE_LAYERS = 4096, 34


def _chain(nodes: list[onnx.NodeProto], width: int, weights: list[onnx.TensorProto]) -> onnx.ModelProto:
    x, y = (helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [1, width]) for i in (0, len(nodes)))
    return helper.make_model(helper.make_graph(nodes, "g", [x], [y], weights), ir_version=9, opset_imports=_OPSETS)


def _long(count: int) -> onnx.ModelProto:
    steps = [helper.make_node("Neg" if i % 2 else "Abs", [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]
    return _chain(steps, 8, [])


def _save_large(folder: Path) -> None:
    weights = []
    with (folder / "weights.bin").open("wb") as file:
        for layer in range(_LARGE_LAYERS):
            data = (np.random.default_rng(layer).random((_LARGE_SIDE, _LARGE_SIDE), np.float32) - 0.5) / 18
            tensor = onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=data.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "weights.bin", "offset": file.tell(), "length": data.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            data.tofile(file)
            weights.append(tensor)
    steps = [helper.make_node("MatMul", [f"v{i}", f"w{i}"], [f"v{i + 1}"]) for i in range(_LARGE_LAYERS)]
    onnx.save(_chain(steps, _LARGE_SIDE, weights), folder / "model.onnx")


def _print_creation(title: str, folder: Path) -> None:
    figures = run_worker("reported", HEXGLASS, folder)
    report = json.loads((folder / "report.json").read_bytes())
    on_npu = sum(node["placement"] == "npu" for node in report["nodes"])
    print(
        f"{title}: {on_npu} on the NPU, {figures['creation_cpu_seconds']:.1f} s of which "
        f"{figures['own_seconds']:.2f} s in Hexglass, peak {figures['peak_mib']:.0f} MiB",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="hexglass-bench-") as scratch:
        folder = Path(scratch)
        save_workload(prepare_workload(Model(_long(2)), {}), folder)
        for provider in HEXGLASS, INCUMBENT:
            growth = run_worker("cycles", provider, folder)
            print(f"{provider}: {growth['per_session']:.0f} bytes a session, {growth['per_run']:.1f} a run", flush=True)
        for count in 2_000, 20_000:
            onnx.save(_long(count), folder / "model.onnx")
            _print_creation(f"{count} nodes", folder)
        _save_large(folder)
        _print_creation(f"{(folder / 'weights.bin').stat().st_size / 2**30:.1f} GiB of weights", folder)


if __name__ == "__main__":
    main()
