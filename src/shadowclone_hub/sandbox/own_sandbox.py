"""The sandbox for our own commands in a workspace, which read what a clone wrote.

It has no network, an empty home and none of the --env variables. git's config and hooks are
read-only in it, and the rest of the workspace is writable, even for a read-only clone. It has no
cap on processes, so that a save works while a clone is at its cap. No agent ever runs in it.
"""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Self

import trio

from shadowclone_hub.base.programs import Command, Process
from shadowclone_hub.sandbox import inside
from shadowclone_hub.sandbox.bubblewrap import Mount, bubblewrap
from shadowclone_hub.sandbox.environment import base_environment
from shadowclone_hub.sandbox.managers import manager_folders
from shadowclone_hub.sandbox.mounts import owners_mounts, workspace_mounts, workspace_sources
from shadowclone_hub.sandbox.policy import NO_VARIABLES, Policy, Variables
from shadowclone_hub.sandbox.proxy_settings import without_proxies
from shadowclone_hub.sandbox.running import RunningSandbox, run_sandbox
from shadowclone_hub.sandbox.toolchains import search_folders, toolchains


class OwnSandbox:
    """Runs the node's own commands. All that run within `async with` share one sandbox.

    That starts with the first command, and ends with the outermost `async with`. A command that
    runs outside any is an operation by itself.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._users = 0
        self._changing = trio.Lock()
        self._stack = contextlib.AsyncExitStack()
        self._running: RunningSandbox | None = None
        self._held: dict[Path, tuple[int, int] | None] = {}  # the workspace's mounted files

    async def __aenter__(self) -> Self:
        self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            await self._stop()

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        """Return a command that runs in this sandbox, in the workspace's root."""
        policy = self.policy
        if policy.confined:
            return Command(argv, {**variables, **policy.tag}, policy.workspace, starter=self)
        env = base_environment(policy) | {**variables, **policy.tag}
        # A relative folder on PATH would find a program that the agent wrote.
        env["PATH"] = os.pathsep.join(map(str, search_folders(env.get("PATH", os.defpath))))
        return Command(argv, env, policy.workspace)

    @contextlib.asynccontextmanager
    async def start(self, command: Command, streams: Sequence[int]) -> AsyncIterator[Process]:
        """Start one of its commands. `programs.started` calls this."""
        async with self:
            running = await self._up_to_date()
            async with running.start(command, streams) as process:
                yield process

    async def _up_to_date(self) -> RunningSandbox:
        """Return the running sandbox, or a new one if that no longer shows the workspace as it is.

        A mount stays with the file that it was made of, and an operation may replace that file, as
        when it makes `.git` again.
        """
        async with self._changing:
            if self._running is None or self._running.has_ended or not self._shows_the_same():
                await self._stop()
                self._held = {path: self._hold(path) for path in workspace_sources(self.policy)}
                # We may run while the agent moves a submodule, so those are left unguarded.
                mounts = list(workspace_mounts(self.policy, writable=True, guarded=()))
                self._running = await self._stack.enter_async_context(self._new(mounts))
            return self._running

    def _hold(self, source: Path) -> tuple[int, int] | None:
        """Keep a file open while the sandbox runs, so that no new one can get its inode."""
        try:
            descriptor = os.open(source, os.O_PATH)
        except OSError:
            return None  # if it is needed, bubblewrap will say what is wrong
        self._stack.callback(os.close, descriptor)
        return _identity(descriptor)

    def _shows_the_same(self) -> bool:
        """Say whether each path still has the very file that was mounted, or still has none."""
        return all(_identity(source) == held for source, held in self._held.items())

    def _new(self, mounts: list[Mount]) -> contextlib.AbstractAsyncContextManager[RunningSandbox]:
        """Return a sandbox to enter, with these mounts of the workspace and the owner's tools."""
        policy = self.policy
        search_path = policy.environ.get("PATH", "")
        tools = _tools(search_path, policy.user_home, _last_changes(search_path))
        tools = (tools - manager_folders(policy)) | {*inside.PYTHON_PATHS}
        words = bubblewrap(policy.environ, [*owners_mounts(policy, tools), *mounts], network=False)
        env = without_proxies(base_environment(policy)) | {**policy.tag}
        return run_sandbox(words, env, policy.environ)

    async def _stop(self) -> None:
        self._running = None
        await self._stack.pop_all().aclose()


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        facts = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return facts.st_dev, facts.st_ino


@functools.lru_cache(maxsize=16)
def _tools(search_path: str, user_home: Path, _changes: tuple[int, ...]) -> frozenset[Path]:
    """Return what the programs on PATH need. It is searched again only when a folder changed."""
    return frozenset(toolchains(search_path, (), user_home))


def _last_changes(search_path: str) -> tuple[int, ...]:
    folders = search_folders(search_path)
    return tuple(f.stat().st_ctime_ns if os.access(f, os.F_OK) else 0 for f in folders)
