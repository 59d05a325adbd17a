"""python -m bench.versions: runs a part of the tests on pairs of ONNX Runtime and Qualcomm's wheel."""

import os
import subprocess
import sys
from pathlib import Path

PAIRS = [
    *((runtime, "2.7.0") for runtime in ("1.24.4", "1.28.0", "1.32.0")),
    *(("1.32.0", wheel) for wheel in ("2.6.0", "2.5.0")),
    ("1.24.4", "2.3.0"),
]
_TESTS = ["ops/test_common_layers", "ops/test_speed"] + [
    f"runtime/test_{name}" for name in ("placement", "shapes", "cache", "compile_failures")
]
_FOLDER = Path("build/versions").resolve()
_SHOW = "import onnxruntime, onnxruntime_qnn; print(onnxruntime.__version__, onnxruntime_qnn.__version__)"


def _installed(package: str, version: str) -> str:
    target = _FOLDER / f"{package}-{version}"
    if not target.exists():
        command = ["install", "--quiet", "--no-deps", "--target", str(target), f"{package}=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *command], check=True)
    return str(target)


def main() -> int:
    print("| ONNX Runtime | `onnxruntime-qnn` | Tests |\n|---|---|---|")
    failures = 0
    for runtime, wheel in PAIRS:
        folders = [_installed("onnxruntime", runtime), _installed("onnxruntime-qnn", wheel)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([*folders, *filter(None, sys.path)])}
        seen = subprocess.check_output([sys.executable, "-c", _SHOW], env=environment, text=True).split()
        command = [sys.executable, "-m", "pytest", "-q", *(f"tests/{name}.py" for name in _TESTS)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        (_FOLDER / f"{runtime}-{wheel}.log").write_text(result.stdout)
        print("|", " | ".join([*seen, result.stdout.splitlines()[-1].partition(" in ")[0]]), "|", flush=True)
        failures += result.returncode != 0
    return failures


if __name__ == "__main__":
    sys.exit(main())
