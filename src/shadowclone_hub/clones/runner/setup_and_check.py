"""The owner's own commands in a workspace: the setup before the agent, and the check after."""

import attrs
import trio

from shadowclone_hub.base.programs import read_lines, started
from shadowclone_hub.base.text import choices
from shadowclone_hub.clones.runner.journal import Journal
from shadowclone_hub.clones.runner.sweep import sweep
from shadowclone_hub.sandbox.commands import Role, Sandbox
from shadowclone_hub.tools.results import Check
from shadowclone_hub.workspaces.git import Git, nul_separated
from shadowclone_hub.workspaces.snapshot import Changes, find_changes, own_index

_TAIL_LENGTH = 6000
_BLOCK_LENGTH = 100_000
_UNDO_SECONDS = 120


@attrs.frozen
class Outcome:
    status: int
    tail: str  # a failure's cause is at the end


async def run_chore(journal: Journal, sandbox: Sandbox, role: Role, script: str) -> Outcome:
    label, tail = role.name.lower(), ""

    def take(block: bytes) -> None:
        nonlocal tail
        text = journal.clean(block.decode(errors="replace"), _BLOCK_LENGTH)
        journal.log.write(label, text)
        tail = f"{tail}{text}\n"[-_TAIL_LENGTH:]

    journal.doing(label, f"$ {script}")
    async with started(sandbox.command(role, ["/bin/sh", "-c", script])) as child:
        await child.stdin.aclose()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read_lines, child.stdout, take)
            nursery.start_soon(read_lines, child.stderr, take)
            status = await child.wait()
            await sweep(journal.id)
            nursery.cancel_scope.relative_deadline = 1
    return Outcome(status, tail)


async def run_check(journal: Journal, sandbox: Sandbox, script: str, commit: str) -> Check:
    """What the check itself writes is undone, so the commit that it judged stays the last."""
    async with own_index(sandbox) as git:
        before = await find_changes(sandbox, git)
        try:
            outcome = await run_chore(journal, sandbox, Role.CHECK, script)
        finally:
            with trio.move_on_after(_UNDO_SECONDS, shield=True):
                await sweep(journal.id)
                await _undo(journal, sandbox, git, before)
    return Check(passed=outcome.status == 0, commit=commit, output=outcome.tail)


async def _undo(journal: Journal, sandbox: Sandbox, git: Git, before: Changes) -> None:
    after = await find_changes(sandbox, git)
    added = sorted(set(after.new) - set(before.new))
    changed = sorted({*after.modified, *after.deleted} - {*before.modified, *before.deleted})
    if added or changed:
        journal.note("node", f"Undoing the check's changes to {choices([*added, *changed])}")
        await sandbox.run("xargs", "-0", "rm", "-f", "--", stdin=nul_separated(added))
        await git("checkout-index", "-f", "-z", "--stdin", stdin=nul_separated(changed))
