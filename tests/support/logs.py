"""Reads what the plugin logged through ONNX Runtime's default logger."""

import re

NEW_GRAPH = "shim graph created"
_RECORD = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+ \[([VIWEF]):onnxruntime:([^\]]*)\] ")


def narrowed(stderr):
    """On Windows, ONNX Runtime logs in UTF-16."""
    return stderr.replace("\0", "")


def records(stderr, *, only_plugin=True):
    """(severity letter, text) for each message."""
    parts = _RECORD.split(re.sub(r"\x1b\[[\d;]*m", "", narrowed(stderr)))[1:]
    found = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [(severity, text.strip()) for severity, place, text in found if "Hexglass" in place or not only_plugin]


def loud(stderr):
    """The warnings and errors of the plugin and of ONNX Runtime itself."""
    return [record for record in records(stderr, only_plugin=False) if record[0] in "WEF"]
