"""The job of `undo`. The records have gone back already; this moves the work and judges it."""

import attrs

from shadowclone_hub.clones.answers import APPROVE
from shadowclone_hub.clones.jobs import GoBack
from shadowclone_hub.clones.passing import needs_check
from shadowclone_hub.clones.records import OpenQuestion
from shadowclone_hub.clones.standing import follow_branch
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import QuestionKind, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.checking import Checker
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.patience import letting_git_finish
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.saving import Saver


async def go_back(journal: Journal, saver: Saver, job: GoBack) -> Ending:
    """Put the files and the branch where the undo has said. It is safe to repeat."""
    journal.doing("node", f"Going back to {job.place}")
    if journal.clone.work.set_up:
        await saver.save(may_set_aside=True)
    else:
        await _move_branch(journal)
    verdict = await _judge(journal, saver) if job.state is None or job.is_revert else None
    if job.plan:
        plan = OpenQuestion(
            clone_id=journal.id, kind=QuestionKind.PLAN, text=job.plan, options=(APPROVE,)
        )
        return Ending(State.WAITING, question=plan, replaces=True)
    cause = f"It is back at {job.place}."
    if verdict and job.state is None:
        return attrs.evolve(verdict, cause=f"{cause} {verdict.cause or ''}".rstrip(), replaces=True)
    assert job.state
    return Ending(job.state, cause, by_check=not job.turn_failed, replaces=True)


async def _move_branch(journal: Journal) -> None:
    former = journal.clone.branch
    with letting_git_finish():
        await follow_branch(journal.context, journal.id)
    if former and (branch := journal.clone.branch) != former:
        text = f"The work is now on {branch}, so that {former} stays as it is."
        journal.warn(Warn.BRANCH_MOVED, text)


async def _judge(journal: Journal, saver: Saver) -> Ending:
    """Judge the commit. Its earlier result stands, so only one with none needs a workspace."""
    if needs_check(journal.clone) and not journal.store.turns.check_of_tip(journal.clone):
        await prepare_workspace(journal)
    failure = await Checker(journal, saver).judge(may_repeat=False)
    return failure.ending if failure else Ending(State.DONE)
