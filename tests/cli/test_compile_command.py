"""`hexglass compile` and `hexglass inspect`."""

import pytest
from command_line import hexglass, strict_json
from graphs import dense, model
from sessions import STRICT, assert_like_cpu, open_session, saved

DENSE, FEED = dense()


@pytest.fixture
def compiled(tmp_path):
    saved(DENSE, tmp_path / "m.onnx")
    result = hexglass("compile", "m.onnx", "-o", "out/c.onnx", "--soc", "SM8650,SM8850", "--json", cwd=tmp_path)
    assert [file["path"] for file in strict_json(result.stdout)["files"]] == ["out/c_qnn.bin", "out/c.onnx"]
    return tmp_path / "out/c.onnx"


def test_a_compiled_model_runs_and_is_replaced_only_by_a_whole_one(compiled, tmp_path, shim):
    other = saved(dense(seed=1)[0], tmp_path / "other.onnx")
    backend = shim(abort_op="Tanh")["backend_path"]
    assert hexglass("compile", other, "-o", compiled, f"--option=backend_path={backend}").returncode < 0
    assert_like_cpu(open_session(compiled, STRICT).run(None, FEED), DENSE, FEED)
    assert hexglass("compile", other, "-o", compiled, "--embed").returncode == 0
    assert_like_cpu(open_session(compiled, STRICT).run(None, FEED), dense(seed=1)[0], FEED)


def test_inspect_tells_graphs_and_chips(compiled):
    for file in compiled, compiled.with_name("c_qnn.bin"):
        older, newer = strict_json(hexglass("inspect", file, "--json").stdout)["binaries"]
        assert (older["chip"], newer["chip"]) == ("SM8650 (v75)", "SM8850 (v81)")
        [tensor] = older["graphs"][0]["inputs"]
        assert (tensor["name"], tensor["type"], tensor["shape"], tensor["bytes"]) == ("x", "float32", [4, 16], 256)
        names = {chip["name"] for chip in older["loads_on"]}
        assert {"SM8650", "SM8750"} <= names
        assert "SM8550" not in names
    result = hexglass("inspect", compiled, "--soc", "SM8550")
    assert result.returncode == 1
    assert all(words in result.stdout for words in ("x float32[4,16]", "v79: SM8750", "newer than SM8550"))


def test_inspect_refuses_other_files(tmp_path):
    (tmp_path / "junk.bin").write_bytes(b"junk" * 100)
    for file, expected in ("junk.bin", "no context binary"), (saved(DENSE, tmp_path / "m.onnx"), "not precompiled"):
        result = hexglass("inspect", file, cwd=tmp_path)
        assert result.returncode == 2
        assert expected in result.stderr


def test_compile_needs_fixed_shapes_and_another_file(tmp_path):
    path = saved(model("g (float[batch, 4] x) => (float[batch, 4] y) { y = Tanh(x) }"), tmp_path / "m.onnx")
    result = hexglass("compile", path, "-o", tmp_path / "c.onnx")
    assert (result.returncode, [file.name for file in tmp_path.iterdir()]) == (1, ["m.onnx"])
    assert "--dim batch=N" in result.stderr
    assert hexglass("compile", path, "-o", path, "--dim", "batch=2").returncode == 2
    assert hexglass("compile", path, "-o", tmp_path / "c.onnx", "--dim", "batch=2").returncode == 0
