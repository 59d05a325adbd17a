"""Judges seeds in a process of their own."""

import multiprocessing
import os
import resource
import signal
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from multiprocessing.connection import Connection

from bench.differential.cases import case_for
from bench.differential.results import Result
from bench.differential.trial import judge

_MOST_SECONDS = 600
# A compiler that loops takes all memory long before that.
_MOST_BYTES = 8 << 30


def _work(seeds: list[int], sender: "Connection[Result, None]") -> None:
    """Sends two results for a seed. The first stands if the process does not live to send the second."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    for seed in seeds:
        signal.alarm(_MOST_SECONDS)
        start = time.process_time()
        case = case_for(seed)
        crash = Result(seed, "crashes", "", case.family, case.form, case.layers, case.way, case.options)
        sender.send(crash)
        verdict, detail = judge(case)
        sender.send(replace(crash, verdict=verdict, detail=detail, cpu_seconds=round(time.process_time() - start, 3)))


def results_of(seeds: Iterable[int]) -> Iterator[Result]:
    """From one worker, which is replaced only when it crashes or hangs."""
    processes, left = multiprocessing.get_context("spawn"), deque(seeds)
    while left:
        receiver, sender = processes.Pipe(duplex=False)
        worker = processes.Process(target=_work, args=(list(left), sender), daemon=True)
        with sender:
            worker.start()
        while left:
            result = Result(left.popleft(), "crashes", "while the graph was built: ")
            try:
                result = receiver.recv()
                yield receiver.recv()
            except EOFError:
                worker.join()
                yield replace(result, detail=f"{result.detail}exit status {worker.exitcode}")
                break
