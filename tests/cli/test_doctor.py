import os
import re
import subprocess
import sys
from pathlib import Path

import onnxruntime as ort
import pytest
from builds import ROOT, shim_path
from command_line import hexglass, strict_json

from hexglass.cli.doctor import dsp_checks
from hexglass.tools.examining.document import anonymous_document


def test_a_healthy_machine():
    result = hexglass("doctor")
    assert (result.returncode, result.stderr) == (0, "")
    for fact in (ort.__version__, "libhexglass.so", "libQnnHtp.so", "simulator", "5 on the NPU", "is set up"):
        assert fact in result.stdout


def test_json_names_the_libraries_and_the_chip():
    document = strict_json(hexglass("doctor", "--soc", "SM8650", "--json").stdout)
    assert (document["ok"], document["target"]["name"]) == (True, "SM8650")
    assert Path(document["backend"]["path"]).is_file()
    assert document["sqnr_db"] > 30


def test_a_missing_backend_is_status_2_and_versions_are_still_shown(tmp_path):
    result = hexglass("doctor", "--option", f"backend_path={tmp_path}/libQnnHtp.so")
    assert result.returncode == 2
    assert ort.__version__ in result.stdout
    assert "is not set up" in result.stdout
    assert "backend_path" in result.stderr


def test_running_on_the_cpu_is_not_health():
    result = hexglass("doctor", "--option", "cpu_nodes=product", "--json")
    assert result.returncode == 2
    assert "stayed on the CPU" in strict_json(result.stdout)["error"]


def test_a_chip_without_floats_is_healthy():
    assert hexglass("doctor", "--soc", "SM7325").returncode == 0


def skeleton(folder, content=b"\x7fELF ours"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "libQnnHtpV73Skel.so").write_bytes(content)
    return folder


@pytest.fixture
def no_dsp_path(monkeypatch):
    for name in "ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH":
        monkeypatch.delenv(name, raising=False)


@pytest.mark.usefixtures("no_dsp_path")
def test_the_checks_for_a_device(tmp_path):
    access, rpc, search = dsp_checks(tmp_path, devices=tmp_path)
    assert (access.ok, rpc.ok, search.ok) == (False, False, False)
    assert "needs a real DSP" in access.finding
    assert "set ADSP_LIBRARY_PATH" in search.finding
    (tmp_path / "fastrpc-cdsp").touch()
    assert [check.ok for check in dsp_checks(skeleton(tmp_path), devices=tmp_path)] == [True, False, True]
    assert "is no library" in dsp_checks(skeleton(tmp_path, b""))[2].finding


@pytest.mark.usefixtures("no_dsp_path")
def test_the_skeletons_of_the_sdk_are_found(tmp_path):
    folder = skeleton(tmp_path / "lib/hexagon-v73/unsigned")
    search = dsp_checks(tmp_path / "lib/aarch64-oe-linux-gcc11.2")[2]
    assert (search.ok, search.finding.split()[0]) == (True, str(folder))


@pytest.mark.usefixtures("no_dsp_path")
@pytest.mark.parametrize("variable", ["ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"])
def test_a_path_that_is_set_already(tmp_path, monkeypatch, variable):
    ours = skeleton(tmp_path / "ours")
    monkeypatch.setenv(variable, "/no/such")
    assert dsp_checks(ours)[2].finding.startswith(f"/no/such;{ours} has")
    monkeypatch.setenv(variable, str(skeleton(tmp_path / "old", b"\x7fELF old")))
    assert dsp_checks(ours)[2].finding.startswith(f"{variable} leads to {tmp_path / 'old'}")


def test_the_full_examination(tmp_path):
    result = hexglass("doctor", "--full", cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("skipped: it needs a device") == 3
    text = (tmp_path / "hexglass-doctor.json").read_text()
    assert not re.search(r"/\w", text)
    document = strict_json(text)
    assert [each["verdict"] for each in document["features"]] == ["right", "skipped", "skipped", "right"]
    for guard in document["guards"]:
        assert guard["with"]["verdict"] in ("right", "skipped")
        assert not guard["wrong_on_simulator"] or guard["without"]["verdict"] != "right"
    documented = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "rewrites.md").read_text(), re.MULTILINE)
    assert {each["name"] for each in document["rewrites"] if each["with"]["is_applied"]} == set(documented)
    for each in document["rewrites"]:
        assert (each["with"]["verdict"], each["without"]["is_applied"], each["with"]["microseconds"]) == (
            "right",
            False,
            None,
        )


@pytest.mark.parametrize("name", ["Shared memory", "Power modes"])
def test_the_trials_that_need_a_device_pass_on_the_fake_one(device, name):
    script = f"""
from hexglass.tools.examining.features import FEATURES
next(each for each in FEATURES if each.name == {name!r}).trial({{"backend_path": {str(shim_path())!r}}})"""
    environment = os.environ | {"LD_LIBRARY_PATH": str(shim_path().parent / "device")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert any(call.startswith("register" if name == "Shared memory" else "vote") for call in device.calls())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "The backend '/srv/ann lee/libQnnHtp.so' cannot open /dev/fastrpc-cdsp.",
            "The backend 'libQnnHtp.so' cannot open /dev/fastrpc-cdsp.",
        ),
        (r"C:\Users\Sean O'Brien\QnnHtp.dll: not found", "QnnHtp.dll: not found"),
        ("/home/sean o'brien has libQnnHtpV*Skel.so", "<path> has libQnnHtpV*Skel.so"),
        ("Searched '/opt/ann', '/srv/lee' and more", "Searched '<path>', '<path>' and more"),
        ("Mismatched elements: 3 / 64 (4%)", "Mismatched elements: 3 / 64 (4%)"),
    ],
)
def test_the_file_names_nobody_and_keeps_its_findings(monkeypatch, text, expected):
    monkeypatch.setenv("HOME", "/home/sean o'brien")
    document = strict_json(anonymous_document({"checks": [{"finding": text}], "sqnr_db": float("inf")}))
    assert document["checks"] == [{"finding": expected}]


def test_a_machine_that_is_not_set_up_still_gets_its_file(tmp_path):
    result = hexglass(
        "doctor", "--full", "-o", tmp_path / "d.json", "--option", f"backend_path={tmp_path}/libQnnHtp.so"
    )
    assert result.returncode == 2
    assert "backend_path" in strict_json((tmp_path / "d.json").read_text())["error"]
