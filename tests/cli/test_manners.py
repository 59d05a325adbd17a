"""How the commands behave on a terminal, in a pipe, and towards Ctrl-C."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import onnx
import pytest
from command_line import hexglass, strict_json
from graphs import dense, model, normal, split_by_det
from sessions import saved

from bench import decoders

DENSE = dense()[0]


def narrow(folder, *arguments):
    result = hexglass(
        *arguments, cwd=folder, env={name: value for name, value in os.environ.items() if name != "COLUMNS"}
    )
    assert [line for line in (result.stdout + result.stderr).splitlines() if len(line) > 80] == []
    return result


def test_the_help_is_whole(tmp_path):
    listing = narrow(tmp_path, "-h").stdout.partition("Commands:")[2]
    assert len(listing.strip().splitlines()) == 12
    assert "..." not in listing
    assert "--reference" in narrow(tmp_path, "run", "-h").stdout


@pytest.mark.parametrize("command", ["run", "explain", "compare", "profile"])
def test_a_decoder_of_many_layers_fits_the_screen(tmp_path, command):
    sizes = decoders.Sizes(layers=12, hidden=32, heads=2, kv_heads=1, mlp=32)
    saved(decoders.stock(sizes, 1, 3), tmp_path / "m.onnx")
    result = narrow(tmp_path, command, "m.onnx")
    assert result.returncode == 0, result.stderr
    assert len(result.stdout.splitlines()) < 50
    assert "simulator" in result.stdout


def test_the_summary_is_not_repeated_by_a_raw_warning(tmp_path):
    saved(split_by_det()[0], tmp_path / "m.onnx")
    result = narrow(tmp_path, "explain", "m.onnx", "--html", "page.html", "--option", "report_path=r.json")
    assert result.stderr == ""
    assert re.findall(r"Wrote +(\S+)", result.stdout) == ["page.html", "r.json"]


@pytest.mark.parametrize("arguments", [["run"], ["run", "m.onnx", "--sco", "57"], ["rnu"]])
def test_a_usage_error_is_json_too(arguments):
    result = hexglass(*arguments, "--json")
    assert (result.returncode, strict_json(result.stdout)["ok"]) == (2, False)


@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [("| true", 141, ""), ("> /dev/full", 2, "No space left on device"), (">&-", 2, "standard output is closed")],
)
def test_a_broken_output_is_not_the_models_fault(tmp_path, redirection, status, message):
    line = f"set -o pipefail; {sys.executable} -m hexglass explain {saved(DENSE, tmp_path / 'm.onnx')} {redirection}"
    result = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert result.returncode == status
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == bool(message)


def interrupted(folder, gate, is_ready, *arguments):
    """Sends Ctrl-C once a compile waits at the shim's gate, which is closed when `is_ready()`. It never opens."""
    (folder / "temp").mkdir()
    command = [sys.executable, "-m", "hexglass", *map(str, arguments), "--json"]
    settings = {"env": os.environ | {"TMPDIR": str(folder / "temp")}, "start_new_session": True, "text": True}
    # A shell's background job ignores Ctrl-C, and so would its children.
    settings["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **settings) as process:
        while not (gate.exists() and gate.read_text()):
            assert process.poll() is None, process.communicate()
            if is_ready():
                gate.touch()
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        try:
            stdout, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130, stderr
    assert "Traceback" not in stderr
    assert not list((folder / "temp").glob("hexglass-*"))
    return strict_json(stdout)


def test_ctrl_c_ends_a_compile(tmp_path, shim):
    gate = tmp_path / "gate"
    backend = f"backend_path={shim(gate=gate)['backend_path']}"
    assert interrupted(tmp_path, gate, lambda: True, "run", saved(DENSE, tmp_path / "m.onnx"), "--option", backend) == {
        "ok": False,
        "error": "interrupted",
    }


@pytest.mark.parametrize("command", ["tune", "quantize"])
def test_after_ctrl_c_the_best_so_far_is_written(tmp_path, shim, command):
    gate, trace, output = tmp_path / "gate", tmp_path / "trace", tmp_path / "best"
    backend = f"backend_path={shim(gate=gate, trace=trace)['backend_path']}"
    np.save(tmp_path / "x.npy", [normal(4, 16, seed=seed) for seed in range(8)])

    def has_a_result():
        return trace.exists() and trace.read_text().count("QnnContext_free") >= (2 if command == "tune" else 1)

    flags = "--inputs", tmp_path / "x.npy", "-o", output, "--option", backend
    document = interrupted(tmp_path, gate, has_a_result, command, saved(DENSE, tmp_path / "m.onnx"), *flags)
    assert "Interrupted" in json.dumps(document)
    assert json.loads(output.read_text())["choices"] if command == "tune" else onnx.load(output).graph.node


OPEN = model("g (float[n,16] x) => (float[n,16] y) { y = Tanh(x) }")


@pytest.mark.parametrize("command", ["run", "explain"])
def test_a_dim_past_the_limit_is_refused(tmp_path, command):
    result = hexglass(command, saved(OPEN, tmp_path / "m.onnx"), "--dim", "n=20000000")
    assert result.returncode == 2
    assert "--dim makes input 'x' float32[20000000,16], which is 1.2 GiB; the limit is 1 GiB" in result.stderr


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((10**9,), "wrong shape"), ((10**9, 16), "the limit is 1 GiB"), ((10**6, 1000, 16), "the limit is 4 GiB")],
)
def test_an_input_is_judged_by_its_header(tmp_path, shape, expected):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": shape})
    result = hexglass("run", saved(OPEN, tmp_path / "m.onnx"), "--inputs", tmp_path / "x.npz")
    assert result.returncode == 2
    assert expected in result.stderr
