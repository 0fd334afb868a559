"""Runs a program in the command sandbox as if it ran here: `client PROGRAM...`.

Through a symlink, it runs the program of that symlink's name. The sandbox's socket lies beside this
file, as does `passed`, the list of variables to hand over. It starts once for each command, so it
imports little.
"""

# ruff: noqa: PTH109, PTH119, PTH120, PTH123

import _socket
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

# A variable with this prefix is handed over without it.
PREFIX = "SHADOWCLONE_SHOP_"
FAILED = 125
_RELAYED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def variables_to_pass(patterns: list[str]) -> dict[str, str]:
    """Pick only the variables that are listed, since this process has the model's key."""
    prefixes = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*"))
    listed = {n: v for n, v in os.environ.items() if n in patterns or n.startswith(prefixes)}
    return listed | {n[len(PREFIX) :]: v for n, v in os.environ.items() if n.startswith(PREFIX)}


def run(argv: list[str]) -> int:
    """Have the server run a command on our streams, relay signals, and return its status."""
    cwd = os.environ.get(f"{PREFIX}PWD") or os.getcwd()
    os.chdir(os.path.dirname(os.path.realpath(__file__)))  # a socket's path must be short
    with open("passed", encoding="utf-8") as file:
        variables = variables_to_pass(file.read().split())
    words = [cwd, str(len(argv)), *argv, *(f"{n}={v}" for n, v in variables.items())]
    request = b"\0".join(map(os.fsencode, words))
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
    server = _socket.socket(_socket.AF_UNIX)
    server.connect("socket")
    server.sendmsg([len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    server.sendall(request)
    for number in _RELAYED:
        signal.signal(number, lambda number, _: server.send(bytes([number])))
    if status := server.recv(1):
        return status[0]
    raise ConnectionError("it has ended")


if __name__ == "__main__":
    name = os.path.basename(sys.argv[0])
    try:
        sys.exit(run(sys.argv[1:] if name == "client" else [name, *sys.argv[1:]]))
    except OSError as error:
        print(f"The sandbox cannot run this command: {error}.", file=sys.stderr)
        sys.exit(FAILED)
