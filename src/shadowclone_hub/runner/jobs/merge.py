"""The job of `merge`: check the work merged with its base, and then have the base take that.

Each round begins with a look at the base, and moves it only from where it was then. So the job is
safe to do again after a kill, and a base that has moved gets a new round and a new check.
"""

from typing import Any

import attrs
import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import digest
from shadowclone_hub.base.lock_waits import lock_when_free
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.clones.jobs import Merging
from shadowclone_hub.clones.registry import require_confinement
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.clones.trials import (
    NotMerged,
    Trial,
    branch_of_base,
    find_target,
    named_as_data,
    try_merge,
)
from shadowclone_hub.model.merges import MergeState
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.fresh_checks import check_afresh, fails_on_base
from shadowclone_hub.runner.jobs.landing import Landed, bring_fork_along, land
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.setting_up_again import note_new_setup

MOST_ROUNDS = 5
_LANDING_SECONDS = 900
_OUTPUT_LENGTH = 2000
_REMARK_LENGTH = 3500


async def merge(journal: Journal, saver: Saver, job: Merging) -> Ending:
    """Merge the clone's work, and record what came of it. The clone stays `done` either way."""
    try:
        with await _turn_at_base(journal):
            if job.tries > 1:  # the runner before this one may have got as far as merging
                await look_again(journal.context, journal.clone, ask_github=True)
            if not journal.clone.work.merged:
                await _merge_in_rounds(journal, job)
            if journal.clone.work.merged and (remark := await bring_fork_along(journal, job)):
                journal.warn(Warn.BASE_DIFFERS, remark)
    except* OwnerError as failures:
        _record_refusal(journal, first_of(failures))
        await look_again(journal.context, journal.clone, ask_github=False)
    await saver.save()
    if journal.clone.tip != job.work:
        _tell_despite_change(journal, job)
    return Ending(State.DONE)


def _tell_despite_change(journal: Journal, job: Merging) -> None:
    """Keep the outcome in sight, although the owner has changed the work that it is about."""
    clone = journal.clone
    attempt = clone.publication.merge
    if attempt and attempt.error:
        _record(journal, work=clone.tip)
    elif attempt:
        state = MergeState.QUEUED if attempt.state == MergeState.QUEUED else MergeState.MERGED
        text = f"Its commit {job.work[:12]} is {state}, without the owner's later changes."
        journal.warn(Warn.NOT_MERGED, text)


async def _turn_at_base(journal: Journal) -> FileLock:
    """Wait for this node's other merges into the branch, which would spoil each other's checks."""
    clone = journal.clone
    name = digest(f"{clone.repository.path} {branch_of_base(clone)}")
    file = journal.context.home.lock_file(f"merge-{name}")
    if lock := FileLock.take(file, patience=0):
        return lock
    journal.show_activity("Waiting for another merge")
    return await lock_when_free(file)


async def _merge_in_rounds(journal: Journal, job: Merging) -> None:
    for _ in range(MOST_ROUNDS):
        await _require_still_wanted(journal, job)
        trial = await _trial(journal, job)
        if not trial.paths:
            await look_again(journal.context, journal.clone, ask_github=True)
            if journal.clone.work.merged:
                return
            raise NotMerged(f"{trial.target.branch} has all of its changes already.")
        check = journal.clone.repository.check
        await _require_pass(journal, job, trial)
        await _require_still_wanted(journal, job)
        if journal.clone.repository.check != check:
            continue
        # Shielded, since a git that is killed leaves the owner's checkout half updated.
        with trio.move_on_after(_LANDING_SECONDS, shield=True):
            if landed := await land(journal, job, trial):
                await _record_landing(journal, landed)
                return
        journal.note("node", f"{trial.target.branch} has moved meanwhile")
    raise NotMerged(f"its base moved during each of {MOST_ROUNDS} checks. Merge again later.")


