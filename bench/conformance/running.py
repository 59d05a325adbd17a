"""Runs cases in a worker process, which is replaced when it crashes."""

import importlib
import multiprocessing
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from multiprocessing.connection import Connection

import onnxruntime as ort

from bench.conformance.cases import Case, mismatch, quiet_options
from hexglass.errors import ort_message

_SECONDS_PER_CASE = 300


class Outcome(StrEnum):
    """From best to worst."""

    RIGHT = "right"
    FOLDED = "folded"
    RESCUED = "rescued"
    CPU = "cpu"
    FAILS = "fails"
    WRONG = "wrong"
    CRASHES = "crashes"

    def is_worse_than(self, other: "Outcome") -> bool:
        return list(Outcome).index(self) > list(Outcome).index(other)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    detail: str = ""


def run_cases(provider: str, chip: str, jobs: Iterable[tuple[Case, str]]) -> Iterator[Result]:
    """`provider` is a module with the functions of `onnxruntime_qnn`, and each job a case and its form."""
    context = multiprocessing.get_context("spawn")
    remaining = iter(jobs)
    while True:
        ours, theirs = context.Pipe()
        worker = context.Process(target=_serve, args=(theirs, provider, chip), daemon=True)
        worker.start()
        theirs.close()
        try:
            for job in remaining:
                ours.send(job)
                if not ours.poll(_SECONDS_PER_CASE):
                    raise EOFError
                yield ours.recv()
            return
        except (EOFError, ConnectionError):
            yield Result(Outcome.CRASHES, "the process died or hung")
        finally:
            worker.kill()
            worker.join()


def _serve(connection: Connection, provider: str, chip: str) -> None:
    # Qualcomm's library prints past every logger.
    for descriptor in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    module = importlib.import_module(provider)
    ort.register_execution_provider_library(module.get_ep_name(), module.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == module.get_ep_name()]
    provider_options = {"backend_path": module.get_qnn_htp_path(), "soc_model": chip}

    def create(model: bytes, *, fallback: bool) -> ort.InferenceSession:
        options = quiet_options()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(not fallback)))
        options.add_provider_for_devices(devices, provider_options)
        return ort.InferenceSession(model, options, enable_fallback=0)

    def judge(case: Case, form: str) -> Result:
        model, inputs = case.in_form(form)
        try:
            session = create(model, fallback=False)
            result = Result(Outcome.RIGHT if session.get_provider_graph_assignment_info() else Outcome.FOLDED)
        except Exception as refusal:  # ONNX Runtime's errors share no base class.
            session = create(model, fallback=True)
            result = Result(Outcome.CPU, ort_message(refusal))
        try:
            outputs = session.run(None, inputs)
        except Exception as failure:
            if provider != "hexglass" or result.outcome != Outcome.RIGHT:
                raise
            # It withholds a wrong answer, and by default the CPU then gives the right one.
            outputs, result = (
                create(model, fallback=True).run(None, inputs),
                Result(Outcome.RESCUED, ort_message(failure)),
            )
        fault = mismatch(outputs, case.expected)
        return Result(Outcome.WRONG, fault) if fault else result

    while True:
        job = connection.recv()
        try:
            result = judge(*job)
        except Exception as error:
            result = Result(Outcome.FAILS, ort_message(error))
        connection.send(result)
