"""Python sees Ctrl-C only between its own steps, and a compile or a run is one step of many seconds."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")
# Windows does not interrupt a wait.
_GLANCE_SECONDS = 0.1

may_abandon_calls = threading.Event()
"""Set by a process that ends after an interrupt without waiting for them."""
has_abandoned_a_call = threading.Event()


def interruptibly(call: Callable[[], Result]) -> Result:
    if not may_abandon_calls.is_set():
        return call()
    result: Future[Result] = Future()

    def work() -> None:
        try:
            result.set_result(call())
        except BaseException as error:
            result.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
        while not wait([result], _GLANCE_SECONDS).done:
            pass
        thread.join()
    except KeyboardInterrupt:
        has_abandoned_a_call.set()
        raise
    return result.result()
