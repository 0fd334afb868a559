"""A sandbox's first process, which runs its commands: `server CONTROL [CLIENTS CAP PORT...]`.

CONTROL is a socket to the process that made the sandbox. When it closes, the server exits and the
kernel ends all other processes. Each message on it is a word, with a new connection attached:

    run         the connection is a client's
    ipv4, ipv6  the server sends a socket of the sandbox's network over the connection

A client sends the length of its request with its three standard streams, then the request, and
then a byte for each signal to relay. It gets a byte with the exit status. If it stops writing, its
command is killed.

The other arguments are for a sandbox in which a clone works. CLIENTS is a listening socket for its
agent's clients. Commands start no process while the sandbox has CAP. Each PORT is opened on the
sandbox's loopback, and handed over through CONTROL. Without them, the sandbox is for the node's own
commands, and what those leave running is killed when they end.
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

TYPE_CHECKING = False  # typing is slow to import too
if TYPE_CHECKING:
    from typing import NoReturn

_PR_SET_DUMPABLE = 4
_REQUEST_SECONDS = 30
_MOST_REQUEST_BYTES = 16 * 1024 * 1024
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

Environment = dict[bytes, bytes]


class Server:
    """Starts commands for clients, relays their signals, and reports how they end."""

    def __init__(
        self,
        control: socket.socket,
        env: Environment,
        clients: socket.socket | None = None,
        cap: int | None = None,
    ) -> None:
        self.control = control
        self.env = env
        self.clients = clients
        self.cap = cap
        self.commands: dict[int, socket.socket] = {}  # each running one's pid, with its client
        self.selector = selectors.PollSelector()

    def serve(self) -> None:
        """Serve until the control socket closes."""
        deaths, notifier = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for source in (self.control, self.clients, deaths):
            if source is not None:
                self.selector.register(source, selectors.EVENT_READ)
        while True:
            for key, _ in self.selector.select():
                if key.fileobj is self.control:
                    self.answer_control()
                elif self.clients and key.fileobj is self.clients:
                    with contextlib.suppress(OSError):
                        self.start_command(self.clients.accept()[0])
                elif key.fileobj == deaths:
                    os.read(deaths, 4096)
                    self.reap()
                elif self.commands.get(key.data) is key.fileobj:
                    self.relay_signal(key.data)

    def answer_control(self) -> None:
        """Serve one message of the control socket, or exit if that has closed."""
        word, descriptors, _, _ = socket.recv_fds(self.control, 16, 1)
        if not word:
            os._exit(0)
        for descriptor in descriptors:
            connection = socket.socket(fileno=descriptor)
            connection.set_inheritable(False)
            if word == b"run":
                self.start_command(connection)
            else:
                send_socket(connection, socket.AF_INET6 if word == b"ipv6" else socket.AF_INET)

    def start_command(self, client: socket.socket) -> None:
        """Read a request and start it. If anything fails, the client sees its connection close."""
        with client, contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            client.settimeout(_REQUEST_SECONDS)
            head, streams, _, _ = socket.recv_fds(client, 4, 3)
            for stream in streams:
                stack.callback(os.close, stream)
            with client.makefile("rb") as file:
                request = file.read(min(int.from_bytes(head), _MOST_REQUEST_BYTES))
            cwd, count, *words = request.split(b"\0")
            argv = words[: int(count)]
            env = self.env | parse_environment(words[int(count) :])
            if len(request) != int.from_bytes(head) or len(streams) != 3 or not argv:
                return
            kept = client.dup()
            pid = spawn(argv, cwd, env, streams) if self.cap is None else None
            pid = pid or os.fork()
            if pid == 0:
                become(argv, cwd, env, streams, self.cap)
            self.commands[pid] = kept
            self.selector.register(kept, selectors.EVENT_READ, pid)

    def reap(self) -> None:
        """Collect every process that has ended, and tell the clients of those that had one."""
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return
                if pid in self.commands:
                    self.report_end(pid, os.waitstatus_to_exitcode(wait_status))

    def report_end(self, pid: int, status: int) -> None:
        """Send a command's client its status, as a shell would give it."""
        with self.commands.pop(pid) as client:
            if self.clients is None and not self.commands:
                kill_all_others()
            with contextlib.suppress(KeyError):  # it had stopped writing
                self.selector.unregister(client)
            with contextlib.suppress(OSError):
                client.send(bytes([status if status >= 0 else 128 - status]))

    def relay_signal(self, pid: int) -> None:
        """Pass on the signal that a client sent, or kill its command if it has stopped writing."""
        client = self.commands[pid]
        try:
            number = client.recv(1)
        except OSError:
            number = b""
        if number:
            with contextlib.suppress(OSError):
                os.kill(-pid if os.getpgid(pid) == pid else pid, number[0])
        else:
            kill_tree(pid)
            self.selector.unregister(client)


