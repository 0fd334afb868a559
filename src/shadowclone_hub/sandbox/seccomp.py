"""The system calls that every sandbox refuses, as a classic BPF program for bubblewrap.

No namespace separates keyrings or AF_VSOCK, which leads to a virtual machine's host. io_uring
can make a socket without the call that is filtered here.
"""

import errno
import struct

import attrs

# As `uname -m` names them. Both are little-endian.
MACHINES = ("x86_64", "aarch64")

_AF_VSOCK = 40
_IO_URING_SETUP = 425
_FIRST_X32_CALL = 0x40000000
_SOCKETCALL_SOCKET = 1
# Offsets in `struct seccomp_data`. The kernel too reads only the low half of these arguments.
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16


@attrs.frozen
class Calls:
    """One architecture's numbers."""

    architecture: int  # its AUDIT_ARCH value
    keyrings: tuple[int, int, int]  # add_key, request_key, keyctl
    socket: int
    socketcall: int | None = None


CALLS = {
    "x86_64": Calls(0xC000003E, (248, 249, 250), socket=41),
    "x86": Calls(0x40000003, (286, 287, 288), socket=359, socketcall=102),
    "aarch64": Calls(0xC00000B7, (217, 218, 219), socket=198),
    "arm": Calls(0x40000028, (309, 310, 311), socket=281),
}

Steps = list[bytes]


def program() -> bytes:
    """Assemble the filter, in the form that bubblewrap's --seccomp reads."""
    steps = _load(_ARCHITECTURE)
    for calls in CALLS.values():
        steps += _if_equal(calls.architecture, _rules(calls))
    return b"".join(steps + _refuse(errno.ENOSYS))


def _rules(calls: Calls) -> Steps:
    """Return the steps that judge one architecture's calls."""
    absent = _refuse(errno.ENOSYS)
    steps = _load(_NUMBER) + _if_at_least(_FIRST_X32_CALL, absent)
    for number in (*calls.keyrings, _IO_URING_SETUP):
        steps += _if_equal(number, absent)
    steps += _if_equal(calls.socket, _no_socket_for(_AF_VSOCK))
    if calls.socketcall:  # it has the family behind a pointer, which a filter cannot follow
        steps += _if_equal(calls.socketcall, _no_socket_for(_SOCKETCALL_SOCKET))
    return steps + _allow()


def _no_socket_for(first_argument: int) -> Steps:
    """Return steps that refuse a call with this first argument, and allow it with any other."""
    refusal = _if_equal(first_argument, _refuse(errno.EAFNOSUPPORT))
    return _load(_FIRST_ARGUMENT) + refusal + _allow()


def _load(offset: int) -> Steps:
    return [_step(0x20, offset)]


def _if_equal(value: int, then: Steps) -> Steps:
    return [_step(0x15, value, skip_if_not=len(then)), *then]


def _if_at_least(value: int, then: Steps) -> Steps:
    return [_step(0x35, value, skip_if_not=len(then)), *then]


def _allow() -> Steps:
    return [_step(0x06, 0x7FFF0000)]


def _refuse(error: int) -> Steps:
    return [_step(0x06, 0x00050000 | error)]


def _step(code: int, value: int, skip_if_not: int = 0) -> bytes:
    return struct.pack("=HBBI", code, 0, skip_if_not, value)
