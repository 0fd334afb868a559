"""One session of the command sandbox: its folder on the host, from start to end."""

import contextlib
import fcntl
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.sandbox import home, inside
from shadowclone_hub.sandbox.bubblewrap import Mount, bubblewrap
from shadowclone_hub.sandbox.caps import current_caps
from shadowclone_hub.sandbox.policy import Policy, Variables
from shadowclone_hub.sandbox.running import ForClone, RunningSandbox, run_sandbox

_FOLDER_PREFIX = "open-"


@contextlib.asynccontextmanager
async def new_session(policy: Policy, passed: Sequence[str]) -> AsyncIterator["SandboxSession"]:
    """Yield a session with a new folder, and tidy up on leaving.

    `SandboxSession.close` cancels the body.
    """
    policy.storage.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        # Each session shares this lock, so that the last to close knows that it may tidy up.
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


@contextlib.contextmanager
def unused_since(policy: Policy) -> Iterator[float | None]:
    """Yield when the clone's last session ended, and let none begin. None if one is open."""
    folder = os.open(policy.storage, os.O_RDONLY)
    try:
        last_use = None
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            last_use = os.fstat(folder).st_mtime
        yield last_use
    finally:
        os.close(folder)


@attrs.frozen
class SandboxSession:
    """One run of the command sandbox, with its /tmp and its socket."""

    policy: Policy
    folder: Path
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    closed: trio.Event = attrs.Factory(trio.Event)
    _mounts: list[Mount] = attrs.Factory(list)

    @property
    def socket_folder(self) -> Path:
        """The folder with the client and the socket, which commands never see."""
        return self.folder / "sockets"

    @property
    def tmp(self) -> Path:
        """The folder that the sandbox shows as /tmp."""
        return self.folder / "tmp"

    def prepare(self, passed: Sequence[str]) -> None:
        """Make its folders and the client, which hands on the variables that `passed` names."""
        self.socket_folder.mkdir()
        self.tmp.mkdir()
        # A symlink keeps the first line short, and free of spaces.
        (self.socket_folder / "python").symlink_to(inside.PYTHON)
        (self.socket_folder / "client").write_text(
            f"#!{inside.FOLDER}/python -IS\n{inside.CLIENT}", "utf-8"
        )
        (self.socket_folder / "client").chmod(0o700)
        (self.socket_folder / "landlock.py").write_text(inside.LANDLOCK, "utf-8")
        (self.socket_folder / "passed").write_text("\n".join(passed), "utf-8")

    def show(self, files: Mapping[Path, str]) -> list[Mount]:
        """Write these texts to files, and return the mounts that show them at these paths."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for number, text in enumerate(files.values()):
            (folder / str(number)).write_text(text, "utf-8", "surrogateescape")
        return [Mount(target, folder / str(number)) for number, target in enumerate(files)]

    def make_room_for(self, mounts: Sequence[Mount]) -> None:
        """Clear the home's mount points for these mounts, and remember them for `tidy`."""
        self._mounts.extend(mounts)
        home.clear_mount_points(home.lasting_home(self.policy), self.policy.user_home, mounts)

    @contextlib.asynccontextmanager
    async def server(
        self, mounts: Sequence[Mount], env: Variables, ports: Sequence[int], *, network: bool
    ) -> AsyncIterator[RunningSandbox]:
        """Start the sandbox, with `ports` open inside. On leaving, every process has ended."""
        environ = self.policy.environ
        words = await trio.to_thread.run_sync(lambda: bubblewrap(environ, mounts, network=network))
        caps = await trio.to_thread.run_sync(current_caps)
        with socket.socket(socket.AF_UNIX) as clients:
            self._listen(clients)
            async with run_sandbox(words, env, environ, ForClone(caps, clients, ports)) as running:
                clients.close()
                yield running

    async def close(self) -> None:
        """End the session, and wait until all its processes and its folder are gone."""
        self.scope.cancel()
        await self.closed.wait()

    def tidy(self, in_use: int) -> None:
        """Remove its folder. The clone's last session also removes what the others left."""
        with contextlib.suppress(OSError):  # whatever stays goes with the workspace
            remove_tree(self.folder)
            fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lasting = self.policy.home.resolve()
            home.remove_mount_points(lasting, self.policy.user_home, self._mounts)
            for left_by_a_kill in self.policy.storage.glob(f"{_FOLDER_PREFIX}*"):
                remove_tree(left_by_a_kill)

    def _listen(self, clients: socket.socket) -> None:
        folder = os.open(self.socket_folder, os.O_PATH)
        try:
            clients.bind(f"/proc/self/fd/{folder}/socket")  # a socket's path must be short
        finally:
            os.close(folder)
        clients.listen(socket.SOMAXCONN)
