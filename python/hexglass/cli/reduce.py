"""`hexglass reduce`: what is the smallest model that still fails?"""

import json
import platform
from collections import Counter
from pathlib import Path
from typing import Annotated

import onnx
import typer

from hexglass.base.files import user_path
from hexglass.base.outputs import REPORT, Purpose, has_content, holds, start_of
from hexglass.cli import destinations, flags
from hexglass.cli.doctor import versions
from hexglass.cli.output import FINE, MODEL_HAS_PROBLEM, command_work, print_json, print_line, print_verdict
from hexglass.cli.progress import progress
from hexglass.errors import HexglassError
from hexglass.model.loading import Model
from hexglass.model.signature import describe_tensor
from hexglass.running.agreement import default_min_sqnr
from hexglass.running.case_files import CaseFolder, case_command
from hexglass.running.default_session import default_session_note
from hexglass.running.npu import UNCHECKED
from hexglass.running.outcome import Case, Kind
from hexglass.running.wording import counted, describe_executor, describe_target
from hexglass.tools.reducing.search import Finding, Reduction, Settings, reduced

_BUG_REPORT, _REPORT = "bug_report.txt", "report.json"
_LONGEST_SECONDS = 10**6

Folder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", parser=user_path, help="Where to write the reduced model.")
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", help="The time limit of one trial. A longer one is a hang.")
]
Budget = Annotated[
    float, typer.Option("--budget", metavar="SECONDS", help="Search for this long, then write the best so far.")
]


def reduce(
    model: flags.ModelLocation,
    folder: Folder,
    soc: flags.Soc = None,
    dims: flags.Dims = None,
    inputs: flags.Inputs = None,
    options: flags.Options = None,
    min_sqnr: flags.MinSqnr = None,
    timeout: Timeout = 300,
    budget: Budget = 900,
    as_json: flags.Json = False,
) -> None:
    """Shrink a failing model to the smallest that still fails."""
    with command_work(as_json):
        for flag, seconds in (("--timeout", timeout), ("--budget", budget)):
            if not 0 < seconds <= _LONGEST_SECONDS:
                raise HexglassError(f"{flag} takes seconds above 0 and up to {_LONGEST_SECONDS}, not {seconds:g}")
        provider_options = flags.provider_options(soc, options)
        if "report_path" in provider_options:
            raise HexglassError(f"reduce takes no report_path: it writes the report to {folder / _REPORT}")
        workload = flags.load_workload(model, dims, inputs)
        _case_folder(folder).check(destinations.check_outputs(workload.files, provider_options))
        settings = Settings(
            {**UNCHECKED, **provider_options}, flags.sqnr_threshold(min_sqnr, workload.model), timeout, budget
        )
        with reduced(workload, settings, progress) as reduction:
            if reduction:
                _write(folder, reduction, settings)
        # Any other failure could take this process with it.
        is_wrong = reduction and reduction.original.failure.kind is Kind.WRONG_RESULT
        note = default_session_note(workload, provider_options, progress) if is_wrong else None
    if as_json:
        print_json(_document(model, folder, reduction, settings) | {"default_session": note})
    else:
        if reduction:
            *facts, command = _account(folder, reduction, settings)
            for line in facts:
                print_line(line)
            print_line(command, wraps=False)
        if note:
            print_line(note)
        print_verdict(_verdict(folder, reduction), ok=not reduction)
    raise typer.Exit(MODEL_HAS_PROBLEM if reduction else FINE)


def _case_folder(folder: Path) -> CaseFolder:
    def is_bug_report(path: Path) -> bool:
        return start_of(path).startswith(b"Failure ") and holds(path, b"\nReproduce  hexglass run ")

    def vouches_for(proto: onnx.ModelProto) -> bool:
        path = folder / _BUG_REPORT
        if not (has_content(path) and is_bug_report(path)):
            return False
        rows = [line.split(maxsplit=1) for line in path.read_text(errors="replace").splitlines()]
        case = Case(Model(proto), {})
        return ["Nodes", _op_types(case)] in rows and ["Weights", _listed(_weights(case))] in rows

    texts = {_BUG_REPORT: Purpose("a bug report that Hexglass wrote", is_bug_report), _REPORT: REPORT}
    return CaseFolder(folder, texts, vouches_for)


