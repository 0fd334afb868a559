"""Runs a program in the command sandbox as if it ran here: `client PROGRAM...`.

Through a symlink, it runs the program of that symlink's name. The sandbox's socket lies beside this
file, as does `passed`, the list of variables to hand over. It starts once for each command, so it
imports little.
"""

# pathlib is slow to import.
# ruff: noqa: PTH109, PTH119, PTH120, PTH123

import os
import signal
import socket
import sys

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
    with socket.socket(socket.AF_UNIX) as command_sandbox:
        command_sandbox.connect("socket")
        socket.send_fds(command_sandbox, [len(request).to_bytes(4)], [0, 1, 2])
        command_sandbox.sendall(request)
        for number in _RELAYED:
            signal.signal(number, lambda number, _: command_sandbox.send(bytes([number])))
        if status := command_sandbox.recv(1):
            return status[0]
    raise ConnectionError("it has ended")


if __name__ == "__main__":
    name = os.path.basename(sys.argv[0])
    try:
        sys.exit(run(sys.argv[1:] if name == "client" else [name, *sys.argv[1:]]))
    except OSError as error:
        print(f"The sandbox cannot run this command: {error}.", file=sys.stderr)
        sys.exit(FAILED)
