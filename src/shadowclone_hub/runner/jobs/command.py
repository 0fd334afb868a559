"""The job of `run`: a command on the clone's work, confined as the check is, and then undone."""

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.clones.jobs import RunCommand
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.registry import require_consent_to_run
from shadowclone_hub.clones.saving import note_owners_edits
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import State
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.runner.catching_up import follow_owner
from shadowclone_hub.runner.fresh_checks import fresh_workspace
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.setup_and_check import Ran, prepare_command, run_as_set_up, run_command
from shadowclone_hub.workspaces.checkpoints.untracked import copy_untracked

_LABEL = "run"


async def run_owners_command(journal: Journal, saver: Saver, job: RunCommand) -> Ending:
    """Bring the workspace to the branch's tip, and run the command on that."""
    is_saved = await save_present_work(journal, saver)
    return await run_on_work(journal, saver, job, is_saved=is_saved)


async def save_present_work(journal: Journal, saver: Saver) -> bool:
    """Follow the owner's changes and save. Returns False if they have deleted the branch."""
    await prepare_workspace(journal)
    clone = journal.clone
    if clone.branch and await workspaces.branch_is_gone(journal.context.workspace(clone)):
        saver.is_all_saved = True  # only a `send` makes it again
        return False
    saver.expect_changes()
    await follow_owner(journal, saver)
    await saver.save()
    await note_owners_edits(journal.context, clone, journal.clone.tip)
    return True


async def run_on_work(journal: Journal, saver: Saver, job: RunCommand, *, is_saved: bool) -> Ending:
    """Run a command and record how it ended."""
    require_consent_to_run(journal.clone.repository, job.command)  # its mode may have changed
    work = journal.clone.work
    # A checkpoint cannot bring back what only the workspace holds.
    holds_more = work.unsaved or any(lack.paths for lack in work.ledger.lacks)
    ran = None
    if is_saved and work.set_up and not (holds_more or saver.unfinished):
        ran = await _in_its_workspace(journal, saver, job)
    ran = ran or await _in_a_fresh_checkout(journal, job)
    with journal.editing() as clone:
        clone.note_run(LastRun(command=job.command, exit=ran.status, output=ran.output))
    if ran.status is None:
        return Ending(State.FAILED, f"The command ran out of its {job.seconds:g} seconds.")
    return Ending(State.DONE)


async def _in_its_workspace(journal: Journal, saver: Saver, job: RunCommand) -> Ran | None:
    """Run it there, unless what it may change could not be put back."""
    saver.expect_changes()
    setups_trouble = await prepare_command(journal)
    try:
        try:
            await copy_untracked(journal.context.workspace(journal.clone))
        except OSError as error:
            journal.note("node", f"Its ignored files could not be copied: {error}.")
            return None
        return await run_as_set_up(journal, _LABEL, job.command, job.seconds, setups_trouble)
    finally:
        with trio.CancelScope(shield=True):  # after a stop too
            await end_processes(journal.id)
            await saver.return_to_last_save("command")


async def _in_a_fresh_checkout(journal: Journal, job: RunCommand) -> Ran:
    journal.doing(_LABEL, f"$ {job.command}")
    async with fresh_workspace(journal, journal.clone.tip) as trial:
        ran = await run_command(trial, _LABEL, job.command, job.seconds)
    journal.note(_LABEL, ran.output)
    return ran
