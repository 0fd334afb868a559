"""The owner's own commands in a workspace: the setup before the agent, and the check after."""

import attrs
import trio

from shadowclone_hub import sandbox, workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Lines, started
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.model.calls import Kind
from shadowclone_hub.model.results import Check
from shadowclone_hub.runner.journal import Journal

_TAIL_LENGTH = 6000
_BLOCK_LENGTH = 100_000


class SetupFailed(OwnerError):
    def __init__(self, status: int, output: str, hints: list[str]) -> None:
        last_line = one_line(output.strip().rpartition("\n")[2]) or "no output"
        super().__init__(
            " ".join([f"The setup command exited with {status} ({last_line}).", *hints])
        )
        self.output = output


@attrs.frozen
class _Outcome:
    status: int
    tail: str  # a failure's cause is at the end


async def run_setup(journal: Journal, policy: sandbox.Policy, script: str) -> None:
    async with sandbox.open_setup(policy, note=lambda text: journal.note("node", text)) as shop:
        outcome = await _run(journal, shop, "setup", script)
        if outcome.status != 0:  # raised inside, so that nothing of it is cached
            raise SetupFailed(outcome.status, outcome.tail, _hints(shop, outcome))
    await end_processes(journal.id)


async def run_check(journal: Journal, script: str) -> tuple[Check, str]:
    """With its output as the agent may hear it. The owner's also says which hidden paths exist."""
    site, clone = journal.site, journal.clone
    await mark_for_undoing(journal)
    async with sandbox.open_shop(site.policy(clone)) as shop:
        outcome = await _run(journal, shop, "check", script)
    await end_processes(journal.id)
    hints = "".join(f"{hint}\n" for hint in _hints(shop, outcome)) if outcome.status else ""
    journal.note("node", hints)
    output = outcome.tail + journal.clean(hints, _TAIL_LENGTH)
    refused = "".join(f"The sandbox refused {phrase}.\n" for phrase in shop.refused)
    check = Check(passed=outcome.status == 0, commit=clone.tip, output=output)
    return check, outcome.tail + journal.clean(refused, _TAIL_LENGTH)


async def mark_for_undoing(journal: Journal) -> None:
    """Later changes stay until `undo_check`, which even a later runner calls before any save."""
    journal.record(check_mark=await workspaces.before_check(journal.site.workspace(journal.clone)))


async def undo_check(journal: Journal) -> None:
    clone = journal.clone
    if clone.check_mark is not None:
        if undone := await workspaces.undo_check(journal.site.workspace(clone), clone.check_mark):
            whose = "check" if clone.kind == Kind.CHANGE else clone.kind
            journal.note("node", f"Undid the {whose}'s changes to {choices(undone)}")
        journal.record(check_mark=None)


def _hints(shop: sandbox.Shop, outcome: _Outcome) -> list[str]:
    """What the sandbox kept from a command that failed, and the option that grants it."""
    found = [
        *shop.refused,
        *sandbox.missing_ports(shop.policy, outcome.tail),
        *sandbox.missing_paths(shop.policy, outcome.tail),
    ]
    return [f"The sandbox refused {phrase}." for phrase in found]


async def _run(journal: Journal, shop: sandbox.Shop, label: str, script: str) -> _Outcome:
    tail = ""

    async def read(stream: trio.abc.ReceiveStream) -> None:
        nonlocal tail
        async for block in Lines(stream):
            text = journal.clean(block.decode(errors="replace"), _BLOCK_LENGTH)
            journal.log.write(label, text)
            tail = f"{tail}{text}\n"[-_TAIL_LENGTH:]

    journal.doing(label, f"$ {script}")
    async with started(shop.command(["/bin/sh", "-c", script])) as child:
        await child.stdin.aclose()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read, child.stdout)
            nursery.start_soon(read, child.stderr)
            status = await child.wait()
            # Something that it started may hold the pipes open.
            nursery.cancel_scope.relative_deadline = 1
    return _Outcome(status, tail)
