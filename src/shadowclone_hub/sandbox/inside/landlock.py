"""Runs a program that can execute only some paths: `landlock PATH... -- PROGRAM ARGUMENT...`."""

# pathlib is slow to import.
# ruff: noqa: PTH110, PTH123

import ctypes
import os
import signal
import struct
import sys

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1
_EXECUTE = 1 << 0
_REFER = 1 << 13
_libc = ctypes.CDLL(None, use_errno=True)


def _call(*arguments: int | bytes | None) -> int:
    """Make a system call, or raise `OSError`."""
    result: int = _libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


def is_available() -> bool:
    """Say whether the kernel has Landlock 2. Version 1 forbids moving files between folders."""
    try:
        return _call(_CREATE_RULESET, None, 0, _ASK_VERSION) >= 2
    except OSError:
        return False


def execute_only(paths: list[str]) -> None:
    """Forbid this process and its descendants to execute anything but these paths."""
    ruleset = _call(_CREATE_RULESET, struct.pack("Q", _EXECUTE | _REFER), 8, 0)
    for path, access in [("/", _REFER), *((p, _EXECUTE) for p in paths if os.path.exists(p))]:
        rule = struct.pack("=Qi", access, os.open(path, os.O_PATH))
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    _call(_RESTRICT_SELF, ruleset, 0)


def main() -> None:
    """Restrict what can be executed, if the kernel can, and become the program."""
    end = sys.argv.index("--")
    with open("/proc/self/environ", "rb") as file:  # os.environ has Python's own additions
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
    if is_available():
        execute_only(sys.argv[1:end])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    os.execve(sys.argv[end + 1], sys.argv[end + 1 :], {name: value for name, _, value in entries})


if __name__ == "__main__":
    main()
