"""Pushes a commit that was cleared to leave to the clone's branch, and describes it on GitHub."""

from pathlib import Path

import attrs
import trio

from shadowclone_hub import forge
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, OriginBranch


async def push_and_describe(
    context: NodeContext,
    clone: Clone,
    branch: OriginBranch,
    commit: str,
    *,
    follows_merge: bool = False,
    may_open: bool = True,
) -> forge.Published:
    """Push a commit, open or update its pull request, and record both."""
    store = context.store
    turns = [turn for turn in store.turns.standing(clone.id) if turn.number >= branch.first_turn]
    proposal = forge.Proposal(
        repository=Path(context.registry.successor(clone.repository).path),
        environ=context.environ,
        branch=branch.name,
        commit=commit,
        base_ref=clone.work.base.ref,
        title=clone.request.title,
        reports={turn.number: turn.report for turn in turns if turn.report},
        check=store.turns.last_check(clone),
        topic=clone.request.topic,
        mask=context.masker(clone),
        may_open=may_open,
    )

    def note_push() -> None:
        with store.editing(clone.id) as current:
            publication = current.publication
            publication.origin_branch = attrs.evolve(
                branch,
                last_turn=max((turn.number for turn in turns), default=branch.last_turn),
                last_dropped=current.work.ledger.dropped[-1:],
                conflicting=None,
                description_due=forge.may_be_on_github(url),
            )
            publication.published = commit
            if follows_merge:
                publication.pull_request = None
                publication.merged_head = None

    def note_description() -> None:
        with store.editing(clone.id) as current:
            publication = current.publication
            publication.pull_request = published.pull_request or publication.pull_request
            if pushed := publication.origin_branch:
                publication.origin_branch = attrs.evolve(pushed, description_due=False)

    url = await forge.push(proposal)
    await trio.to_thread.run_sync(note_push)
    with context.github.noting_limits():
        published = await forge.open_or_update_draft(proposal, url)
    if forge.may_be_on_github(url) and not published.description_due:
        await trio.to_thread.run_sync(note_description)
    return published
