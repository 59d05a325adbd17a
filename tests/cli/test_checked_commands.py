"""What the commands make of a model whose values outgrow FP16."""

import numpy as np
import onnx
import pytest
from command_line import hexglass, strict_json
from graphs import model, normal
from sessions import STRICT, assert_like_cpu, open_session, run_application, saved

from hexglass import status

# With LARGE, 'grow' outgrows FP16 and the result does not.
SWELLING = model(
    "g (float[4,16] x) => (float[4,16] y) { [grow] p = MatMul(x, up)  [norm] y = LayerNormalization(p, gain) }",
    up=normal(16, 16, scale=100),
    gain=normal(16),
)
SMALL, LARGE = {"x": normal(4, 16, scale=0.01)}, {"x": normal(4, 16, scale=500)}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(SWELLING, tmp_path / "m.onnx")
    np.savez("large.npz", **LARGE)
    np.savez("beyond.npz", x=LARGE["x"] * 1e4)


def test_compile_repairs_before_it_writes_and_the_incumbent_loads_the_file():
    result = hexglass("compile", "m.onnx", "-o", "c.onnx", "--inputs", "large.npz", "--soc", "60", "--json")
    found = strict_json(result.stdout)
    assert (found["random_inputs"], [repair["cure"] for repair in found["repairs"]]) == (False, ["headroom"])
    session = open_session("c.onnx", STRICT, soc_model=60)
    assert_like_cpu(session.run(None, LARGE), SWELLING, LARGE)
    assert status(session)["npu_runs"] == 1
    job = {"model": "c.onnx", "entries": STRICT, "options": {"soc_model": "60"}}
    run_application("onnxruntime_qnn", [job | {"inputs": "large.npz", "outputs": "out.npz"}])
    assert_like_cpu(np.load("out.npz").values(), SWELLING, LARGE)


def test_compile_owns_up_to_random_inputs_and_its_file_keeps_the_sentinels():
    result = hexglass("compile", "m.onnx", "-o", "c.onnx")
    assert "only seeded random inputs" in result.stdout
    session = open_session("c.onnx")
    with pytest.raises(Exception, match=r"FP16's range at 'grow'.*compile the model again with such inputs"):
        session.run(None, LARGE)
    assert_like_cpu(session.run(None, SMALL), SWELLING, SMALL)


def test_compile_writes_nothing_for_inputs_that_have_no_cure(tmp_path):
    result = hexglass("compile", "m.onnx", "-o", "c.onnx", "--inputs", "beyond.npz")
    assert (result.returncode, list(tmp_path.glob("c*"))) == (1, [])
    assert "beyond the NPU's range" in " ".join(result.stderr.split())


def test_compare_shows_the_npus_own_fault_and_what_a_default_session_does():
    result = hexglass("compare", "m.onnx", "--inputs", "large.npz")
    text = " ".join(result.stdout.split())
    assert result.returncode == 1
    assert "'grow'" in text.partition("FAILED")[2]
    assert "A default session notices this, and mends it." in text


def test_dump_writes_the_npus_own_values_and_says_what_a_default_session_does(tmp_path):
    found = strict_json(hexglass("dump", "m.onnx", "--inputs", "large.npz", "-o", "out", "--json").stdout)
    assert "held 64 times smaller" in found["default_session"]
    npu, cpu = (
        onnx.numpy_helper.to_array(onnx.load_tensor(*tmp_path.rglob(f"{side}_p.tensorproto")))
        for side in ("QNN", "CPU")
    )
    assert np.abs(npu - cpu).max() > 10000


def test_run_passes_after_a_repair_and_fails_on_a_rescue():
    repaired, rescued = (hexglass("run", "m.onnx", "--inputs", file) for file in ("large.npz", "beyond.npz"))
    assert (repaired.returncode, rescued.returncode) == (0, 1)
    assert "after a repair" in repaired.stdout
    assert "the CPU had to answer in place of the NPU" in rescued.stdout
