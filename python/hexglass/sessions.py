"""`hexglass.session`: registers the plugin and makes an ordinary InferenceSession with it."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, cast
from weakref import WeakKeyDictionary

from hexglass.base.forking import keep_inherited_sessions
from hexglass.base.native import PLUGIN, ask, check_plugin_exists
from hexglass.base.system import at_fork
from hexglass.errors import HexglassError
from hexglass.paths import EP_NAME, backend_folder, get_qnn_htp_path

# ONNX Runtime, onnx and the hub client are imported on first use, to keep `import hexglass` quick.
if TYPE_CHECKING:
    import onnx
    import onnxruntime as ort

_OWN_NAME = "HexglassExecutionProvider"
OptionValue = str | int | float | bool | os.PathLike[str] | Sequence[str] | None


class Repair(TypedDict):
    nodes: list[str]
    cause: str
    cure: Literal["none", "rebuilt", "headroom", "without_rewrites", "cpu_nodes", "cpu"]
    headroom_bits: int
    disable_rewrites: list[str]
    cpu_nodes: list[str]
    message: str
    from_cache: bool


class Status(TypedDict):
    npu_runs: int
    cpu_runs: int
    checked_runs: int
    reasons: dict[str, int]
    repairs: list[Repair]
    repairs_under_way: int
    padded_runs: int
    padded_share: float


_lock = threading.Lock()
# A provider cannot be taken out of a SessionOptions again, nor can the object be copied, so remember what each was
# given. None marks one whose provider was unregistered since.
_attached: WeakKeyDictionary[ort.SessionOptions, dict[str, str] | None] = WeakKeyDictionary()


# A child must not inherit the lock from a thread that the fork leaves behind.
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
at_fork(after_in_child=keep_inherited_sessions)


def session(
    model: str | os.PathLike[str] | bytes | onnx.ModelProto,
    sess_options: ort.SessionOptions | None = None,
    **provider_options: OptionValue,
) -> ort.InferenceSession:
    """Creates a session that runs `model` on the NPU.

    `model` is a path, `hf://owner/repo/path.onnx`, a serialised model or a ModelProto. An option that is None keeps
    its default, and one such as `session.disable_cpu_ep_fallback` goes to the session.

    The provider is added to `sess_options`, which can be used again with the same provider options.
    """
    import onnxruntime as ort

    source = _model_source(model)
    if sess_options is None:
        sess_options = ort.SessionOptions()
    options = {key: option_text(key, value) for key, value in provider_options.items() if value is not None}
    with _lock:
        _attach_provider(sess_options, options)
    # Left to itself, the Python binding answers an error by moving to the CPU for good.
    return ort.InferenceSession(source, sess_options, enable_fallback=0)


def register() -> str:
    """Registers the plugin under a name that works in `providers=[...]`, and returns that name.

    ONNX Runtime keeps "QNNExecutionProvider" there for the provider that it can be built with, and so runs on the CPU.
    """
    with _lock:
        _register_plugin(_OWN_NAME)
    return _OWN_NAME


def status(session: ort.InferenceSession, *, wait: bool = False) -> Status:
    """Who has answered the session's runs so far, why, and which cures were taken.

    With `wait`, repairs that are under way are finished first.
    """
    with tempfile.TemporaryDirectory(prefix="hexglass-") as scratch:
        path = Path(scratch, "status.json")
        if wait:
            session.set_ep_dynamic_options({"ep.dynamic.repairs": "wait"})
        session.set_ep_dynamic_options({"ep.dynamic.status_path": str(path)})
        if not path.exists():
            raise HexglassError(
                f"this session does not use Hexglass; its providers are {session.get_providers()}. "
                "To ask for it by name, pass providers=[hexglass.register()]"
            )
        found = json.loads(path.read_bytes())
    return cast(Status, {key: found[key] for key in Status.__annotations__})


def _model_source(model: str | os.PathLike[str] | bytes | onnx.ModelProto) -> str | bytes:
    if isinstance(model, bytes):
        return model
    if isinstance(model, str | os.PathLike):
        from hexglass.model.hub import local_path

        return str(local_path(model))
    return model.SerializeToString()


def option_text(key: str, value: OptionValue) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | set | frozenset):
        if split := [item for item in value if ";" in item]:
            raise HexglassError(f"{key}: {split[0]!r} holds ';', which separates the items of this option")
        return ";".join(value)
    return str(value)


def _attach_provider(sess_options: ort.SessionOptions, options: dict[str, str]) -> None:
    devices = _register_plugin(EP_NAME)
    if sess_options not in _attached:
        for key in filter(_is_session_entry, options):
            sess_options.add_session_config_entry(key, options[key])
        own = {key: value for key, value in options.items() if not _is_session_entry(key)}
        sess_options.add_provider_for_devices(devices, _with_backend(own))
        _attach_cpu(sess_options)
        _attached[sess_options] = options
    elif (earlier := _attached[sess_options]) != options:
        held = "a plugin that was unregistered since" if earlier is None else f"the provider options {earlier}"
        raise HexglassError(f"this SessionOptions is bound to {held}; pass a new SessionOptions")


def _is_session_entry(key: str) -> bool:
    return key.startswith(("session.", "ep.", "optimization.", "mlas."))


def _with_backend(options: dict[str, str]) -> dict[str, str]:
    """The plugin finds Qualcomm's wheel only beside itself or ONNX Runtime; Python finds it anywhere on its path."""
    is_chosen = "backend_path" in options or "backend_type" in options or os.environ.get("QNN_SDK_ROOT")
    return options if is_chosen or not backend_folder() else {"backend_path": get_qnn_htp_path(), **options}


def _attach_cpu(sess_options: ort.SessionOptions) -> None:
    """ONNX Runtime adds two vague warnings to the plugin's own when nodes go to a CPU provider that nobody named."""
    import onnxruntime as ort

    with contextlib.suppress(RuntimeError):  # Raised for an entry that is not set.
        if sess_options.get_session_config_entry("session.disable_cpu_ep_fallback") == "1":
            return
    cpu = next(device for device in ort.get_ep_devices() if device.ep_name == "CPUExecutionProvider")
    sess_options.add_provider_for_devices([cpu], {})


def _register_plugin(name: str) -> list[ort.OrtEpDevice]:
    """Returns the plugin's devices. ONNX Runtime is asked each time, since the user may have unregistered it."""
    import onnxruntime as ort

    def registered_devices() -> list[ort.OrtEpDevice]:
        return [device for device in ort.get_ep_devices() if device.ep_name == name]

    if not registered_devices():
        check_plugin_exists()
        ort.register_execution_provider_library(name, str(PLUGIN))
        if name == EP_NAME:
            _attached.update(dict.fromkeys(_attached))
    devices = registered_devices()
    if not devices:
        ort.unregister_execution_provider_library(name)
        [dsp, *_] = ask("dsp_checks", backend_folder=Path(backend_folder()), devices=Path("/dev"))
        raise HexglassError(f"this machine has no Hexagon DSP: {dsp['finding']}")
    owner = devices[0].ep_metadata.get("library_path", "this build of ONNX Runtime")
    if Path(owner).resolve() != PLUGIN.resolve():
        raise HexglassError(
            f"{name} is already provided by {owner}; release its sessions and call "
            f"onnxruntime.unregister_execution_provider_library({name!r}), or do not register it"
        )
    return devices
