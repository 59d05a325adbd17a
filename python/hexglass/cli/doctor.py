"""`hexglass doctor`: is this machine set up?"""

import platform
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path

import onnx
import onnxruntime as ort
import typer

import hexglass
from hexglass.base.native import ask
from hexglass.cli import destinations, flags
from hexglass.cli.output import COULD_NOT_WORK, FINE, command_work, print_json, print_rows, print_verdict
from hexglass.cli.progress import progress
from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload
from hexglass.running.agreement import min_sqnr_for
from hexglass.running.cpu_check import CpuCheck, check_against_cpu
from hexglass.running.report import nodes_on
from hexglass.running.wording import describe_executor, describe_placement, describe_target

_TEST_MODEL = """<ir_version: 9, opset_import: ["": 18]>
    doctor (float[4, 16] x, float[16, 8] weights) => (float[4, 8] y) {
        product = MatMul(x, weights)
        y = Relu(product)
    }"""


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    finding: str


def doctor(soc: flags.Soc = None, options: flags.Options = None, as_json: flags.Json = False) -> None:
    """Show versions and libraries, then compile and run a tiny model."""
    checked, problem = None, None
    checks: list[Check] = []
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        workload = prepare_workload(Model(onnx.parser.parse_model(_TEST_MODEL)), {})
        try:
            checks = _device_checks(provider_options.get("backend_path", hexglass.get_qnn_htp_path()))
            checked = check_against_cpu(workload, provider_options, min_sqnr_for(quantised=False), progress)
            problem = _problem(checked)
        except HexglassError as error:
            # The versions are wanted most when nothing works.
            problem = str(error)
    if as_json:
        print_json(_document(checked, problem) | {"checks": list(map(asdict, checks))})
    else:
        print_rows([*_rows(checked), *((c.name, c.finding if c.ok else f"FAILED: {c.finding}") for c in checks)])
        print_verdict("This machine is not set up." if problem else "This machine is set up.", ok=not problem)
    if problem:
        typer.echo(f"error: {problem}", err=True)
    raise typer.Exit(COULD_NOT_WORK if problem else FINE)


def _device_checks(backend_path: str) -> list[Check]:
    """On x86-64 the library is a simulator, which needs no DSP."""
    return [] if platform.machine() == "x86_64" else dsp_checks(Path(backend_path).parent)


def dsp_checks(backend_folder: Path, devices: Path = Path("/dev")) -> list[Check]:
    return [Check(**check) for check in ask("dsp_checks", backend_folder=backend_folder, devices=devices)]


def _problem(checked: CpuCheck) -> str | None:
    for node in nodes_on(checked.report, "cpu"):
        return f"the test model's {node['op_type']} stayed on the CPU: {node['reason']}"
    return next(
        (f"the test model's result is wrong: {output.fault}" for output in checked.outputs if output.fault), None
    )


def versions() -> dict[str, str | None]:
    return {
        "hexglass": hexglass.__version__,
        "python": platform.python_version(),
        "onnxruntime": ort.__version__,
        "onnxruntime-qnn": next((wheel.version for wheel in distributions(name="onnxruntime-qnn")), None),
        "onnx": onnx.__version__,
    }


def _document(checked: CpuCheck | None, problem: str | None) -> dict[str, object]:
    return {
        "ok": not problem,
        "error": problem,
        "versions": versions(),
        "system": platform.platform(),
        "plugin": hexglass.get_library_path(),
        "backend": checked.report["backend"] if checked else None,
        "target": checked.report["target"] if checked else None,
        "sqnr_db": checked.outputs[0].sqnr_db if checked and checked.outputs else None,
    }


def _rows(checked: CpuCheck | None) -> list[tuple[str, str]]:
    rows = [(name, version or "not installed") for name, version in versions().items()]
    rows += [("System", platform.platform()), ("Plugin", hexglass.get_library_path())]
    if checked:
        backend = checked.report["backend"]
        accuracy = "".join(
            f"; SQNR {output.sqnr_db:.1f} dB" for output in checked.outputs if output.sqnr_db is not None
        )
        rows += [
            ("Backend", backend["path"]),
            ("QNN", f"{backend['build_id']}, API {backend['api_version']}"),
            ("Runs on", describe_executor(backend)),
            ("Chip", describe_target(checked.report["target"])),
            ("Test model", describe_placement(checked.report) + accuracy),
        ]
    return rows
