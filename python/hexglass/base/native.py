"""Asks the plugin for what it knows, so that no rule is written twice. src/plugin/commands.cc answers."""

import ctypes
import functools
import json
import os
from pathlib import Path
from typing import Any

from hexglass.base.system import library_file
from hexglass.errors import HexglassError

PLUGIN = Path(__file__).resolve().parent.parent / library_file("hexglass")
_REMEDY = "install Hexglass again, or run `make build`"


def check_plugin_exists() -> None:
    if not PLUGIN.is_file():
        raise HexglassError(f"the plugin {PLUGIN} is missing; {_REMEDY}")


def ask(topic: str, *addresses: int, **question: object) -> Any:
    """`addresses` are those of the tensors that `question` describes. A path travels as a list of bytes."""
    library = _library()
    text = json.dumps(question, default=lambda path: list(os.fsencode(path)))
    pointer = library.HexglassAsk(topic.encode(), text.encode(), (ctypes.c_void_p * len(addresses))(*addresses))
    if not pointer:
        raise MemoryError
    try:
        reply = json.loads(ctypes.string_at(pointer))
    finally:
        library.HexglassRelease(pointer)
    if "error" in reply:
        raise HexglassError(f"the plugin has no answer on {topic}: {reply['error']}")
    return reply["answer"]


@functools.cache
def _library() -> ctypes.CDLL:
    check_plugin_exists()
    try:
        library = ctypes.CDLL(str(PLUGIN))
        library.HexglassAsk.argtypes = [ctypes.c_char_p, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p)]
        library.HexglassAsk.restype = ctypes.c_void_p
        library.HexglassRelease.argtypes = [ctypes.c_void_p]
        library.HexglassRelease.restype = None
    except (OSError, AttributeError) as error:
        raise HexglassError(f"the plugin cannot be loaded: {error}; {_REMEDY}") from error
    return library
