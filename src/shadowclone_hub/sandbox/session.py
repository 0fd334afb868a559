"""One opening of the shop: its folder, and its server from start to end."""

import contextlib
import fcntl
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Child, started
from shadowclone_hub.base.text import one_line
from shadowclone_hub.sandbox import home, inside
from shadowclone_hub.sandbox.bubblewrap import (
    Mount,
    bubblewrap,
    for_clone,
    no_nesting,
    why_unavailable,
)
from shadowclone_hub.sandbox.caps import current_caps
from shadowclone_hub.sandbox.policy import Policy, Variables

_START_SECONDS = 60
_END_SECONDS = 10
_FOLDER_PREFIX = "open-"

Listeners = list[tuple[int, trio.SocketListener]]


@contextlib.asynccontextmanager
async def new_session(policy: Policy, passed: Sequence[str]) -> AsyncIterator["SandboxSession"]:
    """`SandboxSession.close` cancels the body."""
    policy.storage.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        # Each opening shares this lock, so that the last to close knows that it may tidy up.
        in_use = os.open(policy.storage, os.O_RDONLY)
        stack.callback(os.close, in_use)
        await trio.to_thread.run_sync(fcntl.flock, in_use, fcntl.LOCK_SH)
        session = SandboxSession(policy, Path(tempfile.mkdtemp("", _FOLDER_PREFIX, policy.storage)))
        stack.callback(session.closed.set)
        try:
            with session.scope:
                await trio.to_thread.run_sync(session.prepare, passed)
                yield session
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(session.tidy, in_use)


@attrs.frozen
class SandboxSession:
    policy: Policy
    folder: Path
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    closed: trio.Event = attrs.Factory(trio.Event)
    _mounts: list[Mount] = attrs.Factory(list)

    @property
    def socket_folder(self) -> Path:
        """The client and the socket, which the shop itself never sees."""
        return self.folder / "door"

    @property
    def tmp(self) -> Path:
        return self.folder / "tmp"

    def prepare(self, passed: Sequence[str]) -> None:
        self.socket_folder.mkdir()
        self.tmp.mkdir()
        # A link keeps the first line short, and free of spaces.
        (self.socket_folder / "python").symlink_to(inside.PYTHON)
        (self.socket_folder / "client").write_text(
            f"#!{inside.FOLDER}/python -IS\n{inside.CLIENT}", "utf-8"
        )
        (self.socket_folder / "client").chmod(0o700)
        (self.socket_folder / "landlock.py").write_text(inside.LANDLOCK, "utf-8")
        (self.socket_folder / "passed").write_text("\n".join(passed), "utf-8")

    def show(self, files: Mapping[Path, str]) -> list[Mount]:
        """Mounts that put these texts at these paths."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for number, text in enumerate(files.values()):
            (folder / str(number)).write_text(text, "utf-8", "surrogateescape")
        return [Mount(target, folder / str(number)) for number, target in enumerate(files)]

    def make_room_for(self, mounts: Sequence[Mount]) -> None:
        self._mounts.extend(mounts)
        home.clear_mount_points(home.lasting_home(self.policy), self.policy.user_home, mounts)

    @contextlib.asynccontextmanager
    async def server(
        self, mounts: Sequence[Mount], env: Variables, ports: Sequence[int], *, network: bool
    ) -> AsyncIterator[Listeners]:
        """Yields the sockets that listen on `ports` inside. On leaving, every process has ended."""
        environ, script = self.policy.environ, inside.FOLDER / "server.py"
        argv = await trio.to_thread.run_sync(
            lambda: bubblewrap(
                environ, [*mounts, *self.show({script: inside.SERVER})], network=network
            )
        )
        argv += [*no_nesting(environ), "--as-pid-1", "--chdir", "/"]
        argv += ["--", inside.PYTHON, "-IS", script]
        caps = await trio.to_thread.run_sync(current_caps)
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with control, theirs, socket.socket(socket.AF_UNIX) as socket_folder:
            self._listen(socket_folder)
            inherited = (theirs.fileno(), socket_folder.fileno())
            numbers = (*inherited, caps.processes_in_a_sandbox, *ports)
            command = for_clone([*argv, *map(str, numbers)], env, caps, inherited)
            async with started(command) as child:
                theirs.close()
                socket_folder.close()
                try:
                    yield await self._wait_until_ready(child, control, ports)
                finally:
                    # The kernel ends every other process before it lets the server's exit show.
                    control.close()
                    with trio.move_on_after(_END_SECONDS, shield=True):
                        await child.wait()

    async def close(self) -> None:
        self.scope.cancel()
        await self.closed.wait()

    def tidy(self, in_use: int) -> None:
        with contextlib.suppress(OSError):  # whatever stays goes with the workspace
            home.remove_tree(self.folder)
            fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lasting = (self.policy.storage / "home").resolve()
            home.remove_mount_points(lasting, self.policy.user_home, self._mounts)
            for left_by_a_kill in self.policy.storage.glob(f"{_FOLDER_PREFIX}*"):
                home.remove_tree(left_by_a_kill)

    def _listen(self, socket_folder: socket.socket) -> None:
        folder = os.open(self.socket_folder, os.O_PATH)
        try:
            socket_folder.bind(f"/proc/self/fd/{folder}/socket")  # a socket's path must be short
        finally:
            os.close(folder)
        socket_folder.listen(socket.SOMAXCONN)

    async def _wait_until_ready(
        self, child: Child, control: socket.socket, ports: Sequence[int]
    ) -> Listeners:
        listeners: Listeners = []
        complaint = b"it did not answer"
        with trio.move_on_after(_START_SECONDS):
            for port in (*ports, 0):
                await trio.lowlevel.wait_readable(control)
                word, descriptors, _, _ = socket.recv_fds(control, 16, 2)
                if word == b"ready":
                    return listeners
                sockets = (trio.socket.socket(fileno=descriptor) for descriptor in descriptors)
                listeners += [(port, trio.SocketListener(each)) for each in sockets]
            complaint = bytes(await child.stderr.receive_some())
        raise OwnerError(
            await why_unavailable(self.policy.environ)
            or f"The sandbox did not start: {one_line(complaint.decode(errors='replace'), 400)}. "
            "Check the repository's --readable and --writable paths."
        )
