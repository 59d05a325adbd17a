"""Judges seeds in a process of their own."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from multiprocessing.connection import Connection

from bench.differential.trial import case_for, judge

FAULTS = ("wrong", "fails", "crashes")
_MOST_SECONDS = 120


def _work(seeds: range, sender: "Connection[tuple[str, str], None]") -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    for seed in seeds:
        signal.alarm(_MOST_SECONDS)
        sender.send(judge(case_for(seed)))


def verdicts(seeds: range) -> Iterator[tuple[int, str, str]]:
    """From a worker that is replaced when it crashes or hangs."""
    processes = multiprocessing.get_context("spawn")
    while seeds:
        receiver, sender = processes.Pipe(duplex=False)
        worker = processes.Process(target=_work, args=(seeds, sender), daemon=True)
        with sender:
            worker.start()
        for seed in seeds:
            seeds = seeds[1:]
            try:
                verdict, line = receiver.recv()
                yield seed, verdict, line
            except EOFError:
                worker.join()
                yield seed, "crashes", f"exit status {worker.exitcode}"
                break
