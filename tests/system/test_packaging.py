"""The last commit, built from its git URL and installed in a clean environment, as a user gets it.

HEXGLASS_WHEEL names a wheel to take instead.
"""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from command_line import save, strict_json

import hexglass


def test_the_wheel_works_outside_the_checkout(pytestconfig, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "QNN_SDK_ROOT")}
    # Optimising would take minutes, and the other tests have such a build.
    environment["SKBUILD_CMAKE_BUILD_TYPE"] = "None"

    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    pip = (sys.executable, "-m", "pip")
    if not (wheel := os.environ.get("HEXGLASS_WHEEL")):
        run(*pip, "wheel", "--no-deps", f"git+{pytestconfig.rootpath.as_uri()}")
        (wheel,) = tmp_path.glob("hexglass-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        not_python = {
            name for name in archive.namelist() if not name.endswith((".py", "/")) and "dist-info" not in name
        }
    templates = {name for name in not_python if name.startswith("hexglass/pages/templates/")}
    assert not_python - templates == {"hexglass/libhexglass.so", "hexglass/py.typed"}

    clean = tmp_path / "clean"
    run(sys.executable, "-m", "venv", "--without-pip", clean)
    run(*pip, "--python", clean / "bin" / "python", "install", "--no-compile", wheel)
    doctor = strict_json(run(clean / "bin" / "hexglass", "doctor", "--json"))
    assert Path(doctor["plugin"]).is_relative_to(clean)
    assert Path(doctor["backend"]["path"]).is_relative_to(clean)
    model = save(tmp_path, "g (float[8] x) => (float[8] y) { y = Tanh(x) }")
    # With backend_type given, the plugin looks for Qualcomm's library by itself.
    assert "Agrees with the CPU" in run(clean / "bin" / "hexglass", "run", model, "--option", "backend_type=htp")
    run(clean / "bin" / "hexglass", "explain", model, "--html", "page.html")
    assert "Every node runs on the NPU" in (tmp_path / "page.html").read_text()


def test_the_plugin_needs_no_newer_system_than_qualcomms_libraries():
    """The limits are those of manylinux_2_34."""
    symbols = subprocess.check_output(["objdump", "-p", hexglass.get_library_path()], text=True)
    needed = re.findall(r"(GLIBC|GLIBCXX|CXXABI|GCC)_([\d.]+)", symbols)
    limits = {"GLIBC": [2, 34], "GLIBCXX": [3, 4, 29], "CXXABI": [1, 3, 13], "GCC": [7, 0, 0]}
    assert needed
    assert [each for each in needed if list(map(int, each[1].split("."))) > limits[each[0]]] == []
