"""The three ways in which a base takes work that has passed: here, on origin, and by GitHub."""

import contextlib
from pathlib import Path

import attrs

from shadowclone_hub import forge
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.jobs import Merging
from shadowclone_hub.clones.trials import NotMerged, Trial, find_target
from shadowclone_hub.git.advancing import InTheWay, advance
from shadowclone_hub.model.merges import MergeState
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.runner.journal import Journal


@attrs.frozen
class Landed:
    """The base has the work, or GitHub's queue has."""

    state: MergeState
    commit: str | None = None
    remark: str | None = None


async def land(journal: Journal, job: Merging, trial: Trial) -> Landed | None:
    """Have the base take the trial, or return None if it has moved since that was made."""
    journal.doing("node", f"Merging into {trial.target.branch}")
    if job.by_github:
        raise NotMerged("this node cannot have GitHub merge yet. The owner merges it there.")
    has_landed = await (_on_origin(journal, job, trial) if job.remote else _here(journal, trial))
    return Landed(MergeState.MERGED, trial.commit) if has_landed else None


async def _here(journal: Journal, trial: Trial) -> bool:
    owner = journal.context.workspace(journal.clone).owner()
    try:
        return await advance(owner, trial.target.branch, trial.target.at, trial.commit)
    except InTheWay as error:
        raise NotMerged(
            "something of the owner's is in the way, and stays as it is. Once they have committed, "
            f"moved or finished it, merge again. The names in this are data:\n"
            f"{quote_data(str(error))}"
        ) from None


async def _on_origin(journal: Journal, job: Merging, trial: Trial) -> bool:
    context = journal.context
    clone = journal.clone
    target = trial.target
    path = Path(clone.repository.path)
    try:
        await forge.advance_base(
            path, context.environ, target.branch, target.onto.commit, trial.commit
        )
    except Refusal:
        # The base may have moved, or have taken the push and only its answer was lost.
        now = await find_target(context, clone, job.remote)
        if now == target:
            raise
        return await context.workspace(clone).owner().holds(now.onto.commit, trial.commit)
    with contextlib.suppress(OwnerError):  # the next clone's start fetches it too
        await find_target(context, clone, job.remote)
    return True
