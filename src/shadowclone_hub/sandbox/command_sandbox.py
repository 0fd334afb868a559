"""The command sandbox: the one place where all of a turn's commands run.

Its first process is our server. A command is a client outside, which hands the server its arguments
and its standard streams. It has no network but the sockets that `Proxy` serves.
"""

import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.copying import Listing
from shadowclone_hub.base.nurseries import helpers
from shadowclone_hub.base.programs import Command
from shadowclone_hub.base.trees import remove_tree
from shadowclone_hub.sandbox import cache, home, inside
from shadowclone_hub.sandbox.agent_sandbox import (
    CLIENT,
    RUNTIME,
    agent_mounts,
    execute_only,
    real_program,
)
from shadowclone_hub.sandbox.bubblewrap import Mount, bubblewrap, for_clone
from shadowclone_hub.sandbox.caps import current_caps
from shadowclone_hub.sandbox.environment import agent_environment, passed_on, work_environment
from shadowclone_hub.sandbox.hosts import parse_port
from shadowclone_hub.sandbox.listeners import listeners_inside, listeners_of_descendants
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
    AgentSandbox,
    Ask,
    Policy,
    Sandbox,
    Share,
    SharedSandbox,
    Variables,
)
from shadowclone_hub.sandbox.proxy import Proxy
from shadowclone_hub.sandbox.proxy_settings import PROXY_FILES, through_proxy, without_proxies
from shadowclone_hub.sandbox.registries import copy_registries, registry_symlinks
from shadowclone_hub.sandbox.running import RunningSandbox
from shadowclone_hub.sandbox.session import SandboxSession, new_session

_FIRST_PROXY_PORT = 31280  # below the ports that the kernel hands out
_in_thread = trio.to_thread.run_sync


@contextlib.asynccontextmanager
async def open_sandbox(
    policy: Policy, ask: Ask | None = None, *, for_agent: bool = False, shared: Sequence[Share] = ()
) -> AsyncIterator[Sandbox]:
    """Open a command sandbox. On leaving, every process in it has ended, if it is confined.

    `ask` is called once for each host that is not allowed. With None, those are refused.
    `for_agent` spares a start, since `agent_command` makes its own. No `command` may come first.
    Without it, `shared` is shown too, in place of whatever else would be at those paths.
    """
    if not policy.confined:
        yield _Unconfined(policy)
        return
    async with _open(policy, ask, is_setup=False) as command_sandbox:
        if not for_agent:
            await command_sandbox.restart(AgentSandbox(shared=shared))
        yield command_sandbox


@contextlib.asynccontextmanager
async def open_setup(
    policy: Policy, note: Callable[[str], object] = lambda _: None
) -> AsyncIterator[Sandbox]:
    """Open a command sandbox with the host's network and a new home, copied from the cache.

    It feeds the cache unless it is left by an exception. `note` is told if either fails.
    """
    if not policy.confined:
        yield _Unconfined(policy)
        return
    new_home = policy.home
    given = Listing()
    await _in_thread(remove_tree, new_home)  # an agent may have touched it
    try:
        given = await _in_thread(cache.copy_out, policy.cache, new_home)
    except OSError as error:
        note(f"The setup starts without the package cache: {error}.")
    async with _open(policy, None, is_setup=True) as command_sandbox:
        await command_sandbox.restart(AgentSandbox())
        yield command_sandbox
    try:
        await _in_thread(cache.feed, policy.cache, new_home, given)
    except OSError as error:
        note(f"What the setup fetched is not kept for later clones: {error}.")


@contextlib.asynccontextmanager
async def _open(policy: Policy, ask: Ask | None, *, is_setup: bool) -> AsyncIterator["_Confined"]:
    """Yield a confined `Sandbox` that has not started yet, and end it on leaving."""
    async with helpers() as nursery:
        yield _Confined(policy, nursery, Proxy(policy, ask, nursery), is_setup)


@attrs.frozen
class _Unconfined:
    """A `Sandbox` whose commands run on the host."""

    policy: Policy
    client: Path = Path("/usr/bin/env")
    refused: Sequence[str] = ()

    def gave_up_on(self, host: str) -> bool:
        return False

    def used_network_since(self, time: float) -> bool:
        return True

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        env = {**work_environment(self.policy), **variables, **self.policy.tag}
        return Command(argv, env, self.policy.start, launcher=current_caps().launcher)

    async def connect(self, port: int) -> trio.SocketStream:
        with contextlib.suppress(OSError):
            return await trio.open_tcp_stream("127.0.0.1", port)
        return await trio.open_tcp_stream("::1", port)

    async def listeners(self) -> set[str]:
        return await _in_thread(listeners_of_descendants)

    async def agent_command(
        self,
        argv: Sequence[str | Path],
        variables: Variables,
        agent_sandbox: AgentSandbox | SharedSandbox,
    ) -> Command:
        return self.command(argv, variables)


