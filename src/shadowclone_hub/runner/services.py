"""The repository's `--service` commands, beside the agent, the check or a `run`."""

import contextlib
from collections.abc import AsyncIterator

from shadowclone_hub import sandbox
from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.asking import asking
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.scripts import as_text

_OUTPUT_LENGTH = 1500
_IN_A_WARNING = 300


@contextlib.asynccontextmanager
async def running_services(
    journal: Journal, command_sandbox: sandbox.Sandbox, *, for_agent: bool = False
) -> AsyncIterator[list[str]]:
    """Run the services in an open sandbox for as long as the block lasts.

    Yields a list that gains a text for each service that fails or is denied. For an agent, call it
    after `agent_command`, which starts the sandbox afresh.
    """
    troubles: list[str] = []

    def report(sentence: str, output: str = "") -> None:
        last = " ".join(output.split())[-_IN_A_WARNING:]
        journal.warn(Warn.SERVICE_FAILED, f"{sentence} {last}".rstrip())
        troubles.append(f"{sentence}\n{output[-_OUTPUT_LENGTH:]}".rstrip())

    def on_failure(failed: sandbox.FailedService) -> None:
        output = as_text(journal, failed.output).strip()
        said = "It said:" if output else "It said nothing."
        report(f"{_named(journal, failed.script)} exited with {failed.status}. {said}", output)

    def on_output(block: bytes) -> None:
        journal.log.write("service", as_text(journal, block))

    allowed = []
    with asking(journal, after_turn=not for_agent) as asker:
        for script in journal.clone.repository.services:
            text = f"Start this service, unconfined, on the clone's files:\n{script}"
            if await asker.may_run(script, text, for_the_turn=True):
                journal.doing("service", f"$ {script}")
                allowed.append(script)
            else:
                report(f"{_named(journal, script)} was not allowed, so it is not running.")
    async with sandbox.started_services(command_sandbox, allowed, on_output, on_failure):
        if for_agent and troubles:
            journal.store.tell_agent(journal.id, "\n\n".join(troubles))
        yield troubles


def _named(journal: Journal, script: str) -> str:
    return f"The service `{one_line(journal.clean(script), 200)}`"
