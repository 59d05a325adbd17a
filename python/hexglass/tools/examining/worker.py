"""A child process for trials that may crash or hang. It serves one after another, since it is slow to start."""

import faulthandler
import os
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Self, TypeVar

from hexglass.base.system import crash_quietly, describe_exit, fresh_processes
from hexglass.errors import ort_message

Answer = TypeVar("Answer")
_START_SECONDS = 120


class TrialError(Exception):
    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(verdict, detail)
        self.verdict, self.detail = verdict, detail


class Worker:
    def __init__(self) -> None:
        self._child: tuple[BaseProcess, Connection[Any, Any]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def ask(self, trial: Callable[[], Answer], seconds: float) -> Answer:
        """Raises TrialError, with the verdict "failed" or "crashed"."""
        child, pipe = self._child or self._start()
        try:
            pipe.send((trial, seconds))
            reply = pipe.recv() if pipe.poll(seconds) else TrialError("crashed", f"no answer within {seconds:g} s")
        except (EOFError, OSError):
            child.join(5)
            reply = TrialError("crashed", describe_exit(child.exitcode or 0))
        if isinstance(reply, TrialError):
            # The backend may be left in any state.
            self._stop()
            raise reply
        answer: Answer = reply
        return answer

    def _stop(self) -> None:
        if self._child:
            child, pipe = self._child
            child.kill()
            child.join()
            pipe.close()
        self._child = None

    def _start(self) -> tuple[BaseProcess, "Connection[Any, Any]"]:
        processes = fresh_processes(["hexglass.running.npu"])
        ours, theirs = processes.Pipe()
        child = processes.Process(target=_serve, args=(theirs,), daemon=True)
        with theirs:
            child.start()
        self._child = child, ours
        if ours.poll(_START_SECONDS):
            ours.recv()
        return self._child


def _serve(pipe: "Connection[Any, Any]") -> None:
    import hexglass.running.npu  # noqa: F401 - Its import must not count against the first trial.

    crash_quietly()
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    pipe.send("ready")
    with suppress(EOFError):
        while True:
            trial, seconds = pipe.recv()
            # Ends a hung child even if its parent was killed.
            faulthandler.dump_traceback_later(2 * seconds, exit=True)
            try:
                pipe.send(trial())
            except Exception as error:
                pipe.send(TrialError("failed", ort_message(error)))
            faulthandler.cancel_dump_traceback_later()