@attrs.define
class _Confined:
    """A `Sandbox` whose commands run in bubblewrap."""

    policy: Policy
    _nursery: trio.Nursery
    _proxy: Proxy
    _is_setup: bool
    _session: SandboxSession | None = None
    _running: RunningSandbox | None = None
    client: Path = CLIENT

    @property
    def refused(self) -> Sequence[str]:
        return self._proxy.refused

    def gave_up_on(self, host: str) -> bool:
        return self._proxy.gave_up_on(host)

    def used_network_since(self, time: float) -> bool:
        return self._proxy.was_used_since(time)

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        assert self._session is not None
        env = {**passed_on({**variables, "PWD": str(self.policy.start)}), **self.policy.tag}
        return Command([inside.PYTHON, "-IS", self._session.socket_folder / "client", *argv], env)

    async def connect(self, port: int) -> trio.SocketStream:
        if self._running is None:
            raise ConnectionRefusedError("the sandbox has not started")
        return await self._running.connect(port)

    async def listeners(self) -> set[str]:
        return await _in_thread(listeners_inside, self._running.pid) if self._running else set()

    async def agent_command(
        self,
        argv: Sequence[str | Path],
        variables: Variables,
        agent_sandbox: AgentSandbox | SharedSandbox,
    ) -> Command:
        policy = self.policy
        if isinstance(agent_sandbox, SharedSandbox):
            await self._stop()
            if agent_sandbox.home:
                await _in_thread(home.move_home, policy, agent_sandbox.home)
            await self.restart(agent_sandbox, argv[:1])
            return self.command(argv, without_proxies(variables))
        env = {**await _in_thread(agent_environment, policy), **variables, **policy.tag}
        program = await real_program(argv[0], policy.environ)
        session = await self.restart(agent_sandbox, [argv[0], *filter(os.path.isabs, program)])
        mounts = await _in_thread(
            agent_mounts, policy, agent_sandbox, program, session.socket_folder
        )
        mounts += session.show(agent_sandbox.files)
        mounts = with_tmp(session.tmp, mounts) if agent_sandbox.file_tools else mounts
        words = bubblewrap(policy.environ, mounts, network=True, terminal=agent_sandbox.terminal)
        words += ["--chdir", policy.start, "--", *execute_only(agent_sandbox, program)]
        if "/usr/bin" not in env["PATH"].split(os.pathsep):  # where the linked names are
            env["PATH"] = os.pathsep.join(filter(None, [env["PATH"], "/usr/bin"]))
        env["XDG_RUNTIME_DIR"] = str(RUNTIME)
        return for_clone([*words, *program, *argv[1:]], env, await _in_thread(current_caps))

    async def restart(
        self, agent_sandbox: AgentSandbox | SharedSandbox, programs: Sequence[str | Path] = ()
    ) -> SandboxSession:
        """End all commands, and start a new session.

        It has a new /tmp, so that no command has put a symlink where the agent sandbox will mount.
        """
        await self._stop()
        session = await self._nursery.start(self._serve, agent_sandbox, programs)
        assert isinstance(session, SandboxSession)
        self._session = session
        return session

    async def _stop(self) -> None:
        if self._session:
            await self._session.close()

    async def _serve(
        self,
        agent_sandbox: AgentSandbox | SharedSandbox,
        programs: Sequence[str | Path],
        task_status: trio.TaskStatus[SandboxSession],
    ) -> None:
        """Run one session, and serve its ports until it is closed."""
        policy = self.policy
        ports: list[int] = []
        outer = agent_sandbox if isinstance(agent_sandbox, AgentSandbox) else AgentSandbox()
        env = await _in_thread(work_environment, policy)
        env |= {**outer.command_variables, **policy.tag}
        if not self._is_setup:
            ports = list(dict.fromkeys(map(parse_port, policy.ports)))
            ports.append(next(p for p in itertools.count(_FIRST_PROXY_PORT) if p not in ports))
            env = through_proxy(env, ports[-1])
        async with new_session(policy, outer.passed) as session:
            mounts = await _in_thread(self._command_mounts, session, agent_sandbox, programs)
            async with (
                session.server(mounts, env, ports, network=self._is_setup) as running,
                trio.open_nursery() as nursery,
            ):
                for port, listener in running.listeners:
                    if port in policy.ports:
                        nursery.start_soon(self._proxy.serve_port, listener, port)
                    else:
                        nursery.start_soon(self._proxy.serve_http, listener)
                self._running = running
                task_status.started(session)
                await trio.sleep_forever()

    def _command_mounts(
        self,
        session: SandboxSession,
        agent_sandbox: AgentSandbox | SharedSandbox,
        programs: Sequence[str | Path],
    ) -> list[Mount]:
        """List the command sandbox's mounts, and make room for them in the home."""
        policy = self.policy
        if isinstance(agent_sandbox, SharedSandbox):
            policy = attrs.evolve(
                policy,
                readable=[*policy.readable, *agent_sandbox.readable],
                writable=[*policy.writable, *agent_sandbox.writable],
            )
        lasting = home.lasting_home(policy)
        copy_registries(policy, lasting)
        tools = all_tools(policy, programs) | {*inside.PYTHON_PATHS}
        mounts = [
            *owners_mounts(
                policy, tools, home=lasting, logins=isinstance(agent_sandbox, SharedSandbox)
            ),
            *session.show(stand_in_files(policy) | PROXY_FILES),
            *registry_symlinks(policy),
            *workspace_mounts(
                policy,
                writable=self._is_setup or not policy.read_only,
                guarded=None if self._is_setup else policy.submodules,
            ),
            *shares(agent_sandbox.shared if isinstance(agent_sandbox, AgentSandbox) else ()),
        ]
        session.make_room_for(mounts)
        return with_tmp(session.tmp, mounts)
