"""Runs on Linux, and calls the Windows wheel under Wine. `make test-windows` installs that."""

import subprocess

import numpy as np
from builds import ROOT
from command_line import hexglass
from graphs import dense
from sessions import STRICT, assert_like_cpu, open_session, saved

DENSE, FEED = dense()


def on_windows(folder, *arguments):
    result = subprocess.run([ROOT / "tools" / "wine-python", *arguments], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_a_model_from_linux_gives_the_same_bits_on_windows(tmp_path):
    assert hexglass("compile", saved(DENSE, tmp_path / "m.onnx"), "-o", tmp_path / "c.onnx").returncode == 0
    np.save(tmp_path / "x.npy", FEED["x"])
    script = "import hexglass, numpy as n; n.save('y', hexglass.session('c.onnx').run(None, {'x': n.load('x.npy')})[0])"
    on_windows(tmp_path, "-c", script)
    [here] = open_session(tmp_path / "c.onnx", STRICT).run(None, FEED)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), here)


def test_a_model_from_windows_runs_on_linux(tmp_path):
    saved(DENSE, tmp_path / "m.onnx")
    script = (
        "import subprocess, sys; subprocess.run([rf'{sys.prefix}\\Scripts\\hexglass.exe', *sys.argv[1:]], check=True)"
    )
    on_windows(tmp_path, "-c", script, "compile", "m.onnx", "-o", "c.onnx")
    assert_like_cpu(open_session(tmp_path / "c.onnx", STRICT).run(None, FEED), DENSE, FEED)
