"""The filter: in each real sandbox, and by interpretation for processors that are not here."""

import ctypes
import errno
import platform
import struct

import pytest

from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox import (
    open_sandbox,
    open_setup,
    seccomp,
    why_unavailable,
)
from shadowclone_hub.sandbox.inside import PYTHON
from tests.sandbox.machine import command_in

CLOSED = ("add_key", "request_key", "keyctl", "io_uring_setup")
ALLOWED = 0x7FFF0000
# Each call is malformed, so the kernel would refuse it too, but with another error.
PROBE = """
import ctypes, sys
libc = ctypes.CDLL(None, use_errno=True)
for number in sys.argv[2:]:
    libc.syscall(int(number), -1, 0, 0, 0, 0)
    print(ctypes.get_errno())
libc.syscall(int(sys.argv[1]), 40, -1, 0)
print(ctypes.get_errno())
"""


def libseccomp_numbers(name):
    """An architecture's value, and the names of its calls with their numbers."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_arch_resolve_name.restype = ctypes.c_uint32
    library.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
    architecture = library.seccomp_arch_resolve_name(name.encode())
    found = (library.seccomp_syscall_resolve_num_arch(architecture, n) for n in range(450))
    return architecture, {call.decode(): number for number, call in enumerate(found) if call}


def verdict(architecture, number, first_argument=0):
    data = {0: number, 4: architecture, 16: first_argument}
    steps = list(struct.iter_unpack("=HBBI", seccomp.program()))
    at = loaded = 0
    while True:
        code, if_so, if_not, value = steps[at]
        at += 1
        if code == 0x06:
            return "allowed" if value == ALLOWED else value & 0xFFFF
        if code == 0x20:
            loaded = data[value]
        else:
            at += if_so if {0x15: loaded == value, 0x35: loaded >= value}[code] else if_not


@pytest.mark.parametrize("sandbox", ["none", "commands", "setup", "agent", "own"])
async def test_keyrings_vsock_and_io_uring_are_closed(machine, sandbox):
    numbers = libseccomp_numbers(platform.machine())[1]
    argv = [PYTHON, "-IS", "-c", PROBE, *(str(numbers[name]) for name in ("socket", *CLOSED))]
    policy = machine.policy(confined=sandbox != "none", programs=[PYTHON])
    async with (open_setup if sandbox == "setup" else open_sandbox)(policy) as command_sandbox:
        command = await command_in(sandbox, policy, command_sandbox, argv)
        errors = list(map(int, (await run(command)).output("The probe").split()))
    filtered = [errno.ENOSYS] * len(CLOSED) + [errno.EAFNOSUPPORT]
    assert (errors == filtered) == policy.confined, errors


async def test_the_names_of_keys_are_hidden(machine):
    assert await machine.turn("cat /proc/keys || echo closed") == "closed"


@pytest.mark.parametrize("name", seccomp.CALLS)
def test_each_architecture_loses_those_calls_and_no_other(name):
    architecture, numbers = libseccomp_numbers(name)
    refused = {call for call, n in numbers.items() if verdict(architecture, n) != "allowed"}
    assert refused == set(CLOSED)
    assert verdict(architecture, numbers["socket"], 40) == errno.EAFNOSUPPORT
    assert verdict(architecture, numbers["socket"], 2) == "allowed"


def test_no_other_way_to_call_the_kernel_passes_the_filter_by():
    x86, numbers = libseccomp_numbers("x86")
    assert verdict(x86, numbers["socketcall"], 1) == errno.EAFNOSUPPORT
    x32_socket = 0x40000000 + 41
    assert verdict(libseccomp_numbers("x86_64")[0], x32_socket) == errno.ENOSYS
    assert verdict(libseccomp_numbers("s390x")[0], 1) == errno.ENOSYS


async def test_another_processor_has_no_sandbox(machine, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    assert "this is riscv64. Use --mode ask." in await why_unavailable(machine.environ)
