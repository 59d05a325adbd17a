"""python -m bench.shapes: what a symbolic dimension costs, in time for each run and in memory for each kept shape."""

import re
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import hexglass
from bench.models import MINILM

_ROUNDS, _RUNS = 30, 100


def _strict_session(model: onnx.ModelProto | str) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return hexglass.session(model, options)


def _tiny(rows: int | str) -> ort.InferenceSession:
    graph = f"g (float[{rows},8] x) => (float[{rows},8] y) {{ y = Neg(x) }}"
    return _strict_session(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}'))


def _microseconds(session: ort.InferenceSession) -> float:
    feed = {"x": np.ones((1, 8), "f")}
    start = time.perf_counter()
    for _ in range(_RUNS):
        session.run(None, feed)
    return (time.perf_counter() - start) / _RUNS * 1e6


def _resident_mib() -> float:
    (kib,) = re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kib) / 1024


def _growth_by_shape(session: ort.InferenceSession, feeds: list[dict[str, np.ndarray]]) -> str:
    sizes = [_resident_mib()]
    for feed in feeds:
        session.run(None, feed)
        sizes.append(_resident_mib())
    return ", ".join(f"{growth:.1f}" for growth in np.diff(sizes))


def main() -> None:
    sessions = _tiny(1), _tiny("n")
    fixed, symbolic = np.min([list(map(_microseconds, sessions)) for _ in range(_ROUNDS)], axis=0)
    print(f"A run of one Neg: {fixed:.0f} microseconds with a fixed shape, {symbolic:.0f} with a symbolic one")
    rows = [{"x": np.ones((count, 8), "f")} for count in range(1, 5)]
    print("MiB for each shape of that model:", _growth_by_shape(_tiny("n"), rows))
    names = "input_ids", "attention_mask", "token_type_ids"
    sentences = [dict.fromkeys(names, np.ones((1, tokens), np.int64)) for tokens in (8, 12, 16, 20)]
    minilm = _strict_session(f"hf://{MINILM}/onnx/model.onnx")
    print("MiB for each shape of MiniLM:", _growth_by_shape(minilm, sentences))


if __name__ == "__main__":
    main()