async def _require_still_wanted(journal: Journal, job: Merging) -> None:
    """Take the repository as it is registered now, and refuse if the owner has stepped in."""
    context = journal.context
    clone = journal.clone
    repository = context.registry.successor(clone.repository)
    if clone.request.from_fork:
        require_confinement(repository)
    is_same_way = job.by_github or repository.publish == bool(job.remote)
    if not (repository.merge and is_same_way and repository.path == clone.repository.path):
        raise NotMerged("the owner has changed the repository's options meanwhile.")
    workspace = context.workspace(clone)
    has_moved = clone.tip != job.work or await workspaces.owners_moves(workspace)
    if has_moved or await workspaces.branch_is_gone(workspace):
        raise NotMerged(f"the owner has changed {clone.branch} meanwhile. Merge again.")
    note_new_setup(journal, repository.setup)
    with journal.editing() as clone:
        clone.request.repository = repository


async def _trial(journal: Journal, job: Merging) -> Trial:
    """Merge with the base as it is now, provided that this brings only what the call has read."""
    context = journal.context
    clone = journal.clone
    target = await find_target(context, clone, job.remote)
    if not await context.workspace(clone).owner().holds(target.onto.commit, job.read_on):
        raise NotMerged(f"{target.branch} was rewritten meanwhile. Merge again.")
    trial = await try_merge(context, clone, job.work, target)
    if new := [path for path in trial.to_confirm if path not in job.confirmed_files]:
        raise NotMerged(
            f"with {target.branch} as it is now, it changes other files that need confirming. "
            f"Merge again. The files:\n{named_as_data(context, clone, new)}"
        )
    return trial


async def _require_pass(journal: Journal, job: Merging, trial: Trial) -> None:
    """Run the check on the trial, unless its very tree has passed or there is no check."""
    clone = journal.clone
    command = clone.repository.usable_check
    attempt = clone.publication.merge
    if not command:
        return
    if attempt and attempt.passed == (trial.tree, command):
        return
    check = journal.store.turns.check_of_tip(clone)
    tree = await journal.context.workspace(clone).owner()("rev-parse", f"{job.work}^{{tree}}")
    onto = trial.target.onto
    if not (check and tree == trial.tree and (check.passed or check.inconclusive)):
        journal.doing("node", f"Running the check on its work merged with {onto.ref}")
        check, _ = await check_afresh(journal, trial.commit, onto)
        journal.note("check", check.output)
        if check.passed and tree == trial.tree:
            journal.store.turns.note_check(clone, attrs.evolve(check, commit=job.work))
    if check.passed:
        _record(journal, passed=(trial.tree, command))
        return
    is_excusable = job.may_be_unchecked and "check" in clone.repository.found
    if not (is_excusable and await fails_on_base(journal, onto)):
        _record(journal, output=journal.mask(check.output)[-_OUTPUT_LENGTH:])
        raise NotMerged(
            f"the check fails on the work merged with {onto.ref}. {trial.target.helping_send} "
            "has the agent fix that; then merge again.",
            MergeState.CHECK_FAILED,
            Code.FAILED,
        )


async def _record_landing(journal: Journal, landed: Landed) -> None:
    with journal.store.db.transaction():
        _record(journal, state=landed.state, commit=landed.commit, remark=landed.remark)
        with journal.editing() as clone:
            clone.work.merged = landed.state == MergeState.MERGED
    said = f"Merged as {landed.commit}" if landed.commit else f"The merge is {landed.state}"
    journal.note("node", said)
    await look_again(journal.context, journal.clone, ask_github=False)


def _record_refusal(journal: Journal, error: BaseException) -> None:
    is_refusal = isinstance(error, Refusal)
    text = str(error) if is_refusal else f"Nothing was merged. {error}"
    remark = journal.clean(text, _REMARK_LENGTH)
    state = error.state if isinstance(error, NotMerged) else MergeState.REFUSED
    code = error.code if isinstance(error, Refusal) else Code.FAILED
    journal.note("node", without_data_tags(remark))
    _record(journal, state=state, error=code, remark=remark)


def _record(journal: Journal, **facts: Any) -> None:
    with journal.editing() as clone:
        assert clone.publication.merge
        clone.publication.merge = attrs.evolve(clone.publication.merge, **facts)
