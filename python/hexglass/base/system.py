"""All that differs between Linux and Windows."""

import ctypes
import errno
import multiprocessing
import os
import signal
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.context import SpawnContext
from pathlib import Path
from typing import cast

if sys.platform == "win32":
    # With 0o700 a folder inherits no access list, and its files keep that lack when they are moved.
    DRAFT_FOLDER_MODE = 0o777
    BROKEN_PIPE = (errno.EPIPE, errno.EINVAL)
    _CRASHES = {0xC0000005: "access violation", 0xC00000FD: "stack overflow", 0xC0000409: "abort", 3: "abort"}

    def library_file(name: str) -> str:
        return f"{name}.dll"

    def is_device(path: Path) -> bool:
        """Such as NUL, or a pipe."""
        name = os.path.abspath(path)  # noqa: PTH100 - Only this spells out a device's name.
        return name.startswith("\\\\.\\") and ":" not in name

    def copy_permissions(old: Path, new: Path) -> None:
        access_list, size, security = 4, ctypes.c_ulong(), ctypes.windll.advapi32
        rights = ctypes.create_string_buffer(1 << 16)
        if security.GetFileSecurityW(str(old), access_list, rights, len(rights), ctypes.byref(size)):
            security.SetFileSecurityW(str(new), access_list, rights)

    def flush_native_streams() -> None:
        ctypes.CDLL("ucrtbase").fflush(None)

    def at_fork(**handlers: Callable[[], object]) -> None:
        """Windows has no fork."""

    def fresh_processes(preloaded: list[str]) -> SpawnContext:
        return multiprocessing.get_context("spawn")

    def crash_quietly() -> None:
        no_dialogs = 0x8003
        ctypes.windll.kernel32.SetErrorMode(no_dialogs)

    def describe_exit(status: int) -> str:
        code = status & 0xFFFFFFFF
        return f"exit status {code:#x} ({_CRASHES[code]})" if code in _CRASHES else f"exit status {status}"

else:
    import resource

    DRAFT_FOLDER_MODE = 0o700
    BROKEN_PIPE = (errno.EPIPE,)

    def library_file(name: str) -> str:
        return f"lib{name}.so"

    def is_device(path: Path) -> bool:
        """Such as /dev/null, or a pipe."""
        return path.exists() and not (path.is_file() or path.is_dir())

    def copy_permissions(old: Path, new: Path) -> None:
        status = old.stat()
        # Only root may give a file away, but anyone may choose among their own groups.
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(OSError):
                os.chown(new, owner, group)
        others_rights = 0 if new.stat().st_gid == status.st_gid else stat.S_IRWXG
        with suppress(PermissionError):  # FAT has no permissions to keep.
            new.chmod(status.st_mode & 0o777 & ~others_rights)

    def flush_native_streams() -> None:
        ctypes.CDLL(None).fflush(None)

    def at_fork(**handlers: Callable[[], object]) -> None:
        os.register_at_fork(**handlers)

    def fresh_processes(preloaded: list[str]) -> SpawnContext:
        # A fork of this process would inherit ONNX Runtime's threads. The server has done the imports and nothing else.
        processes = multiprocessing.get_context("forkserver")
        processes.set_forkserver_preload(preloaded)
        return cast(SpawnContext, processes)

    def crash_quietly() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def describe_exit(status: int) -> str:
        return f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
