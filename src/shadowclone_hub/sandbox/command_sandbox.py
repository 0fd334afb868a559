"""The shop: the one place where all of a turn's commands run.

Its first process is our server. A command is a client outside, which hands the server its
arguments and its standard streams. The shop has no network but the sockets that `Proxy` serves.
"""

import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.programs import Command
from shadowclone_hub.sandbox import cache, home, inside
from shadowclone_hub.sandbox.agent_sandbox import (
    CLIENT,
    RUNTIME,
    box_mounts,
    execute_only,
    real_program,
)
from shadowclone_hub.sandbox.bubblewrap import Mount, bubblewrap, for_clone
from shadowclone_hub.sandbox.caps import current_caps
from shadowclone_hub.sandbox.environment import (
    box_environment,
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
from shadowclone_hub.sandbox.session import Opening, new_opening

_FIRST_PROXY_PORT = 31280  # below the ports that the kernel hands out
_in_thread = trio.to_thread.run_sync


@contextlib.asynccontextmanager
async def open_shop(
    policy: Policy, ask: Ask | None = None, *, for_agent: bool = False
) -> AsyncIterator[Shop]:
    """On leaving, every process in it has ended, unless it is not confined.

    `ask` is called once for each host that is not allowed. With None, those are refused.
    `for_agent` spares a start, since `agent_command` makes its own. No `command` may come first.
    """
    if not policy.confined:
        yield _HostShop(policy)
        return
    async with _open(policy, ask, is_setup=False) as shop:
        if not for_agent:
            await shop.restart(Box())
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
    new_home, given = policy.storage / "home", cache.Listing()
    await _in_thread(home.remove_tree, new_home)  # an agent may have touched it
    try:
        given = await _in_thread(cache.copy_out, policy.cache, new_home)
    except OSError as error:
        note(f"The setup starts without the package cache: {error}.")
    async with _open(policy, None, is_setup=True) as shop:
        await shop.restart(Box())
        yield shop
    try:
        await _in_thread(cache.feed, policy.cache, new_home, given)
    except OSError as error:
        note(f"What the setup fetched is not kept for later clones: {error}.")


@contextlib.asynccontextmanager
async def _open(
    policy: Policy, ask: Ask | None, *, is_setup: bool
) -> AsyncIterator["_ConfinedShop"]:
    try:
        async with trio.open_nursery() as nursery:
            shop = _ConfinedShop(policy, nursery, Proxy(policy, ask, nursery), is_setup)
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

    def used_network_since(self, time: float) -> bool:
        return True

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        env = {**work_environment(self.policy), **variables, **self.policy.mark}
        return Command(argv, env, self.policy.start, launcher=current_caps().launcher)

    async def agent_command(
        self, argv: Sequence[str | Path], variables: Variables, box: Box | FullBox
    ) -> Command:
        return self.command(argv, variables)


@attrs.define
class _ConfinedShop:
    policy: Policy
    _nursery: trio.Nursery
    _proxy: Proxy
    _is_setup: bool
    _opening: Opening | None = None
    client: Path = CLIENT

    @property
    def refused(self) -> Sequence[str]:
        return self._proxy.refused

    def gave_up_on(self, host: str) -> bool:
        return self._proxy.gave_up_on(host)

    def used_network_since(self, time: float) -> bool:
        return self._proxy.was_used_since(time)

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        assert self._opening is not None
        env = {**passed_on({**variables, "PWD": str(self.policy.start)}), **self.policy.mark}
        return Command([inside.PYTHON, "-IS", self._opening.door / "client", *argv], env)

    async def agent_command(
        self, argv: Sequence[str | Path], variables: Variables, box: Box | FullBox
    ) -> Command:
        policy = self.policy
        if isinstance(box, FullBox):
            await self._stop()
            if box.home:
                await _in_thread(home.move_home, policy, box.home)
            await self.restart(box, argv[:1])
            return self.command(argv, without_proxies(variables))
        env = {**await _in_thread(box_environment, policy), **variables, **policy.mark}
        program = await real_program(argv[0], policy.environ)
        opening = await self.restart(box, [argv[0], *filter(os.path.isabs, program)])
        mounts = await _in_thread(box_mounts, policy, box, program, opening.door)
        mounts += opening.show(box.files)
        mounts = with_tmp(opening.tmp, mounts) if box.file_tools else mounts
        words = bubblewrap(policy.environ, mounts, network=True, terminal=box.terminal)
        words += ["--chdir", policy.start, "--", *execute_only(box, program)]
        if "/usr/bin" not in env["PATH"].split(os.pathsep):  # where the linked names are
            env["PATH"] = os.pathsep.join(filter(None, [env["PATH"], "/usr/bin"]))
        env["XDG_RUNTIME_DIR"] = str(RUNTIME)
        return for_clone([*words, *program, *argv[1:]], env, await _in_thread(current_caps))

    async def restart(self, box: Box | FullBox, programs: Sequence[str | Path] = ()) -> Opening:
        """With a new /tmp, so that no command has put a link where the box will mount."""
        await self._stop()
        self._opening = opening = await self._nursery.start(self._serve, box, programs)
        assert isinstance(opening, Opening)
        return opening

    async def _stop(self) -> None:
        if self._opening:
            await self._opening.close()

    async def _serve(
        self,
        box: Box | FullBox,
        programs: Sequence[str | Path],
        task_status: trio.TaskStatus[Opening],
    ) -> None:
        policy, ports = self.policy, list[int]()
        outer = box if isinstance(box, Box) else Box()
        env = await _in_thread(work_environment, policy)
        env |= {**outer.command_variables, **policy.mark}
        if not self._is_setup:
            ports = list(dict.fromkeys(map(parse_port, policy.ports)))
            ports.append(next(p for p in itertools.count(_FIRST_PROXY_PORT) if p not in ports))
            env = proxy_variables(ports[-1]) | without_proxies(env)
        async with new_opening(policy, outer.passed) as opening:
            mounts = await _in_thread(self._shop_mounts, opening, box, programs)
            async with (
                opening.server(mounts, env, ports, network=self._is_setup) as listeners,
                trio.open_nursery() as nursery,
            ):
                for port, listener in listeners:
                    if port in policy.ports:
                        nursery.start_soon(self._proxy.serve_port, listener, port)
                    else:
                        nursery.start_soon(self._proxy.serve_http, listener)
                task_status.started(opening)
                await trio.sleep_forever()

    def _shop_mounts(
        self, opening: Opening, box: Box | FullBox, programs: Sequence[str | Path]
    ) -> list[Mount]:
        policy = self.policy
        if isinstance(box, FullBox):
            policy = attrs.evolve(
                policy,
                readable=[*policy.readable, *box.readable],
                writable=[*policy.writable, *box.writable],
            )
        lasting = home.lasting_home(policy)
        tools = all_tools(policy, programs) | {*inside.PYTHON_PATHS}
        mounts = [
            *owners_mounts(policy, tools, home=lasting, logins=isinstance(box, FullBox)),
            *opening.show(stand_in_files(policy)),
            *workspace_mounts(
                policy,
                writable=self._is_setup or not policy.read_only,
                guarded=None if self._is_setup else policy.submodules,
            ),
            *shares(box.shared if isinstance(box, Box) else ()),
        ]
        opening.make_room_for(mounts)
        return with_tmp(opening.tmp, mounts)
