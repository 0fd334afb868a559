"""Running one shell script in a sandbox, with its output masked and in the clone's log."""

import math

import attrs
import trio

from shadowclone_hub import sandbox
from shadowclone_hub.base.programs import Lines, started
from shadowclone_hub.base.text import one_line, without_terminal_codes
from shadowclone_hub.model.sizes import CUT
from shadowclone_hub.runner.journal import Journal

TAIL_LENGTH = 6000
_BLOCK_LENGTH = 100_000


@attrs.frozen
class Outcome:
    """How a script ended."""

    status: int | None  # None if it ran out of time
    tail: str  # a failure's cause is at the end
    script: str


async def run_script(
    journal: Journal,
    command_sandbox: sandbox.Sandbox,
    label: str,
    script: str,
    seconds: float = math.inf,
) -> Outcome:
    """Run a shell script to its end, and write its masked output to the log under `label`."""
    tail = ""
    status = None

    async def read(stream: trio.abc.ReceiveStream) -> None:
        nonlocal tail
        async for block in Lines(stream):
            text = as_text(journal, block)
            journal.log.write(label, text)
            tail = f"{tail}{text}\n"[-TAIL_LENGTH - 1 :]  # one more shows that it was cut

    journal.doing(label, f"$ {script}")
    variables = await trio.to_thread.run_sync(sandbox.project_variables, command_sandbox.policy)
    async with started(command_sandbox.command(["/bin/sh", "-c", script], variables)) as child:
        await child.stdin.aclose()
        async with trio.open_nursery() as nursery:
            nursery.cancel_scope.relative_deadline = seconds
            nursery.start_soon(read, child.stdout)
            nursery.start_soon(read, child.stderr)
            status = await child.wait()
            # Something that it started may hold the pipes open.
            nursery.cancel_scope.relative_deadline = 1
    if len(tail) > TAIL_LENGTH:
        tail = CUT + tail[len(CUT) - TAIL_LENGTH :]
    return Outcome(status, tail, script)


def as_text(journal: Journal, output: bytes) -> str:
    """Return a program's output without a terminal's codes, and masked."""
    # The codes go first, since one may stand in the middle of a secret.
    return journal.clean(without_terminal_codes(output.decode(errors="replace")), _BLOCK_LENGTH)


def last_words(output: str) -> str:
    """Return the last line of a failed program's output."""
    return one_line(output.strip().rpartition("\n")[2]) or "no output"


def hints(
    command_sandbox: sandbox.Sandbox, outcome: Outcome, *, has_network: bool = False
) -> list[str]:
    """Say what was kept from a command that failed, and which option grants it."""
    policy = command_sandbox.policy
    output = outcome.tail
    refused = [
        *command_sandbox.refused,
        *([] if has_network else sandbox.missing_ports(policy, output)),
        *sandbox.missing_registry_files(policy, outcome.script, output),
        *sandbox.missing_paths(policy, output),
    ]
    variables = sandbox.missing_variables(policy, f"{outcome.script}\n{output}")
    return [
        *(f"The sandbox refused {phrase}." for phrase in refused),
        *(f"A clone lacks {phrase}." for phrase in variables),
        *sandbox.missing_files(policy, output),
        *sandbox.unclear_addresses(policy),
    ]
