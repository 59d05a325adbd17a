"""Small models that ask for huge tensors are refused before the memory is taken."""

import resource
import subprocess
import sys

import numpy as np
import pytest
from graphs import model, normal
from sessions import saved

BILLION = 10**9
PAST_THE_LIMITS = {
    "(float[1,4] x) => (y) { y = Pad(x, pads) }": "2^25 along one axis",
    "(float[30000,30000] x) => (y) { y = Trilu(x) }": "at most 2^28 elements",
    "(int64[1] x) => (y) { y = OneHot(x, depth, values) }": "2^25 along one axis",
    f"(float[{BILLION},{BILLION},{BILLION}] x) => (y) {{ y = Neg(x) }}": "at most 2^28 elements",
    "(float[100000,1,1] x) => (y) { y = LSTM<hidden_size=1>(x, w, w) }": "unrolls 1 to 256",
    "(float[1,1000000,1] x) => (y) { y = DFT<axis=1>(x) }": "more than 2^24 elements",
}
CONSTANTS = {"pads": [0, 0, 0, BILLION], "depth": np.int64(BILLION), "values": np.float32([0, 1]), "w": normal(1, 4, 1)}
APPLICATION = """
import sys, onnxruntime, hexglass
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
hexglass.session(sys.argv[1], options)
"""


@pytest.mark.parametrize(("graph", "reason"), PAST_THE_LIMITS.items())
def test_a_refusal_within_a_gibibyte(tmp_path, graph, reason):
    result = subprocess.run(
        [sys.executable, "-c", APPLICATION, saved(model(f"g {graph}", **CONSTANTS), tmp_path / "m.onnx")],
        capture_output=True,
        text=True,
        env={"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": ":".join(sys.path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert (result.returncode, reason in result.stderr) == (1, True), result.stderr
