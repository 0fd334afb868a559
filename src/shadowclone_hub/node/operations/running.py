"""`run`: queue an ended or parked clone for a command of the owner's, or for its check."""

import contextlib

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import Recheck, RunCommand
from shadowclone_hub.clones.registry import require_confinement, require_consent_to_run
from shadowclone_hub.model.calls import AUTO_PREFIX, Run
from shadowclone_hub.model.refusal import invalid
from shadowclone_hub.model.results import Written
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.node.operations.repeats import Repeats
from shadowclone_hub.node.operations.requirements import require_disk
from shadowclone_hub.node.operations.settling import settle
from shadowclone_hub.node.writer import Writer

RUN_SECONDS = 600


async def run(writer: Writer, call: Run, by: str) -> Written:
    """Queue the command. The same words are no repeat once their result is out of date."""
    context = writer.context
    if call.request_id.startswith(AUTO_PREFIX) and writer.is_repeat(call):
        with contextlib.suppress(OwnerError, OSError):  # then it stays a repeat
            await settle(context, call.id)
            await trio.to_thread.run_sync(_let_act_again_if_outdated, context, call)
    return await writer.write(call, by, lambda: _begin(context, call))


def _let_act_again_if_outdated(context: NodeContext, call: Run) -> None:
    """Make the call a new one if the owner has changed the work or the check since it ended."""
    store = context.store
    with store.db.transaction():
        clone = store.clone(call.id)
        last = clone.work.last_run
        if last is None or last.exit is None:
            return
        command = call.command or context.registry.successor(clone.repository).check
        if (last.command, clone.work.last_run_on) != (command, clone.tip):
            Repeats(store.db, store.clock).let_act_again(call)


def _begin(context: NodeContext, call: Run) -> None:
    """Begin the job, inside the write's transaction, or refuse what its runner would fail on."""
    store = context.store
    clone = store.clone(call.id)
    repository = context.registry.successor(clone.repository)
    command = call.command or repository.check
    if not command:
        raise invalid(
            f"{repository.name} has no check, so `run` needs a `command`. The owner sets a check "
            "with `shadowclone-hub repo add PATH --check CMD`.",
            "command",
        )
    require_consent_to_run(repository, command)
    if clone.request.from_fork:
        require_confinement(repository)
    context.registry.known_agent(clone.agent.name)  # its grants are part of the sandbox
    require_disk(context)
    job = RunCommand(command=command, seconds=RUN_SECONDS) if call.command else Recheck(is_run=True)
    store.begin_errand(clone.id, job)
    with store.editing(clone.id) as clone:
        earlier = clone.work.last_run
        clone.note_run(LastRun(command=command))
    if earlier:
        # `get` no longer has its result, so its words must run it again.
        for words in (earlier.command, None):
            Repeats(store.db, store.clock).let_act_again(Run(id=clone.id, command=words))
