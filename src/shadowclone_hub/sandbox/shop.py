"""The shop: the one place where all of a turn's commands run.

Its first process is our server. A command is a client outside, which hands the server its
arguments and its standard streams. The shop has no network but the sockets that `Proxy` serves.
"""

import contextlib
import itertools
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Child, Command, started
from shadowclone_hub.base.text import one_line
from shadowclone_hub.sandbox import home, inside
from shadowclone_hub.sandbox.box import CLIENT, RUNTIME, box_mounts, execute_only, real_program
from shadowclone_hub.sandbox.bubblewrap import Mount, bubblewrap, no_nesting, why_unavailable
from shadowclone_hub.sandbox.environment import (
    passed_on,
    proxy_variables,
    without_proxies,
    work_environment,
)
from shadowclone_hub.sandbox.hosts import parse_port
from shadowclone_hub.sandbox.managers import stand_in_files
from shadowclone_hub.sandbox.mounts import (
    all_tools,
    owners_mounts,
    shares,
    with_tmp,
    workspace_mounts,
)
from shadowclone_hub.sandbox.policy import (
    NO_VARIABLES,
    Ask,
    Box,
    FullBox,
    Policy,
    Shop,
    Variables,
)
from shadowclone_hub.sandbox.proxy import Proxy

_START_SECONDS = 60
_END_SECONDS = 10
_FIRST_PROXY_PORT = 31280  # below the ports that the kernel hands out
_in_thread = trio.to_thread.run_sync


@contextlib.asynccontextmanager
async def open_shop(policy: Policy, ask: Ask | None = None) -> AsyncIterator[Shop]:
    """On leaving, every process in it has ended, unless it is not confined.

    `ask` is called once for each host that is not allowed. With None, those are refused.
    """
    if not policy.confined:
        yield _HostShop(policy)
        return
    async with _open(policy, ask, is_setup=False) as shop:
        yield shop


@contextlib.asynccontextmanager
async def open_setup(
    policy: Policy, note: Callable[[str], object] = lambda _: None
) -> AsyncIterator[Shop]:
    """A shop with the host's network and a new home, which starts from the cache.

    It feeds the cache unless it is left by an exception. `note` is told if either fails.
    """
    if not policy.confined:
        yield _HostShop(policy)
        return
    if problem := await _in_thread(home.start_from_cache, policy):
        note(problem)
    async with _open(policy, None, is_setup=True) as shop:
        yield shop
    if problem := await _in_thread(home.feed_cache, policy):
        note(problem)


@contextlib.asynccontextmanager
async def _open(policy: Policy, ask: Ask | None, *, is_setup: bool) -> AsyncIterator[Shop]:
    try:
        async with trio.open_nursery() as nursery:
            shop = _ConfinedShop(policy, nursery, Proxy(policy, ask, nursery), is_setup)
            await shop.restart(Box())
            yield shop
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]  # the caller's own, which our nursery wrapped
    else:
        return
    raise error


@attrs.frozen
class _HostShop:
    policy: Policy
    client: Path = Path("/usr/bin/env")
    refused: Sequence[str] = ()

    def gave_up_on(self, host: str) -> bool:
        return False

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        env = {**work_environment(self.policy), **variables, **self.policy.mark}
        return Command(argv, env, self.policy.start)

    async def agent_command(
        self, argv: Sequence[str | Path], variables: Variables, box: Box | FullBox
    ) -> Command:
        return self.command(argv, variables)


