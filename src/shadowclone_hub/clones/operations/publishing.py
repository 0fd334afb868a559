"""`publish`, on the owner's word or for `--follow`."""

import shlex
from pathlib import Path

import attrs
import trio

from shadowclone_hub import github
from shadowclone_hub.clones.site import Site
from shadowclone_hub.clones.store import states
from shadowclone_hub.clones.store.records import Following
from shadowclone_hub.clones.upkeep.following import FOLLOW_FOR
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import UNFINISHED


@attrs.frozen
class Pushed:
    commit: str
    published: github.Published


async def push(site: Site, id: str, *, may_open: bool = True) -> Pushed:
    clone = site.store.clone(id)
    repository = site.registry.successor(clone.repository)
    if not repository.publish:
        raise Refusal(
            Code.INVALID,
            f"Publishing is off for {repository.name}. The owner turns it on with "
            f"`shadowclone-hub repo add {shlex.quote(repository.path)} --publish` on its machine.",
        )
    if clone.state in UNFINISHED:
        raise Refusal(Code.INVALID, f"The clone is {clone.state}. Let it end, or `stop` it.")
    if clone.branch is None or clone.saved is None or clone.saved == clone.base.commit:
        raise Refusal(Code.INVALID, "The clone has saved no change, so there is none to publish.")
    proposal = github.Proposal(
        repository=Path(repository.path),
        environ=site.environ,
        branch=clone.branch,
        commit=clone.saved,
        base_ref=clone.base.ref,
        title=clone.title,
        report=clone.report,
        check=clone.last_check,
        topic=clone.topic,
        mask=site.masker(clone),
        may_open=may_open,
    )
    with site.github.noting_limits():
        return Pushed(clone.saved, await github.publish(proposal))


def note_push(site: Site, id: str, pushed: Pushed) -> str | None:
    with site.store.db.transaction():
        clone, url = site.store.clone(id), pushed.published.pull_request
        if url:
            merged_head = clone.merged_head if url == clone.pull_request else None
            site.store.update(
                id, pull_request=url, published=pushed.commit, merged_head=merged_head
            )
    return pushed.published.remark


async def push_and_follow(site: Site, id: str) -> Pushed:
    """Following begins before the push, so that a stop in any process meanwhile cancels it."""
    clone, now = site.store.clone(id), site.store.clock()
    if not site.registry.successor(clone.repository).follow:
        return await push(site, id)
    following, pushed = Following(until=now + FOLLOW_FOR, looked_at=now), None

    def take_back() -> None:
        with site.store.db.transaction():
            if site.store.clone(id).following == following:
                site.store.apply(id, states.Followed(clone.following))

    await trio.to_thread.run_sync(site.store.apply, id, states.Followed(following))
    try:
        pushed = await push(site, id)
        return pushed
    finally:
        if not (pushed and (pushed.published.pull_request or clone.pull_request)):
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(take_back)
