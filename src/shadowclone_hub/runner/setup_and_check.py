"""The check, and any other command that is to run on a clone's work as the check does."""

import math

import attrs
import trio

from shadowclone_hub import sandbox
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.model.results import Check
from shadowclone_hub.runner.checkpoints import take_checkpoint
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.scripts import TAIL_LENGTH, hints, run_script
from shadowclone_hub.runner.services import running_services
from shadowclone_hub.runner.setting_up_again import ensure_set_up


@attrs.frozen
class Ran:
    """How a command ended. Only the owner's `output` says which hidden paths exist."""

    status: int | None  # None if it ran out of time
    output: str
    for_agent: str


async def run_command(journal: Journal, label: str, script: str, seconds: float = math.inf) -> Ran:
    """Run a script with the work's dependencies and services, and log it under `label`.

    It takes a checkpoint first, which the caller then restores.
    """
    return await run_as_set_up(journal, label, script, seconds, await prepare_command(journal))


async def prepare_command(journal: Journal) -> str | None:
    """See to the dependencies, take a checkpoint, and return what went wrong with the setup."""
    setups_trouble = await ensure_set_up(journal)
    with trio.CancelScope(shield=True):  # an agent may follow, and must find no lock of git's
        await take_checkpoint(journal)
    return setups_trouble


async def run_as_set_up(
    journal: Journal, label: str, script: str, seconds: float, setups_trouble: str | None
) -> Ran:
    """Do the rest of `run_command`, given what `prepare_command` has returned."""
    policy = attrs.evolve(journal.context.policy(journal.clone), read_only=False)
    async with (
        sandbox.open_sandbox(policy) as command_sandbox,
        running_services(journal, command_sandbox) as services_troubles,
    ):
        outcome = await run_script(journal, command_sandbox, label, script, seconds)
    await end_processes(journal.id)
    if outcome.status == 0:
        return Ran(0, outcome.tail, outcome.tail)
    troubles = [*filter(None, [setups_trouble]), *services_troubles]
    advice = hints(command_sandbox, outcome)
    journal.note("node", "\n".join(advice))
    refused = [f"The sandbox refused {phrase}." for phrase in command_sandbox.refused]
    return Ran(
        outcome.status,
        outcome.tail + _lines(journal, [*troubles, *advice]),
        outcome.tail + _lines(journal, [*troubles, *refused]),
    )


async def run_check(journal: Journal, script: str) -> tuple[Check, str]:
    """Run the check as `run_command` does, and return its result and its words for the agent."""
    commit = journal.clone.tip
    ran = await run_command(journal, "check", script)
    check = Check(passed=ran.status == 0, commit=commit, output=ran.output, exit=ran.status)
    return check, ran.for_agent


def _lines(journal: Journal, texts: list[str]) -> str:
    return journal.clean("".join(f"{text}\n" for text in texts), TAIL_LENGTH)
