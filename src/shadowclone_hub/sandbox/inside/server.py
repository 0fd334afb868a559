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

# ruff: noqa: PTH123, PTH208

import _socket
import ctypes
import errno
import os
import resource
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:
    import _signal as signal

_PR_SET_DUMPABLE = 4
_REQUEST_SECONDS = 30
_MOST_REQUEST_BYTES = 16 * 1024 * 1024
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_DESCRIPTORS = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS)

Environment = dict[bytes, bytes]
Socket = _socket.socket


class Ignoring:
    """Does what `contextlib.suppress` does."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self.kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: object, _traceback: object) -> bool:
        return isinstance(error, self.kinds)


class Server:
    """Starts commands for clients, relays their signals, and reports how they end."""

    def __init__(
        self,
        control: Socket,
        env: Environment,
        clients: Socket | None = None,
        cap: int | None = None,
    ) -> None:
        self.control = control
        self.env = env
        self.clients = clients
        self.cap = cap
        self.commands: dict[int, Socket] = {}  # each running one's pid, with its client
        self.heard: dict[int, int] = {}  # each client that still writes, with its command's pid

    def serve(self) -> None:
        """Serve until the control socket closes."""
        deaths, notifier = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        always = [deaths, *(each.fileno() for each in (self.control, self.clients) if each)]
        while True:
            heard = self.heard.copy()  # a new client may get the number of one that has just gone
            for source in wait_for_any([*always, *heard]):
                if source == self.control.fileno():
                    self.answer_control()
                elif self.clients and source == self.clients.fileno():
                    with Ignoring(OSError):
                        self.start_command(accept(self.clients))
                elif source == deaths:
                    os.read(deaths, 4096)
                    self.reap()
                elif self.heard.get(source) == heard[source]:
                    self.relay_signal(heard[source])

    def answer_control(self) -> None:
        """Serve one message of the control socket, or exit if that has closed."""
        word, descriptors = receive(self.control, 16, 1)
        if not word:
            os._exit(0)
        for descriptor in descriptors:
            connection = Socket(fileno=descriptor)
            if word == b"run":
                self.start_command(connection)
            else:
                send_socket(connection, _socket.AF_INET6 if word == b"ipv6" else _socket.AF_INET)

    def start_command(self, client: Socket) -> None:
        """Read a request and start it. If anything fails, the client sees its connection close."""
        streams: list[int] = []
        pid = None
        with Ignoring(OSError, ValueError):
            client.settimeout(_REQUEST_SECONDS)
            head, streams = receive(client, 4, 3)
            cwd, count, *words = read_request(client, int.from_bytes(head)).split(b"\0")
            argv = words[: int(count)]
            env = self.env | parse_environment(words[int(count) :])
            if len(streams) == 3 and argv:
                pid = spawn(argv, cwd, env, streams) if self.cap is None else None
                pid = pid or os.fork()
            if pid == 0:
                become(argv, cwd, env, streams, self.cap)
        for stream in streams:
            os.close(stream)
        if pid:
            self.commands[pid] = client
            self.heard[client.fileno()] = pid
        else:
            client.close()

    def reap(self) -> None:
        """Collect every process that has ended, and tell the clients of those that had one."""
        with Ignoring(ChildProcessError):
            while True:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return
                if pid in self.commands:
                    self.report_end(pid, os.waitstatus_to_exitcode(wait_status))

    def report_end(self, pid: int, status: int) -> None:
        """Send a command's client its status, as a shell would give it."""
        client = self.commands.pop(pid)
        self.heard.pop(client.fileno(), None)
        if self.clients is None and not self.commands:
            kill_all_others()
        with Ignoring(OSError):
            client.send(bytes([status if status >= 0 else 128 - status]))
        client.close()

    def relay_signal(self, pid: int) -> None:
        """Pass on the signal that a client sent, or kill its command if it has stopped writing."""
        client = self.commands[pid]
        try:
            number = client.recv(1)
        except OSError:
            number = b""
        if number:
            with Ignoring(OSError):
                os.kill(-pid if os.getpgid(pid) == pid else pid, number[0])
        else:
            kill_tree(pid)
            del self.heard[client.fileno()]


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
        with Ignoring(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
            _, parent, _, session, *_ = file.read().rpartition(b")")[2].split()
            parents[pid] = int(parent)
            if int(session) == leader:
                doomed.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in doomed} - doomed:
        doomed |= children
    for pid in (-leader, *doomed):
        with Ignoring(OSError):
            os.kill(pid, signal.SIGKILL)


def kill_all_others() -> None:
    """Kill every other process of the sandbox."""
    if os.getpid() == 1:  # anywhere else, -1 would mean all of the user's processes
        with Ignoring(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)


def wait_for_any(descriptors: list[int]) -> list[int]:
    """Wait until some of these can be read, and return those."""
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll()]


def accept(listener: Socket) -> Socket:
    """Return the next connection."""
    return Socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]


def receive(source: Socket, most_bytes: int, most_descriptors: int) -> tuple[bytes, list[int]]:
    """Receive a message and its descriptors, which no command will inherit."""
    room = _socket.CMSG_LEN(4 * most_descriptors)
    message, attached, _, _ = source.recvmsg(most_bytes, room, _socket.MSG_CMSG_CLOEXEC)
    numbers = b"".join(data for *kind, data in attached if kind == [*_DESCRIPTORS])
    return message, memoryview(numbers).cast("i").tolist()


def read_request(client: Socket, length: int) -> bytes:
    """Read so many bytes, or raise `ValueError`."""
    request = bytearray()
    while len(request) < length <= _MOST_REQUEST_BYTES:
        if not (more := client.recv(length - len(request))):
            break
        request += more
    if len(request) != length:
        raise ValueError("the request is too long, or was cut short")
    return bytes(request)


def give_away(connection: Socket, message: bytes, given: Socket) -> None:
    """Send a message with a socket attached, and close that here."""
    try:
        connection.sendmsg([message], [(*_DESCRIPTORS, given.fileno().to_bytes(4, sys.byteorder))])
    finally:
        given.close()


def send_socket(connection: Socket, family: int) -> None:
    """Send a new socket. It stays in the sandbox's network, whichever process connects it."""
    with Ignoring(OSError):
        give_away(connection, b"socket", Socket(family))
    connection.close()


def parse_environment(entries: list[bytes]) -> Environment:
    """Turn entries of the form NAME=VALUE into a dictionary."""
    return {name: value for name, _, value in (e.partition(b"=") for e in entries) if name}


def hand_over(port: int, control: Socket) -> None:
    """Listen on a port of the loopback, and send the listening sockets out."""
    give_away(control, b"%d" % port, listening(_socket.AF_INET, "127.0.0.1", port))
    with Ignoring(OSError):  # a kernel may lack IPv6
        give_away(control, b"%d" % port, listening(_socket.AF_INET6, "::1", port))


def listening(family: int, address: str, port: int) -> Socket:
    """Return a new socket that listens there."""
    listener = Socket(family)
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind((address, port))
    listener.listen(1024)
    return listener


def inherited_socket(number: str) -> Socket:
    """Return the socket with this descriptor, which no command will inherit in turn."""
    os.set_inheritable(int(number), False)
    return Socket(fileno=int(number))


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