def _write(folder: Path, reduction: Reduction, settings: Settings) -> None:
    best = reduction.best
    lines = [*_account(Path(), reduction, settings), "", *_environment(best)]
    texts = {
        _BUG_REPORT: "\n".join(lines) + "\n",
        _REPORT: json.dumps(best.outcome.report, indent=2) if best.outcome.report else None,
    }
    _case_folder(folder).write(best.case.model, best.case.sample, best.outcome.expected, best.outcome.actual, texts)


def _command(folder: Path, best: Finding, min_sqnr: float) -> str:
    # A piece of a quantised model may be all floats, and then has another default.
    is_default = min_sqnr == default_min_sqnr(best.case.model)
    threshold = [] if is_default else [f"--min-sqnr={min_sqnr!r}"]
    return case_command("run", folder, best.case.sample, best.options, *threshold)


def _account(folder: Path, reduction: Reduction, settings: Settings) -> list[str]:
    best = reduction.best
    first_line, *more_lines = best.failure.message.splitlines() or [""]
    search = f"{counted(reduction.trials, 'trial')} in {reduction.seconds:.1f} s"
    return _aligned(
        [
            ("Failure", f"{best.failure.kind}: {first_line}"),
            *(("", line) for line in more_lines),
            ("Nodes", _op_types(best.case)),
            ("Inputs", _listed(_inputs(best.case))),
            ("Weights", _listed(_weights(best.case))),
            ("Options", ", ".join(f"{key}={value}" for key, value in best.options.items()) or "none"),
            ("Search", f"{search}, from {counted(_node_count(reduction.original), 'node')}"),
            ("Reproduce", _command(folder, best, settings.min_sqnr)),
        ]
    )


def _environment(best: Finding) -> list[str]:
    rows = [(name, version or "not installed") for name, version in versions().items()]
    rows.append(("System", platform.platform()))
    if report := best.outcome.report:
        rows += [
            ("QNN", f"{report['backend']['build_id']}, API {report['backend']['api_version']}"),
            ("Chip", describe_target(report["target"])),
            ("Runs on", describe_executor(report["backend"])),
        ]
    return _aligned(rows)


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    width = max(len(label) for label, _ in rows)
    return [f"{label:{width}}  {text}" for label, text in rows]


def _op_types(case: Case) -> str:
    counts = Counter(node.op_type for node in case.model.proto.graph.node)
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())


def _inputs(case: Case) -> dict[str, str]:
    return {name: describe_tensor(array.dtype, array.shape) for name, array in case.sample.items()}


def _weights(case: Case) -> dict[str, str]:
    return {
        tensor.name: describe_tensor(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), tensor.dims)
        for tensor in case.model.proto.graph.initializer
    }


def _listed(tensors: dict[str, str], most: int = 6) -> str:
    entries = [f"{name} {tensor}" for name, tensor in tensors.items()]
    more = f" and {len(entries) - most} more" if len(entries) > most else ""
    return (", ".join(entries[:most]) or "none") + more


def _node_count(finding: Finding) -> int:
    return len(finding.case.model.proto.graph.node)


def _verdict(folder: Path, reduction: Reduction | None) -> str:
    if reduction is None:
        return "Nothing to reduce: the model compiles, runs and agrees with the CPU."
    caveat = f" It may not be the smallest: {reduction.shortfall}." if reduction.shortfall else ""
    nodes = counted(_node_count(reduction.best), "node")
    return f"Reduced the {reduction.best.failure.kind} to {nodes}; see {folder / _BUG_REPORT}.{caveat}"


def _document(model: str, folder: Path, reduction: Reduction | None, settings: Settings) -> dict[str, object]:
    document: dict[str, object] = {"ok": not reduction, "verdict": _verdict(folder, reduction), "model": model}
    if reduction is None:
        return {**document, "failure": None}
    best = reduction.best
    return {
        **document,
        "failure": {"kind": best.failure.kind, "stage": best.failure.stage, "message": best.failure.message},
        "original_message": reduction.original.failure.message,
        "original_nodes": _node_count(reduction.original),
        "nodes": [{"name": node.name, "op_type": node.op_type} for node in best.case.model.proto.graph.node],
        "inputs": _inputs(best.case),
        "weights": _weights(best.case),
        "options": best.options,
        "folder": str(folder),
        "command": _command(folder, best, settings.min_sqnr),
        "trials": reduction.trials,
        "seconds": reduction.seconds,
        "shortfall": reduction.shortfall,
    }
