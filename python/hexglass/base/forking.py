"""Lets a forked child drop the sessions that it inherited, and exit."""

import contextlib
import gc
import sys


def keep_inherited_sessions() -> None:
    """Gives each session that may use the plugin a reference for good, however it was made.

    To free a session, ONNX Runtime waits for the threads of its pool, which the child lacks. That hangs or crashes
    before the plugin is asked.
    """
    if not (base := getattr(sys.modules.get("onnxruntime"), "InferenceSession", None)):
        return
    import ctypes

    # A server that forks often freezes its objects first, which hides them from the search.
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()
    referrers = gc.get_referrers(base, *base.__subclasses__())
    if was_frozen:
        gc.freeze()
    for each in referrers:
        with contextlib.suppress(AttributeError):  # It was still being created.
            # The plugin may be registered under any name.
            if isinstance(each, base) and each.get_providers() != ["CPUExecutionProvider"]:
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
