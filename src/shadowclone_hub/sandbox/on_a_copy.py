"""A command sandbox that works on a copy of the workspace, which follows the real one.

Nothing that its commands write reaches the workspace, the lasting home or a granted path. An
overlay would spare the copy, but bubblewrap 0.8 has none, and a watcher would miss the edits below.
"""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import attrs
import trio

from shadowclone_hub.base.disk import LEAST_FREE_BYTES
from shadowclone_hub.base.programs import Child, ProgramFailed, started
from shadowclone_hub.base.text import one_line
from shadowclone_hub.sandbox import inside
from shadowclone_hub.sandbox.command_sandbox import open_sandbox
from shadowclone_hub.sandbox.home import lasting_home
from shadowclone_hub.sandbox.policy import Ask, Policy, Sandbox, Share

_ORIGINALS = Path("/run/shadowclone-originals")
_SPARE_BYTES = 2 * LEAST_FREE_BYTES  # so that a copy never keeps a clone from its work


@contextlib.asynccontextmanager
async def open_sandbox_on_a_copy(
    policy: Policy, folder: Path, ask: Ask | None = None
) -> AsyncIterator[Sandbox]:
    """Open a sandbox that shows a copy, kept in `folder`, at the workspace's own path.

    If the copying fails, `ProgramFailed` is raised, perhaps in a group. A policy that is not
    confined gets the workspace itself.
    """
    if not policy.confined:
        async with open_sandbox(policy) as unconfined:
            yield unconfined
        return
    copy = folder / "workspace"
    (copy / policy.folder).mkdir(parents=True)  # every command starts there
    workspace = _ORIGINALS / "workspace"
    home = _ORIGINALS / "home"
    shared = (
        Share(policy.workspace, copy, writable=True),
        Share(workspace, policy.workspace),
        Share(home, await trio.to_thread.run_sync(lasting_home, policy)),
    )
    own = attrs.evolve(
        policy,
        storage=folder / "sandbox",
        read_only=True,
        readable=(*policy.readable, *policy.writable),
        writable=(),
    )
    folders = (workspace, policy.workspace, home, policy.user_home)
    async with open_sandbox(own, ask, shared=shared) as sandbox:
        command = sandbox.command([inside.PYTHON, "-IS", "-", str(_SPARE_BYTES), *folders])
        async with started(command) as copier:
            async with copier.stdin:
                await copier.stdin.send_all(inside.COPIER.encode())
            if not await copier.stdout.receive_some():
                await _raise_at_its_end(copier)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_raise_at_its_end, copier)
                yield sandbox
                nursery.cancel_scope.cancel()


async def _raise_at_its_end(copier: Child) -> None:
    status = await copier.wait()
    said = bytes(await copier.stderr.receive_some()).decode(errors="replace")
    cause = one_line(said.strip().rpartition("\n")[2], 300) or f"It exited with {status}."
    raise ProgramFailed(f"Copying the workspace failed. {cause}")
