"""The shop's first process, which runs clients' commands: `server CONTROL DOOR CAP PORT...`.

CONTROL is a socket to the runner. When it closes this process exits, and the kernel ends all the
others. DOOR is the listening socket for clients. Commands start no process while the shop has CAP.
Each PORT is opened on the shop's loopback, and handed to the runner.
"""

# pathlib is slow to import.
# ruff: noqa: PTH123, PTH208

import contextlib
import ctypes
import errno
import os
import resource
import selectors
import signal
import socket
import sys
from typing import NoReturn

_PR_SET_DUMPABLE = 4
_REQUEST_SECONDS = 30
_MOST_REQUEST_BYTES = 16 * 1024 * 1024

Environment = dict[bytes, bytes]


class Server:
    def __init__(
        self, control: socket.socket, door: socket.socket, env: Environment, cap: int
    ) -> None:
        self.control, self.door, self.env = control, door, env
        self.cap = cap
        self.jobs: dict[int, socket.socket] = {}
        self.selector = selectors.DefaultSelector()

    def serve(self) -> None:
        deaths, notifier = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for source in (self.control, self.door, deaths):
            self.selector.register(source, selectors.EVENT_READ)
        while True:
            for key, _ in self.selector.select():
                if key.fileobj is self.control:
                    return
                if key.fileobj is self.door:
                    self.accept()
                elif key.fileobj == deaths:
                    os.read(deaths, 4096)
                    self.reap()
                elif self.jobs.get(key.data) is key.fileobj:
                    self.relay_signal(key.data)

    def accept(self) -> None:
        """If anything fails, the client sees its connection close."""
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            client = stack.enter_context(self.door.accept()[0])
            client.settimeout(_REQUEST_SECONDS)
            head, streams, _, _ = socket.recv_fds(client, 4, 3)
            for stream in streams:
                stack.callback(os.close, stream)
            with client.makefile("rb") as file:
                request = file.read(min(int.from_bytes(head), _MOST_REQUEST_BYTES))
            cwd, count, *words = request.split(b"\0")
            argv, variables = words[: int(count)], words[int(count) :]
            if len(request) != int.from_bytes(head) or len(streams) != 3 or not argv:
                return
            kept = client.dup()
            if not (pid := os.fork()):
                become(argv, cwd, self.env | parse_environment(variables), streams, self.cap)
            self.jobs[pid] = kept
            self.selector.register(kept, selectors.EVENT_READ, pid)

    def reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended[0], os.waitstatus_to_exitcode(ended[1])
                if pid in self.jobs:
                    with contextlib.suppress(OSError):
                        self.jobs[pid].send(bytes([status if status >= 0 else 128 - status]))
                    self.forget(pid)

    def relay_signal(self, pid: int) -> None:
        try:
            number = self.jobs[pid].recv(1)
        except OSError:
            number = b""
        if number:
            with contextlib.suppress(OSError):
                os.kill(-pid if os.getpgid(pid) == pid else pid, number[0])
        else:
            kill_tree(pid)
            self.forget(pid)

    def forget(self, pid: int) -> None:
        with self.jobs.pop(pid) as client:
            self.selector.unregister(client)


def become(
    argv: list[bytes], cwd: bytes, env: Environment, streams: list[int], cap: int
) -> NoReturn:
    subject = cwd
    try:
        os.setsid()
        # Not on the server, which can then still start the command that ends the others.
        resource.setrlimit(resource.RLIMIT_NPROC, (cap, cap))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        for target, stream in enumerate(streams):
            os.dup2(stream, target)
        os.closerange(3, max(streams) + 1)
        os.chdir(cwd)
        subject = argv[0]
        os.execvpe(argv[0], argv, env | {b"PWD": cwd})
    except OSError as error:
        os.write(2, b"%s: %s\n" % (subject, str(error.strerror).encode()))
        os._exit(127 if error.errno == errno.ENOENT else 126)
    finally:
        os._exit(126)


def kill_tree(leader: int) -> None:
    """Its session, and every descendant that left the session."""
    doomed, parents = {leader}, {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
            _, parent, _, session, *_ = file.read().rpartition(b")")[2].split()
            parents[pid] = int(parent)
            if int(session) == leader:
                doomed.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in doomed} - doomed:
        doomed |= children
    for pid in (-leader, *doomed):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def parse_environment(entries: list[bytes]) -> Environment:
    return {name: value for name, _, value in (e.partition(b"=") for e in entries) if name}


def hand_over(port: int, control: socket.socket) -> None:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", port), backlog=1024))]
        with contextlib.suppress(OSError):  # a kernel may lack IPv6
            both = socket.create_server(("::1", port), family=socket.AF_INET6, backlog=1024)
            listeners.append(stack.enter_context(both))
        socket.send_fds(control, [b"port"], [listener.fileno() for listener in listeners])


def main() -> None:
    with open("/proc/self/environ", "rb") as file:  # os.environ has Python's own additions
        env = parse_environment(file.read().split(b"\0"))
    # Commands can then neither trace this process nor reach its descriptors.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("the server cannot protect itself")
    # Process 1 gets from its own namespace only the signals that it handles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    control, door = (socket.socket(fileno=int(word)) for word in sys.argv[1:3])
    for inherited in (control, door):
        inherited.set_inheritable(False)
    for port in sys.argv[4:]:
        hand_over(int(port), control)
    control.send(b"ready")
    Server(control, door, env, int(sys.argv[3])).serve()


if __name__ == "__main__":
    main()
