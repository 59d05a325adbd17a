"""Runs a case as `hexglass run` does, in a child process that may crash or hang."""

import faulthandler
import os
import signal
import tempfile
import time
import timeit
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from hexglass.base.files import scratch_folder
from hexglass.base.system import crash_quietly, describe_exit, fresh_processes
from hexglass.errors import HexglassError, NpuError
from hexglass.running.agreement import judge_outputs
from hexglass.running.cpu import CpuSession
from hexglass.running.npu import ReportFile, compile_for_npu
from hexglass.running.outcome import Case, Failure, Kind, Outcome, Stage, compile_failure, run_error, wrong_result
from hexglass.running.report import may_use_npu

_LAST_LINES_KEPT = 5
_ORPHAN_SECONDS = 10


def run_in_child(
    case: Case,
    options: Mapping[str, str],
    min_sqnr: float,
    seconds: float,
    last_stage: Stage = Stage.RUN,
    timed_runs: int = 0,
) -> Outcome:
    processes = fresh_processes([__name__, "hexglass.cli"])
    receiver, sender = processes.Pipe(duplex=False)
    with scratch_folder() as scratch, receiver:
        log = Path(scratch, "log.txt")
        options = {**options, "report_path": str(Path(scratch, "report.json"))}
        stages = partial(_run_stages, case, options, min_sqnr, last_stage, timed_runs)
        child = processes.Process(target=_child, args=(sender, log, seconds, stages))
        with sender:
            child.start()
        deadline = time.monotonic() + seconds
        try:
            outcome = _last_message(receiver, deadline)
            child.join(max(0, deadline - time.monotonic()))
            status = child.exitcode
        finally:
            child.kill()
            child.join()
        if status is None:
            return _cut_short(outcome, Kind.HANG, f"no answer within {seconds:g} s", [])
        if status != 0:
            return _cut_short(outcome, Kind.CRASH, describe_exit(status), _last_lines(log))
    return outcome


def _last_message(receiver: "Connection[None, Outcome]", deadline: float) -> Outcome:
    outcome = Outcome()
    with suppress(EOFError, OSError):  # The child has ended, between messages or within one.
        while receiver.poll(max(0, deadline - time.monotonic())):
            outcome = receiver.recv()
    return outcome


def _cut_short(outcome: Outcome, kind: Kind, cause: str, last_lines: list[str]) -> Outcome:
    message = "\n  ".join([f"{cause} while {outcome.stage}", *last_lines])
    if outcome.stage is Stage.CPU:
        outcome.obstacle = message
    else:
        outcome.failure = Failure(kind, outcome.stage, message, (cause,) if kind is Kind.CRASH else ())
    return outcome


def _last_lines(log: Path) -> list[str]:
    # On Windows, ONNX Runtime's lines are in UTF-16, among others in UTF-8.
    lines = log.read_text("utf-8", "replace").replace("\0", "").splitlines() if log.exists() else []
    return [line for line in lines if line.strip()][-_LAST_LINES_KEPT:]


def _child(
    sender: "Connection[Outcome, None]",
    log: Path,
    seconds: float,
    stages: Callable[[Outcome, Callable[[Stage], None]], None],
) -> None:
    # Ends a hung child even if its parent was killed.
    faulthandler.dump_traceback_later(seconds + _ORPHAN_SECONDS, exit=True)
    crash_quietly()
    # The parent clears it, even after killing this process.
    tempfile.tempdir = str(log.parent)
    # The parent decides what Ctrl-C means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    outcome = Outcome()

    def enter(stage: Stage) -> None:
        outcome.stage = stage
        sender.send(outcome)

    try:
        stages(outcome, enter)
    except HexglassError as error:
        outcome.obstacle = str(error)
    except Exception as error:  # Left alone, it would pass for a crash of the backend.
        outcome.obstacle = f"a trial could not be made: {error!r}"
    sender.send(outcome)


def _run_stages(
    case: Case,
    options: Mapping[str, str],
    min_sqnr: float,
    last_stage: Stage,
    timed_runs: int,
    outcome: Outcome,
    enter: Callable[[Stage], None],
) -> None:
    outcome.expected = CpuSession(case.model).run(case.sample)
    enter(Stage.COMPILE)
    report_file = ReportFile(Path(options["report_path"]))
    try:
        npu = compile_for_npu(case.model, options)
    except NpuError as error:
        outcome.report = report_file.read()
        outcome.failure = compile_failure(str(error), outcome.report)
        return
    outcome.report = npu.report
    if not (npu.report and may_use_npu(npu.report)):
        raise HexglassError("no node runs on the NPU, so there is no failure to reduce; `hexglass explain` says why")
    if last_stage is Stage.COMPILE:
        return
    enter(Stage.RUN)
    try:
        outcome.actual = npu.run(case.sample)
        times = timeit.repeat(lambda: npu.session.run(None, case.sample), number=1, repeat=timed_runs)
        outcome.run_seconds = min(times, default=0)
    except NpuError as error:
        outcome.failure = run_error(str(error))
        return
    finally:
        outcome.report = npu.report
    if wrong := [
        each for each in judge_outputs(case.model, [outcome.actual], [outcome.expected], min_sqnr) if not each.agrees
    ]:
        outcome.failure = wrong_result(wrong)
