"""python -m bench.calls [MODEL] [KEY=VALUE ...]: where the two providers' calls to QNN differ.

It needs the shim of `make build`. Each provider creates a session, runs it once, and ends it.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import onnx
import typer

import hexglass
from bench.measure import HEXGLASS, INCUMBENT
from hexglass.model.loading import load_model
from hexglass.model.random_inputs import complete_sample

_ROOT = Path(__file__).resolve().parent.parent
_TWO_PARTITIONS = """<ir_version: 9, opset_import: ["": 18]>
    g (float[3, 2, 2] x) => (float[3] y) { t = Tanh(x)  d = Det(t)  y = Abs(d) }"""
_APPLICATION = """
import sys, numpy, onnxruntime
from bench.worker import create_session
provider, model, inputs, *options = sys.argv[1:]
session = create_session(provider, model, onnxruntime.SessionOptions(), dict(each.split("=", 1) for each in options))
session.run(None, dict(numpy.load(inputs)))
del session
"""


def calls_of(provider: str, model: Path, options: list[str], folder: Path) -> Counter[str]:
    trace, shim = folder / f"{provider}.txt", folder / "libQnnHtp.so"
    environment = os.environ | {
        "SHIM_BACKEND": hexglass.get_qnn_htp_path(),
        "SHIM_TRACE": str(trace),
        "SHIM_DEVICE": os.devnull,
        "LD_LIBRARY_PATH": hexglass.LIB_DIR_FULL_PATH,
    }
    arguments = [provider, str(model), str(folder / "inputs.npz"), f"backend_path={shim}", "soc_model=60", *options]
    subprocess.run(
        [sys.executable, "-c", _APPLICATION, *arguments], env=environment, cwd=_ROOT, stdout=sys.stderr, check=True
    )
    return Counter(trace.read_text().splitlines())


def main(
    arguments: Annotated[list[str] | None, typer.Argument(help="A model with fixed shapes, and options.")] = None,
) -> None:
    """Prints each call, with the numbers of its settings, that the providers make a different number of times."""
    options = [each for each in arguments or () if "=" in each]
    with tempfile.TemporaryDirectory(prefix="hexglass-") as scratch:
        folder = Path(scratch)
        onnx.save(onnx.parser.parse_model(_TWO_PARTITIONS), folder / "model.onnx")
        model = next((Path(each).resolve() for each in arguments or () if "=" not in each), folder / "model.onnx")
        np.savez(folder / "inputs.npz", allow_pickle=False, **complete_sample(load_model(model), {}))
        # The other provider knows the backend by its file's name.
        (folder / "libQnnHtp.so").symlink_to(_ROOT / "build/release/tests/libshim_backend.so")
        (folder / "libQnnSystem.so").symlink_to(Path(hexglass.LIB_DIR_FULL_PATH, "libQnnSystem.so"))
        ours, theirs = (calls_of(provider, model, options, folder) for provider in (HEXGLASS, INCUMBENT))
    print("| Call and settings | Hexglass | onnxruntime-qnn |\n| --- | --- | --- |")
    for call in sorted(ours | theirs):
        if ours[call] != theirs[call]:
            print(f"| `{call}` | {ours[call]} | {theirs[call]} |")
    print(f"\n{sum(ours[call] == theirs[call] for call in ours)} other kinds of call are made equally often.")


if __name__ == "__main__":
    typer.run(main)
