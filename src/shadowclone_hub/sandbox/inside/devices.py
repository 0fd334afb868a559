"""Runs root's bubblewrap with the host's devices on read-only mounts: `devices PROGRAM...`.

Root owns them, so `chmod 600 /dev/null` in a sandbox would change the host's. On a read-only mount
a device still works. bubblewrap keeps such a mount, but cannot make one.
"""

# ruff: noqa: PTH123

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

_SHOWN_BY_BUBBLEWRAP = (b"null", b"zero", b"full", b"random", b"urandom", b"tty")
_CLONE_NEWNS = 0x20000
_MOUNT_SETATTR = 442
_AT_FDCWD = -100


def protect() -> None:
    """Enter a new mount namespace, and make the devices' mounts read-only in it."""
    libc = ctypes.CDLL(None)
    if libc.unshare(_CLONE_NEWNS):
        return  # a container's root may not, and has devices of its own
    number = ctypes.c_long
    libc.syscall.argtypes = [number, number, ctypes.c_char_p, number, ctypes.c_void_p, number]
    read_only = (ctypes.c_uint64 * 4)(1, 0, 0, 0)
    for name in (b"", *_SHOWN_BY_BUBBLEWRAP):  # whichever of them are mounts
        path = b"/dev/" + name
        libc.syscall(_MOUNT_SETATTR, _AT_FDCWD, path, 0, read_only, ctypes.sizeof(read_only))


def main() -> None:
    """Protect the devices, and become the program."""
    with open("/proc/self/environ", "rb") as file:  # os.environ has Python's own additions
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
    protect()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    os.execve(sys.argv[1], sys.argv[1:], {name: value for name, _, value in entries})


if __name__ == "__main__":
    main()
