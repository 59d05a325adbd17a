"""`hexglass doctor`: is this machine set up?"""

import platform
from dataclasses import asdict, dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated

import onnx
import onnxruntime as ort
import typer

import hexglass
from hexglass.base.files import user_path
from hexglass.base.native import ask
from hexglass.base.outputs import write_output
from hexglass.cli import destinations, flags
from hexglass.cli.output import (
    COULD_NOT_WORK,
    FINE,
    MODEL_HAS_PROBLEM,
    command_work,
    print_error,
    print_json,
    print_rows,
    print_verdict,
)
from hexglass.cli.progress import progress, progress_bar
from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.workload import prepare_workload
from hexglass.running.agreement import min_sqnr_for
from hexglass.running.cpu_check import CpuCheck, check_against_cpu
from hexglass.running.report import nodes_on
from hexglass.running.wording import counted, describe_executor, describe_placement, describe_target
from hexglass.tools.examining.document import EXAMINATION, anonymous_document
from hexglass.tools.examining.examination import examine
from hexglass.tools.examining.phrases import summary_rows

# Quantised, so that every chip runs it.
_TEST_MODEL = """<ir_version: 9, opset_import: ["": 18]>
    doctor (uint8[4, 16] x, uint8[16, 8] weights) => (float[4, 8] y)
    <float step = {0.01}, float wide = {0.1}, uint8 zero = {128}> {
        a = DequantizeLinear(x, step, zero)
        b = DequantizeLinear(weights, step, zero)
        product = MatMul(a, b)
        stored = QuantizeLinear(product, wide, zero)
        y = DequantizeLinear(stored, wide, zero)
    }"""
_DEFAULT_FILE = Path("hexglass-doctor.json")
Full = Annotated[bool, typer.Option("--full", help="Also try guards, rewrites and features, and write a file.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", parser=user_path, help=f"For --full. Default: {_DEFAULT_FILE}."),
]


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    finding: str


def doctor(
    soc: flags.Soc = None,
    options: flags.Options = None,
    full: Full = False,
    output: Output = None,
    as_json: flags.Json = False,
) -> None:
    """Check that this machine is set up."""
    checked, problem, examination = None, None, None
    checks: list[Check] = []
    with command_work(as_json), destinations.provider_options(soc, options) as provider_options:
        if output and not full:
            raise HexglassError("--output names the file of --full")
        output = output or _DEFAULT_FILE
        if full:
            destinations.check_outputs([], provider_options, (output, EXAMINATION))
        workload = prepare_workload(Model(onnx.parser.parse_model(_TEST_MODEL)), {})
        try:
            checks = _device_checks(provider_options.get("backend_path", hexglass.get_qnn_htp_path()))
            whole = {"offload_graph_io_quantization": "0", **provider_options}
            checked = check_against_cpu(workload, whole, min_sqnr_for(quantised=False), progress)
            problem = _problem(checked)
        except HexglassError as error:
            # The versions are wanted most when nothing works.
            problem = str(error)
        document = _document(checked, problem) | {"checks": list(map(asdict, checks))}
        if full and checked and not problem:
            examination = examine(checked.report, provider_options, progress_bar)
            document |= {"ok": not examination.faults(), **asdict(examination)}
        if full:
            write_output(output, EXAMINATION, anonymous_document(document))
    faults = examination.faults() if examination else []
    if as_json:
        print_json(document | ({"file": str(output)} if full else {}))
    else:
        rows = [*_rows(checked), *((c.name, c.finding if c.ok else f"FAILED: {c.finding}") for c in checks)]
        rows += summary_rows(examination) if examination else []
        print_rows([*rows, *([("Wrote", str(output))] if full else []), *(("FAILED", fault) for fault in faults)])
        verdict = "This machine is not set up." if problem else "This machine is set up."
        print_verdict(
            f"FAILED: {counted(len(faults), 'trial')}. Please report the file." if faults else verdict,
            ok=not (problem or faults),
        )
    if problem:
        print_error(problem)
    raise typer.Exit(COULD_NOT_WORK if problem else MODEL_HAS_PROBLEM if faults else FINE)


def _device_checks(backend_path: str) -> list[Check]:
    return [] if ask("is_simulator") else dsp_checks(Path(backend_path).parent)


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
