"""The job that runs the check on the clone's present commit, with no agent."""

import math

from shadowclone_hub.clones.jobs import Recheck, RunCommand
from shadowclone_hub.clones.passing import needs_check
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.runner.checking import Checker
from shadowclone_hub.runner.jobs.command import run_on_work, save_present_work
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver


async def recheck(journal: Journal, saver: Saver, job: Recheck) -> Ending:
    """Bring the workspace to the branch's tip, and judge that."""
    is_saved = await save_present_work(journal, saver)
    has_finished = job.back_to is None or job.back_to.ended_normally
    checker = Checker(journal, saver, doubts_a_pass=job.is_run, has_finished=has_finished)
    failure = await checker.judge(may_repeat=True)
    command = journal.clone.repository.check
    if job.is_run and command and (check := checker.last_result):
        with journal.editing() as clone:
            clone.note_run(LastRun(command=command, exit=check.exit, output=check.output))
    elif job.is_run and command and not needs_check(journal.clone):
        # There is no work to judge, but the owner still wants to see what the check says.
        only_shown = RunCommand(command=command, seconds=math.inf)
        await run_on_work(journal, saver, only_shown, is_saved=is_saved)
    return failure.ending if failure else Ending(State.DONE)


async def until_sent(store: Store, id: str) -> Ending:
    """Wait for a message, which ends the check so that a turn can begin."""
    with store.notifier(id).listening() as listener:
        while not store.orders(id).wake:
            await listener.wait()
    return Ending(State.QUEUED)
