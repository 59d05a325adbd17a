"""The folder that a test leaves: its last model, with inputs, outputs, report and QNN graph."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from hexglass.base.outputs import REPORT, Purpose, start_of
from hexglass.errors import HexglassError
from hexglass.model.random_inputs import complete_sample
from hexglass.model.signature import Sample
from hexglass.running.case_files import CaseFolder, case_command
from hexglass.running.cpu import CpuSession
from hexglass.running.report import Report
from hexglass.testing.harness import Attempt

_LONGEST_NAME = 100
_QNN_GRAPH = Purpose("a graph that Hexglass wrote", lambda path: start_of(path).startswith(b"partition 0\n"))


def leave_artifacts(attempt: Attempt, root: Path, test_id: str) -> str:
    """Returns the line to show: the command that looks into the model, or why there are no files."""
    folder = root / _folder_name(test_id)
    try:
        inputs, expected = _reference(attempt)
        report = attempt.report
        texts = {
            "report.json": json.dumps(report, indent=2) if report else None,
            "qnn_graph.txt": _qnn_graph(report) if report else None,
        }
        _make_ignored_folder(root)
        # The digest in the folder's name shows that this test made it.
        case = CaseFolder(folder, {"report.json": REPORT, "qnn_graph.txt": _QNN_GRAPH}, vouches_for=lambda _: True)
        case.write(attempt.model, inputs, expected, attempt.actual, texts)
        return case_command("compare", folder, inputs, attempt.options)
    except Exception as error:  # From a hook, it would end the whole run and hide the test's own failure.
        return f"could not write {folder}: {error}"


def _folder_name(test_id: str) -> str:
    """The digest keeps apart tests whose names differ only in their file, their case or what is cleaned away."""
    name = re.sub(r"[^\w.]+", "-", test_id.partition("::")[2], flags=re.ASCII).strip("-.")
    return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(ascii(test_id).encode()).hexdigest()[:8]}"


def _reference(attempt: Attempt) -> tuple[Sample, Sample]:
    """Inputs, random for a session that never ran, and the CPU's outputs. A broken model has what can be had."""
    inputs: Sample = {}
    expected: Sample = {}
    with suppress(HexglassError):
        inputs = complete_sample(attempt.model, attempt.inputs)
        expected = CpuSession(attempt.model).run(inputs)
    return inputs or dict(attempt.inputs), expected


def _qnn_graph(report: Report) -> str:
    lines = []
    for partition in report["partitions"]:
        lines += [f"partition {partition['index']}", *(f"  {op['text']}" for op in partition["ops"])]
    return "".join(f"{line}\n" for line in lines)


def _make_ignored_folder(root: Path) -> None:
    """A folder that was there already is the user's, and git goes on seeing it."""
    with suppress(FileExistsError):
        root.mkdir(parents=True)
        (root / ".gitignore").write_text("*\n")
