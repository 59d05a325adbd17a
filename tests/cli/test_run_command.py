import os
import pty
import subprocess
import sys

import numpy as np
import onnx
import pytest
from command_line import hexglass, parse, save, strict_json

CHAIN = "g (float[n,8] x) => (float[n,8] y) { a = Tanh(x)  b = Neg(a)  y = Sigmoid(b) }"
TOO_BIG_FOR_1_MIB = """g (float[1,2048,8,8] x) => (float[1,32,8,8] y) <int64[4] shape = {32, 2048, 3, 3}> {
    w = ConstantOfShape<value = float[1] {0.01}>(shape)  y = Conv<pads=[1,1,1,1]>(x, w) }"""


@pytest.fixture
def chain(tmp_path):
    return save(tmp_path, CHAIN)


def assert_one_line_error(result, *fragments):
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert all(fragment in line for fragment in fragments), line


def test_says_where_and_how_well_the_model_ran(chain):
    result = hexglass("run", chain, "--dim", "n=2", "--soc", "SM8650")
    assert (result.returncode, result.stderr) == (0, "")
    for fact in ("SM8650", "simulator", "3 on the NPU in 1 partition, 0 on the CPU", "SQNR", "Agrees with the CPU"):
        assert fact in result.stdout
    assert "LIBNATIVE" not in result.stdout


def test_json_stands_alone_and_sizes_come_from_the_inputs(chain, tmp_path):
    np.save(tmp_path / "x.npy", np.linspace(-2, 2, 120).reshape(3, 5, 8))
    result = hexglass("run", chain, "--inputs", tmp_path / "x.npy", "--option", "cpu_nodes=b", "--json")
    document = strict_json(result.stdout)
    assert (result.returncode, document["ok"], document["samples"]) == (0, True, 3)
    assert (document["nodes"], document["partitions"]) == ({"npu": 2, "cpu": 1}, 2)
    assert [(node["name"], node["cause"]) for node in document["cpu_nodes"]] == [("b", "requested")]
    (output,) = document["outputs"]
    assert (output["name"], output["tensor"]) == ("y", "float32[5,8]")
    assert 40 < output["sqnr_db"] < 100


def test_an_infinite_sqnr_is_still_json(tmp_path):
    model = save(tmp_path, "g (float16[8] x) => (float16[8] y) { y = Relu(x) }")
    (output,) = strict_json(hexglass("run", model, "--json").stdout)["outputs"]
    assert (output["exact"], output["sqnr_db"]) == (True, None)


def test_a_result_that_overflows_fp16_is_status_1(tmp_path):
    model = save(tmp_path, "g (float[8] x) => (float[8] y) { y = Mul(x, x) }")
    np.save(tmp_path / "x.npy", np.full(8, 5000.0))
    for verify, verdict in ("auto", "the CPU had to answer"), ("off", "does not agree with the CPU in 'y'"):
        result = hexglass("run", model, "--inputs", tmp_path / "x.npy", "--option", f"verify={verify}")
        assert result.returncode == 1
        assert f"FAILED: {verdict}" in result.stdout


def test_min_sqnr_overrides_the_rule(chain):
    result = hexglass("run", chain, "--dim", "n=2", "--min-sqnr", "120")
    assert result.returncode == 1
    assert "SQNR is below 120 dB" in result.stdout


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[3,3] x) => (float y) { y = Det(x) }",
        "g () => (float[1] y) <float[1] c = {1}> { y = Neg(c) }",
    ],
)
def test_a_model_that_never_reaches_the_npu_is_status_1(tmp_path, graph):
    result = hexglass("run", save(tmp_path, graph))
    assert result.returncode == 1
    assert "nothing ran on the NPU" in result.stdout + result.stderr


def test_a_failure_while_running_on_the_npu_is_status_1(tmp_path):
    np.save(tmp_path / "x.npy", np.array([1, 2**40]))
    model = save(tmp_path, "g (int64[2] x) => (float[2] y) { y = Cast<to=1>(x) }")
    result = hexglass("run", model, "--inputs", tmp_path / "x.npy", "--json", "--option", "verify=off")
    assert result.returncode == 1
    assert strict_json(result.stdout)["error"].startswith(f"'x' holds {2**40}")