@attrs.frozen
class _Run:
    """One start of the shop, and its folder."""

    folder: Path
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    ended: trio.Event = attrs.Factory(trio.Event)

    @property
    def door(self) -> Path:
        """The client and the socket, which the shop itself never sees."""
        return self.folder / "door"

    @property
    def tmp(self) -> Path:
        return self.folder / "tmp"

    def furnish(self, box: Box) -> None:
        self.door.mkdir()
        self.tmp.mkdir()
        # A link keeps the first line short, and free of spaces.
        (self.door / "python").symlink_to(inside.PYTHON)
        (self.door / "client").write_text(f"#!{inside.FOLDER}/python -IS\n{inside.CLIENT}", "utf-8")
        (self.door / "client").chmod(0o700)
        (self.door / "landlock.py").write_text(inside.LANDLOCK, "utf-8")
        (self.door / "passed").write_text("\n".join(box.passed), "utf-8")

    def show(self, files: Mapping[Path, str]) -> list[Mount]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for number, text in enumerate(files.values()):
            (folder / str(number)).write_text(text, "utf-8", "surrogateescape")
        return [Mount(target, folder / str(number)) for number, target in enumerate(files)]

    def listen(self) -> socket.socket:
        listener, folder = socket.socket(socket.AF_UNIX), os.open(self.door, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/socket")  # a socket's path must be short
            listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            raise
        finally:
            os.close(folder)
        return listener


@attrs.define
class _ConfinedShop:
    policy: Policy
    _nursery: trio.Nursery
    _proxy: Proxy
    _is_setup: bool
    _run: _Run | None = None
    client: Path = CLIENT

    @property
    def refused(self) -> Sequence[str]:
        return self._proxy.refused

    def gave_up_on(self, host: str) -> bool:
        return self._proxy.gave_up_on(host)

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        assert self._run is not None
        env = {**passed_on({**variables, "PWD": str(self.policy.start)}), **self.policy.mark}
        return Command([inside.PYTHON, "-IS", self._run.door / "client", *argv], env)

    async def agent_command(
        self, argv: Sequence[str | Path], variables: Variables, box: Box | FullBox
    ) -> Command:
        policy = self.policy
        env = {**await _in_thread(work_environment, policy), **variables, **policy.mark}
        if isinstance(box, FullBox):
            await self._stop()
            if box.home:
                await _in_thread(home.move_home, policy, box.home)
            run = await self.restart(Box())
            mounts = await _in_thread(self._full_box_mounts, run, box, argv[0])
            words = bubblewrap(policy.environ, mounts, network=True)
            return Command([*words, "--chdir", policy.start, "--", *argv], env)
        program = await real_program(argv[0], policy.environ)
        run = await self.restart(box, [argv[0], *filter(os.path.isabs, program)])
        mounts = await _in_thread(box_mounts, policy, box, program, run.door)
        mounts += run.show(box.files)
        mounts = with_tmp(run.tmp, mounts) if box.file_tools else mounts
        words = bubblewrap(policy.environ, mounts, network=True, terminal=box.terminal)
        words += ["--chdir", policy.start, "--", *execute_only(box, program)]
        if "/usr/bin" not in env["PATH"].split(os.pathsep):  # where the linked names are
            env["PATH"] = os.pathsep.join(filter(None, [env["PATH"], "/usr/bin"]))
        return Command([*words, *program, *argv[1:]], env | {"XDG_RUNTIME_DIR": str(RUNTIME)})

    async def restart(self, box: Box, programs: Sequence[str | Path] = ()) -> _Run:
        """With a new /tmp, so that no command has put a link where the box will mount."""
        await self._stop()
        self._run = run = await self._nursery.start(self._serve, box, programs)
        assert isinstance(run, _Run)
        return run

    async def _stop(self) -> None:
        if self._run:
            self._run.scope.cancel()
            await self._run.ended.wait()

    async def _serve(
        self, box: Box, programs: Sequence[str | Path], task_status: trio.TaskStatus[_Run]
    ) -> None:
        policy = self.policy
        run = await _in_thread(self._new_run, box)
        mounts: list[Mount] = []
        try:
            mounts = await _in_thread(self._shop_mounts, run, box, programs)
            with run.scope:
                async with (
                    self._server(run, box, mounts) as listeners,
                    trio.open_nursery() as nursery,
                ):
                    for port, listener in listeners:
                        if port in policy.ports:
                            nursery.start_soon(self._proxy.serve_port, listener, port)
                        else:
                            nursery.start_soon(self._proxy.serve_http, listener)
                    task_status.started(run)
                    await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await _in_thread(self._tidy, run, mounts)
            run.ended.set()

    @contextlib.asynccontextmanager
    async def _server(
        self, run: _Run, box: Box, mounts: list[Mount]
    ) -> AsyncIterator[list[tuple[int, trio.SocketListener]]]:
        policy, ports = self.policy, list[int]()
        env = {**await _in_thread(work_environment, policy), **box.command_variables, **policy.mark}
        if not self._is_setup:
            ports = list(dict.fromkeys(map(parse_port, policy.ports)))
            ports.append(next(p for p in itertools.count(_FIRST_PROXY_PORT) if p not in ports))
            env = proxy_variables(ports[-1]) | without_proxies(env)
        argv = await _in_thread(lambda: bubblewrap(policy.environ, mounts, network=self._is_setup))
        argv += [*await no_nesting(policy.environ), "--as-pid-1", "--chdir", "/", "--"]
        argv += [inside.PYTHON, "-IS", inside.FOLDER / "server.py"]
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with control, theirs, run.listen() as door:
            inherited = (theirs.fileno(), door.fileno())
            command = Command([*argv, *map(str, (*inherited, *ports))], env, pass_fds=inherited)
            async with started(command) as child:
                theirs.close()
                door.close()
                try:
                    yield await self._listeners(child, control, ports)
                finally:
                    # The kernel ends every other process before it lets the server's exit show.
                    control.close()
                    with trio.move_on_after(_END_SECONDS, shield=True):
                        await child.wait()

    async def _listeners(
        self, child: Child, control: socket.socket, ports: Sequence[int]
    ) -> list[tuple[int, trio.SocketListener]]:
        """Wait until the server is ready, and take the sockets that it opened for us."""
        listeners: list[tuple[int, trio.SocketListener]] = []
        complaint = b"it did not answer"
        with trio.move_on_after(_START_SECONDS):
            for port in (*ports, 0):
                await trio.lowlevel.wait_readable(control)
                word, descriptors, _, _ = socket.recv_fds(control, 16, 2)
                if word == b"ready":
                    return listeners
                for descriptor in descriptors:
                    listeners.append(
                        (port, trio.SocketListener(trio.socket.socket(fileno=descriptor)))
                    )
            complaint = bytes(await child.stderr.receive_some())
        raise OwnerError(
            await why_unavailable(self.policy.environ)
            or f"The sandbox did not start: {one_line(complaint.decode(errors='replace'), 400)}. "
            "Check the repository's --readable and --writable paths."
        )

    def _new_run(self, box: Box) -> _Run:
        self.policy.storage.mkdir(mode=0o700, parents=True, exist_ok=True)
        run = _Run(Path(tempfile.mkdtemp(prefix="run-", dir=self.policy.storage)))
        run.furnish(box)
        return run

    def _shop_mounts(self, run: _Run, box: Box, programs: Sequence[str | Path]) -> list[Mount]:
        more = [*shares(box.shared), *run.show({inside.FOLDER / "server.py": inside.SERVER})]
        return self._work_mounts(self.policy, run, programs, more)

    def _full_box_mounts(self, run: _Run, box: FullBox, program: str | Path) -> list[Mount]:
        readable, writable = self.policy.readable, self.policy.writable
        policy = attrs.evolve(
            self.policy, readable=[*readable, *box.readable], writable=[*writable, *box.writable]
        )
        return self._work_mounts(policy, run, [program], [], logins=True)

    def _work_mounts(
        self,
        policy: Policy,
        run: _Run,
        programs: Sequence[str | Path],
        more: Sequence[Mount],
        *,
        logins: bool = False,
    ) -> list[Mount]:
        lasting = home.lasting_home(policy)
        tools = all_tools(policy, programs) | {*inside.PYTHON_PATHS}
        mounts = [
            *owners_mounts(policy, tools, home=lasting, logins=logins),
            *run.show(stand_in_files(policy)),
            *workspace_mounts(
                policy,
                writable=self._is_setup or not policy.read_only,
                guarded=None if self._is_setup else policy.submodules,
            ),
            *more,
        ]
        home.clear_mount_points(lasting, policy.user_home, mounts)
        return with_tmp(run.tmp, mounts)

    def _tidy(self, run: _Run, mounts: list[Mount]) -> None:
        with contextlib.suppress(OSError):  # whatever stays goes with the workspace
            lasting = (self.policy.storage / "home").resolve()
            home.remove_mount_points(lasting, self.policy.user_home, mounts)
            home.remove(run.folder)
