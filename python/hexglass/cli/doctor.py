"""`hexglass doctor`: is this machine set up?"""

import platform
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

import onnx
import onnxruntime as ort
import typer

import hexglass
from hexglass.agreement import FLOAT_MIN_SQNR
from hexglass.cli import destinations, flags
from hexglass.cli.output import COULD_NOT_WORK, FINE, command_work, print_json, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.dsp import Check, dsp_checks
from hexglass.errors import HexglassError
from hexglass.models import Model
from hexglass.report import nodes_on
from hexglass.trial import Trial, run_trial
from hexglass.wording import describe_executor, describe_placement, describe_target
from hexglass.workload import prepare_workload

_TEST_MODEL = """<ir_version: 9, opset_import: ["": 18]>
    doctor (float[4, 16] x, float[16, 8] weights) => (float[4, 8] y) {
        product = MatMul(x, weights)
        y = Relu(product)
    }"""


def doctor(soc: flags.Soc = None, options: flags.Options = None, as_json: flags.Json = False) -> None:
    """Show versions and libraries, then compile and run a tiny model."""
    trial, problem = None, None
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        checks = _device_checks(provider_options.get("backend_path", hexglass.get_qnn_htp_path()))
        workload = prepare_workload(Model(onnx.parser.parse_model(_TEST_MODEL)), {})
        try:
            trial = run_trial(workload, provider_options, FLOAT_MIN_SQNR, progress)
            problem = _problem(trial)
        except HexglassError as error:
            # The versions are wanted most when nothing works.
            problem = str(error)
    if as_json:
        print_json(_document(trial, problem) | {"checks": list(map(asdict, checks))})
    else:
        print_rows([*_rows(trial), *((c.name, c.finding if c.ok else f"FAILED: {c.finding}") for c in checks)])
        print_verdict("This machine is not set up." if problem else "This machine is set up.", ok=not problem)
    if problem:
        typer.echo(f"error: {problem}", err=True)
    raise typer.Exit(COULD_NOT_WORK if problem else FINE)


def _device_checks(backend_path: str) -> list[Check]:
    """On x86-64 the library is a simulator, which needs no DSP."""
    return [] if platform.machine() == "x86_64" else dsp_checks(Path(backend_path).parent)


def _problem(trial: Trial) -> str | None:
    for node in nodes_on(trial.report, "cpu"):
        return f"the test model's {node['op_type']} stayed on the CPU: {node['reason']}"
    return next((f"the test model's result is wrong: {output.fault}" for output in trial.outputs if output.fault), None)


def versions() -> dict[str, str | None]:
    return {
        "hexglass": hexglass.__version__,
        "python": platform.python_version(),
        "onnxruntime": ort.__version__,
        "onnxruntime-qnn": next((wheel.version for wheel in distributions(name="onnxruntime-qnn")), None),
        "onnx": onnx.__version__,
    }


def _document(trial: Trial | None, problem: str | None) -> dict[str, object]:
    return {
        "ok": not problem,
        "error": problem,
        "versions": versions(),
        "system": platform.platform(),
        "plugin": hexglass.get_library_path(),
        "backend": trial.report["backend"] if trial else None,
        "target": trial.report["target"] if trial else None,
        "sqnr_db": trial.outputs[0].sqnr_db if trial and trial.outputs else None,
    }


def _rows(trial: Trial | None) -> list[tuple[str, str]]:
    rows = [(name, version or "not installed") for name, version in versions().items()]
    rows += [("System", platform.platform()), ("Plugin", hexglass.get_library_path())]
    if trial:
        backend = trial.report["backend"]
        accuracy = "".join(f"; SQNR {output.sqnr_db:.1f} dB" for output in trial.outputs if output.sqnr_db is not None)
        rows += [
            ("Backend", backend["path"]),
            ("QNN", f"{backend['build_id']}, API {backend['api_version']}"),
            ("Runs on", describe_executor(backend)),
            ("Chip", describe_target(trial.report["target"])),
            ("Test model", describe_placement(trial.report) + accuracy),
        ]
    return rows
