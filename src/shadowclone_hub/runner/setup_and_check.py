"""The owner's own commands in a workspace: the setup before the agent, and the check after."""

import functools
import re

import attrs
import trio

from shadowclone_hub import sandbox, workspaces
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Lines, started
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.model.results import Check
from shadowclone_hub.model.sizes import CUT
from shadowclone_hub.runner.journal import Journal

_TAIL_LENGTH = 6000
_BLOCK_LENGTH = 100_000
# A terminal's codes: for colours and the cursor, for titles and links, and for character sets.
_TERMINAL_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|[()][0-9A-B])")


class SetupFailed(OwnerError):
    """The setup command exited with an error. `output` is the end of what it wrote."""

    def __init__(self, status: int, output: str, hints: list[str]) -> None:
        last_line = one_line(output.strip().rpartition("\n")[2]) or "no output"
        sentence = f"The setup command exited with {status} ({last_line})."
        super().__init__(" ".join([sentence, *hints]))
        self.status = status
        self.output = output


@attrs.frozen
class _Outcome:
    """How a command ended."""

    status: int
    tail: str  # a failure's cause is at the end


async def run_setup(journal: Journal, policy: sandbox.Policy, script: str) -> None:
    """Run the setup command in a sandbox, and raise `SetupFailed` if it fails."""
    note = functools.partial(journal.note, "node")
    async with sandbox.open_setup(policy, note=note) as command_sandbox:
        outcome = await _run(journal, command_sandbox, "setup", script)
        if outcome.status != 0:  # raised inside, so that nothing of it is cached
            hints = _hints(command_sandbox, outcome)
            if "setup" in journal.clone.repository.found:
                hints.append("`repo add` found that command; the owner sets another with --setup.")
            raise SetupFailed(outcome.status, outcome.tail, hints)
    await end_processes(journal.id)


async def run_check(journal: Journal, script: str) -> tuple[Check, str]:
    """Take a checkpoint and run the check. The caller then restores the checkpoint.

    Returns the result for the owner, and the output as the agent may hear it. Only the owner's says
    which hidden paths exist.
    """
    clone = journal.clone
    with trio.CancelScope(shield=True):  # an agent may follow, and must find no lock of git's
        await take_checkpoint(journal)
    policy = attrs.evolve(journal.context.policy(clone), read_only=False)
    async with sandbox.open_sandbox(policy) as command_sandbox:
        outcome = await _run(journal, command_sandbox, "check", script)
    await end_processes(journal.id)
    hints = ""
    if outcome.status != 0:
        hints = "".join(f"{hint}\n" for hint in _hints(command_sandbox, outcome))
    journal.note("node", hints)
    output = outcome.tail + journal.clean(hints, _TAIL_LENGTH)
    refused = "".join(f"The sandbox refused {phrase}.\n" for phrase in command_sandbox.refused)
    check = Check(passed=outcome.status == 0, commit=clone.tip, output=output)
    return check, outcome.tail + journal.clean(refused, _TAIL_LENGTH)


async def take_checkpoint(journal: Journal) -> None:
    """Record the state that `restore_checkpoint` returns to, even in a later runner."""
    checkpoint = await workspaces.take_checkpoint(journal.context.workspace(journal.clone))
    with journal.editing() as clone:
        clone.work.checkpoint = checkpoint


async def restore_checkpoint(journal: Journal) -> None:
    """Undo what was written since `take_checkpoint`, if that is still to do, and log it."""
    clone = journal.clone
    if clone.work.checkpoint is None:
        return
    workspace = journal.context.workspace(clone)
    undone = await workspaces.restore_checkpoint(workspace, clone.work.checkpoint)
    if undone:
        whose = "check" if clone.kind.traits.writes else clone.kind
        journal.note("node", f"Undid the {whose}'s changes to {choices(undone)}")
    with journal.editing() as clone:
        clone.work.checkpoint = None


def _hints(command_sandbox: sandbox.Sandbox, outcome: _Outcome) -> list[str]:
    """Say what the sandbox kept from a command that failed, and which option grants it."""
    found = [
        *command_sandbox.refused,
        *sandbox.missing_ports(command_sandbox.policy, outcome.tail),
        *sandbox.missing_paths(command_sandbox.policy, outcome.tail),
    ]
    return [f"The sandbox refused {phrase}." for phrase in found]


async def _run(
    journal: Journal, command_sandbox: sandbox.Sandbox, label: str, script: str
) -> _Outcome:
    """Run a shell script to its end, and write its masked output to the log under `label`."""
    tail = ""

    async def read(stream: trio.abc.ReceiveStream) -> None:
        nonlocal tail
        async for block in Lines(stream):
            # Before the masking, since a code may stand in the middle of a secret.
            plain = _TERMINAL_CODES.sub("", block.decode(errors="replace"))
            text = journal.clean(plain, _BLOCK_LENGTH)
            journal.log.write(label, text)
            tail = f"{tail}{text}\n"[-_TAIL_LENGTH:]

    journal.doing(label, f"$ {script}")
    variables = await trio.to_thread.run_sync(sandbox.project_variables, command_sandbox.policy)
    async with started(command_sandbox.command(["/bin/sh", "-c", script], variables)) as child:
        await child.stdin.aclose()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read, child.stdout)
            nursery.start_soon(read, child.stderr)
            status = await child.wait()
            # Something that it started may hold the pipes open.
            nursery.cancel_scope.relative_deadline = 1
    if len(tail) == _TAIL_LENGTH:
        tail = CUT + tail[len(CUT) :]
    return _Outcome(status, tail)
