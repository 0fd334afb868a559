"""Getting a clone's workspace ready for its preview."""

from collections.abc import Callable

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import SetUp
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.previews import why_no_preview
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.workspaces import set_up_with

_LOCK_POLL_SECONDS = 0.2


def has_workspace(context: NodeContext, clone: Clone) -> bool:
    """Say whether the clone has a workspace that has had its setup."""
    return clone.work.set_up and context.home.workspace(clone.id).exists()


async def ready_workspace(context: NodeContext, id: str, tell: Callable[[str], object]) -> None:
    """Wait for the workspace that a runner makes, or make it again if an ended clone has none."""
    with context.store.db.notifier.listening() as commits:
        while not has_workspace(context, clone := context.store.clone(id)):
            if obstacle := why_no_preview(clone):
                raise OwnerError(obstacle)
            if not clone.has_ended:
                tell("It waits for the clone's workspace and setup.")
                await commits.wait()
            elif lock := FileLock.take(context.home.clone_lock(id), patience=0):
                tell("Its workspace is being made again, with the setup.")
                await _make_again(context, id, lock)
            else:
                await trio.sleep(_LOCK_POLL_SECONDS)
    await _ready_dependencies(context, id, tell)


async def _ready_dependencies(context: NodeContext, id: str, tell: Callable[[str], object]) -> None:
    """Have a runner install what the workspace lacks, since only a runner can ask the owner."""
    store = context.store
    clone = store.clone(id)
    workspace = context.workspace(clone)
    if not (clone.repository.setup and await set_up_with.is_out_of_date(workspace)):
        return
    with store.db.transaction():
        if states.allows(store.clone(id), states.JobAsked):  # or its job does that by itself
            store.begin_errand(id, SetUp())
    reconcile(context)

    def is_under_way() -> bool:
        clone = store.clone(id)
        record = set_up_with.read(workspace)
        is_busy = not states.allows(clone, states.JobAsked)
        return isinstance(clone.life.job, SetUp) or bool(is_busy and record and record.given_up)

    tell("It waits for the clone's setup to run again, which may ask for a permission.")
    with store.db.notifier.listening() as commits:
        while is_under_way():
            await commits.wait()


async def _make_again(context: NodeContext, id: str, lock: FileLock) -> None:
    """Do a runner's first step, under its lock and tag. A half-made workspace is never recorded."""
    as_runner = attrs.evolve(context, tag=id)
    try:
        with lock:
            try:
                if context.store.clone(id).has_ended:
                    await prepare_workspace(Journal(as_runner, id, Log(context.home.logs / id)))
            finally:
                await end_processes(id)
    finally:
        reconcile(context)  # a `send` that came meanwhile could not start its runner