def spawn(argv: list[bytes], cwd: bytes, env: Environment, streams: list[int]) -> int | None:
    """Start a command that needs no cap, or return None so that `become` says why it cannot start.

    A fork of Python costs twice as much as a small git command, of which a save runs dozens.
    """
    copies = [(os.POSIX_SPAWN_DUP2, stream, target) for target, stream in enumerate(streams)]
    closings = [(os.POSIX_SPAWN_CLOSE, number) for number in range(3, max(streams) + 1)]
    try:
        os.chdir(cwd)
        return os.posix_spawnp(
            argv[0],
            argv,
            env | {b"PWD": cwd},
            file_actions=[*copies, *closings],
            setpgroup=0,  # a Python that was built for an old libc has no `setsid`
            setsigdef=_IGNORED_BY_PYTHON,
        )
    except (OSError, ValueError):
        return None
    finally:
        os.chdir("/")


def become(
    argv: list[bytes], cwd: bytes, env: Environment, streams: list[int], cap: int | None
) -> "NoReturn":
    """Turn this forked process into the command, or exit as a shell would if that fails."""
    subject = cwd
    try:
        os.setsid()
        if cap is not None:
            # Not on the server, which can then still start the command that ends the others.
            resource.setrlimit(resource.RLIMIT_NPROC, (cap, cap))
        for number in _IGNORED_BY_PYTHON:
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
    """Kill a command's session, and every descendant that left the session."""
    doomed = {leader}
    parents = {}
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


def kill_all_others() -> None:
    """Kill every other process of the sandbox."""
    if os.getpid() == 1:  # anywhere else, -1 would mean all of the user's processes
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)


def send_socket(connection: socket.socket, family: socket.AddressFamily) -> None:
    """Send a new socket. It stays in the sandbox's network, whichever process connects it."""
    with connection, contextlib.suppress(OSError), socket.socket(family) as new:
        socket.send_fds(connection, [b"socket"], [new.fileno()])


def parse_environment(entries: list[bytes]) -> Environment:
    """Turn entries of the form NAME=VALUE into a dictionary."""
    return {name: value for name, _, value in (e.partition(b"=") for e in entries) if name}


def hand_over(port: int, control: socket.socket) -> None:
    """Listen on a port of the loopback, and send the listening sockets out."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", port), backlog=1024))]
        with contextlib.suppress(OSError):  # a kernel may lack IPv6
            both = socket.create_server(("::1", port), family=socket.AF_INET6, backlog=1024)
            listeners.append(stack.enter_context(both))
        socket.send_fds(control, [b"%d" % port], [listener.fileno() for listener in listeners])


def inherited_socket(number: str) -> socket.socket:
    """Return the socket with this descriptor, which no command will inherit in turn."""
    inherited = socket.socket(fileno=int(number))
    inherited.set_inheritable(False)
    return inherited


def main() -> None:
    """Protect this process from the commands, open the ports and serve."""
    with open("/proc/self/environ", "rb") as file:  # os.environ has Python's own additions
        env = parse_environment(file.read().split(b"\0"))
    # Commands can then neither trace this process nor reach its descriptors.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("the server cannot protect itself")
    # Process 1 gets from its own namespace only the signals that it handles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    control = inherited_socket(sys.argv[1])
    server = Server(control, env)
    if sys.argv[2:]:
        clients, cap, *ports = sys.argv[2:]
        server = Server(control, env, inherited_socket(clients), int(cap))
        for port in ports:
            hand_over(int(port), control)
    control.send(b"ready")
    server.serve()


if __name__ == "__main__":
    main()
