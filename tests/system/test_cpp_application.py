"""The example application with the installed plugin, on this machine and on ARM64 under qemu-user."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from builds import BUILD, ROOT
from graphs import dense
from sessions import assert_like_cpu, saved

import hexglass

DENSE = dense()[0]
ARM64_PACKAGES = BUILD / "arm64-packages"
# ONNX Runtime crashes on an ARM64 machine that describes itself as x86-64.
ONE_ARM_CORE = {
    "proc/cpuinfo": "processor : 0\nFeatures : fp asimd\nCPU implementer : 0x41\nCPU architecture : 8\n"
    "CPU variant : 0x0\nCPU part : 0xd08\nCPU revision : 3\n",
    "sys/devices/system/cpu/possible": "0\n",
    "sys/devices/system/cpu/present": "0\n",
}


def cmake(*arguments):
    subprocess.run([Path(sys.executable).with_name("cmake"), *arguments], check=True, capture_output=True)


def built_example(folder, ort_package, *settings):
    """ONNX Runtime's wheel has its library under the full version only."""
    [library] = ort_package.glob("capi/libonnxruntime.so.*")
    for name in "libonnxruntime.so", "libonnxruntime.so.1":
        (folder / name).symlink_to(library)
    paths = [f"-DCMAKE_INCLUDE_PATH={BUILD / 'deps/onnxruntime-cpp'}", f"-DCMAKE_LIBRARY_PATH={folder}"]
    cmake("-S", ROOT / "examples/cpp", "-B", folder / "build", *paths, *settings)
    cmake("--build", folder / "build")
    return folder / "build/run_model"


def emulator(root):
    for name, text in ONE_ARM_CORE.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    return ["qemu-aarch64", "-L", root]


def test_the_example_runs_a_model_with_the_installed_plugin(tmp_path):
    cmake("--install", BUILD / "release", "--prefix", tmp_path / "prefix")
    [plugin] = [path for path in (tmp_path / "prefix").rglob("*") if path.is_file()]
    command = [built_example(tmp_path, Path(ort.__file__).parent), plugin, saved(DENSE, tmp_path / "m.onnx")]
    result = subprocess.run([*command, f"backend_path={hexglass.get_qnn_htp_path()}"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    numbers = np.loadtxt(result.stdout.splitlines()).reshape(4, 16)
    assert_like_cpu([numbers], DENSE, {"x": np.ones((4, 16), "f")})


@pytest.mark.parametrize("has_dsp", [False, True])
def test_the_arm64_wheel_registers_and_says_what_it_lacks(tmp_path, has_dsp):
    [wheel] = (BUILD / "arm64-wheel").glob("hexglass-*-py3-none-manylinux_2_34_aarch64.whl")
    with zipfile.ZipFile(wheel) as archive:
        plugin = archive.extract("hexglass/libhexglass.so", tmp_path)
    example = built_example(tmp_path, ARM64_PACKAGES / "onnxruntime", "--toolchain", ROOT / "cmake/arm64.cmake")
    backend = f"backend_path={ARM64_PACKAGES / 'onnxruntime_qnn/libQnnHtp.so'}"
    command = [*emulator(tmp_path / "root"), example, plugin, saved(DENSE, tmp_path / "m.onnx"), backend]
    if has_dsp:
        # The emulator looks for a file in its own root first.
        (tmp_path / "root/dev").mkdir()
        (tmp_path / "root/dev/fastrpc-cdsp").touch()
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    assert ("cannot start" if has_dsp else "offers no device: there is no /dev/fastrpc-cdsp") in result.stderr
