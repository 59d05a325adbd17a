from pathlib import Path

import onnxruntime as ort
from command_line import hexglass, strict_json

from hexglass.cli.doctor import dsp_checks


def test_a_healthy_machine():
    result = hexglass("doctor")
    assert (result.returncode, result.stderr) == (0, "")
    for fact in (ort.__version__, "libhexglass.so", "libQnnHtp.so", "simulator", "2 on the NPU", "is set up"):
        assert fact in result.stdout


def test_json_names_the_libraries_and_the_chip():
    document = strict_json(hexglass("doctor", "--soc", "SM8650", "--json").stdout)
    assert (document["ok"], document["target"]["name"]) == (True, "SM8650")
    assert Path(document["backend"]["path"]).is_file()
    assert document["sqnr_db"] > 40


def test_a_missing_backend_is_status_2_and_versions_are_still_shown(tmp_path):
    result = hexglass("doctor", "--option", f"backend_path={tmp_path}/libQnnHtp.so")
    assert result.returncode == 2
    assert ort.__version__ in result.stdout
    assert "is not set up" in result.stdout
    assert "backend_path" in result.stderr


def test_running_on_the_cpu_is_not_health():
    result = hexglass("doctor", "--option", "cpu_nodes=y", "--json")
    assert result.returncode == 2
    assert "Relu stayed on the CPU" in strict_json(result.stdout)["error"]


def test_the_checks_for_a_device(tmp_path, monkeypatch):
    monkeypatch.delenv("ADSP_LIBRARY_PATH", raising=False)
    access, rpc, search = dsp_checks(tmp_path, devices=tmp_path)
    assert (access.ok, rpc.ok, search.ok) == (False, False, False)
    assert "needs a real DSP" in access.finding
    for name in "fastrpc-cdsp", "libQnnHtpV73Skel.so":
        (tmp_path / name).touch()
    assert [check.ok for check in dsp_checks(tmp_path, devices=tmp_path)] == [True, False, True]
    monkeypatch.setenv("ADSP_LIBRARY_PATH", "/no/such;/nor/this")
    assert "set ADSP_LIBRARY_PATH" in dsp_checks(tmp_path, devices=tmp_path)[2].finding