def test_a_compile_failure_is_status_1(tmp_path):
    options = ["--option", "vtcm_mb=1", "--option", "on_compile_error=fail"]
    result = hexglass("run", save(tmp_path, TOO_BIG_FOR_1_MIB), *options, "--json")
    assert result.returncode == 1
    assert "Conv" in strict_json(result.stdout)["error"]
    assert result.stderr.count("HTP cannot compile") == 1


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        (["--option", "vtcm_md=1"], "vtcm_mb"),
        (["--option", "cpu_nodes=nobody"], "nobody"),
        (["--soc", "Z80"], "Z80"),
        (["--option", "vtcm_mb"], "KEY=VALUE"),
        (["--soc", "60", "--option", "soc_model=57"], "soc_model is given twice"),
        (["--dim", "n=two"], "NAME=N"),
        (["--dim", "m=2"], "no dimension 'm'; it has 'n'"),
        (["--inputs", "absent.npz"], "absent.npz"),
    ],
)
def test_a_bad_argument_is_one_line_and_status_2(chain, arguments, fragment):
    assert_one_line_error(hexglass("run", chain, "--dim", "n=2", *arguments), fragment)


def test_an_open_dimension_names_the_flag_to_give(chain):
    assert_one_line_error(hexglass("run", chain), "--dim n=N")


def test_an_input_of_the_wrong_shape_is_status_2(chain, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.ones((2, 7)))
    assert_one_line_error(hexglass("run", chain, "--inputs", tmp_path / "in.npz"), "[2, 7]", "float32[n,8]")


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs\n", parse(CHAIN).SerializeToString()[:40]])
def test_a_file_that_is_no_model_is_status_2(tmp_path, content):
    (tmp_path / "model.onnx").write_bytes(content)
    assert_one_line_error(hexglass("run", tmp_path / "model.onnx"), "model.onnx is not an ONNX model")


def test_a_model_that_the_cpu_refuses_is_not_blamed_on_the_npu(tmp_path):
    model = save(tmp_path, "g (float[2] x) => (float[2] y) { y = Frobnicate(x) }")
    assert_one_line_error(hexglass("run", model), "cannot load the model", "Frobnicate")


@pytest.mark.parametrize(
    ("location", "fragment"),
    [
        ("absent.onnx", "No such file"),
        ("hf://owner/repo", "hf://owner/repo[@revision]/path.onnx"),
        ("hf://owner/repo/model.onnx", "cannot download hf://owner/repo/model.onnx"),
    ],
)
def test_a_model_that_cannot_be_found_is_status_2(location, fragment):
    assert_one_line_error(hexglass("run", location, env={**os.environ, "HF_HUB_OFFLINE": "1"}), fragment)


def save_with_external_data(folder):
    model = parse("g (float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32), "w"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")


def test_external_data_is_found_beside_the_model(tmp_path):
    save_with_external_data(tmp_path)
    assert hexglass("run", tmp_path / "model.onnx", "--dim", "n=2").returncode == 0
    (tmp_path / "weights.bin").unlink()
    assert_one_line_error(hexglass("run", tmp_path / "model.onnx", "--dim", "n=2"), "weights.bin, which is missing")


def test_external_data_in_the_hub_cache(tmp_path):
    repo, commit = tmp_path / "models--owner--repo", "0" * 40
    blobs, links = repo / "blobs", repo / "snapshots" / commit / "onnx"
    for folder in (blobs, links, repo / "refs"):
        folder.mkdir(parents=True)
    (repo / "refs" / "main").write_text(commit)
    save_with_external_data(blobs)
    for digest, name in enumerate(("model.onnx", "weights.bin")):
        (links / name).symlink_to((blobs / name).rename(blobs / str(digest)))
    arguments = ("run", "hf://owner/repo/onnx/model.onnx", "--dim", "n=2")
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert hexglass(*arguments, env=environment).returncode == 0
    (links / "weights.bin").unlink()
    assert_one_line_error(hexglass(*arguments, env=environment), "cannot download hf://owner/repo/onnx/weights.bin")


def test_names_are_printed_as_text(tmp_path):
    model = parse(CHAIN)
    model.graph.node[0].name = "[/bold]:smile:\x1b[2J"
    onnx.save(model, tmp_path / "[red].onnx")
    result = hexglass(
        "run", tmp_path / "[red].onnx", "--dim", "n=2", "--option", f"cpu_nodes={model.graph.node[0].name}"
    )
    assert "[red].onnx" in result.stdout
    assert r"[/bold]:smile:\x1b[2J" in result.stdout
    assert "\x1b" not in result.stdout


def test_progress_goes_on_while_the_gil_is_held():
    script = """
import ctypes
from hexglass.cli.progress import progress
with progress("Compiling"):
    ctypes.PyDLL(None).getchar()"""
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        while shown.count(b"\r") < 3:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert shown.count(b"Compiling... ") >= 3


def test_native_output_other_than_the_banner_is_passed_on():
    script = """
import ctypes, sys
from hexglass.cli.native_stdout import native_stdout_to
with native_stdout_to(sys.stderr):
    ctypes.CDLL(None).puts(b" # LIBNATIVE: banner\\na dumped tensor")"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("", "a dumped tensor\n")
