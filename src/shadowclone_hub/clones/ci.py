"""The CI of a clone's present commit. It is kept in the record, so that most reads ask nobody."""

import contextlib
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub import forge
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.model.ci import Ci, CiLook
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.results import CloneWarning
from shadowclone_hub.model.warnings import Warn

FRESH_FOR = timedelta(seconds=10)
_GITHUB_SECONDS = 4
_NOT_ON_GITHUB = forge.CiResult((), is_whole=True, had_failed=False)


def known_ci(clone: Clone) -> Ci | None:
    """Return what is known of its present commit's CI, or None if it has no pull request."""
    publication = clone.publication
    if publication.pull_request is None:
        return None
    if look := _look_at_tip(clone):
        return look.ci
    return Ci(state="unknown" if publication.published in (None, clone.tip) else "none")


def ci_warnings(clone: Clone) -> tuple[CloneWarning, ...]:
    """Return a warning if its present commit's CI needs the owner."""
    look = _look_at_tip(clone)
    if look and look.blocked and not clone.work.merged:
        return (CloneWarning(Warn.CI_BLOCKED, look.blocked),)
    return ()


def note_ci(clone: Clone, found: forge.CiResult, now: datetime, mask: Masker) -> None:
    """Put the CI of its present commit into a clone that is being edited."""
    ci = Ci(state=found.state, failing=tuple(map(mask, found.failing)))
    blocked = found.for_owner and mask(found.for_owner)
    clone.publication.ci = CiLook(commit=clone.tip, at=now, ci=ci, blocked=blocked)


async def look_at_ci(context: NodeContext, id: str) -> None:
    """Ask GitHub, unless that was just done. If it is silent, the last known stands."""
    store = context.store
    clone = store.clone(id)
    url = clone.publication.pull_request
    if url is None or not (_is_due(clone, store.clock()) and context.github.is_over):
        return
    found = None
    with (
        trio.move_on_after(_GITHUB_SECONDS),
        contextlib.suppress(OwnerError, OSError),
        context.github.noting_limits(),
    ):
        found = await _ask(context, clone, url)

    def note() -> None:
        with store.editing(id) as current:
            ci = known_ci(current)
            if ci is None or current.tip != clone.tip:
                return
            if found:
                note_ci(current, found, store.clock(), context.masker(current))
            else:  # so that the next `get` does not wait for it again
                now = store.clock()
                last = _look_at_tip(current) or CiLook(commit=current.tip, at=now, ci=ci)
                current.publication.ci = attrs.evolve(last, at=now)

    with contextlib.suppress(OwnerError, OSError):  # a full disk must not end a read
        await trio.to_thread.run_sync(note)


async def _ask(context: NodeContext, clone: Clone, url: str) -> forge.CiResult:
    # The owner may have pushed it themselves.
    if clone.tip != clone.publication.published:
        pull = await forge.pull_state(url, context.environ)
        if pull.head != clone.tip:
            return _NOT_ON_GITHUB
    return await forge.ci_of(url, context.environ, clone.tip)


def _is_due(clone: Clone, now: datetime) -> bool:
    look = _look_at_tip(clone)
    if look is None:
        return True
    is_final = clone.work.merged and look.ci.state == "passed"
    return not is_final and abs(now - look.at) >= FRESH_FOR


def _look_at_tip(clone: Clone) -> CiLook | None:
    look = clone.publication.ci
    return look if look and look.commit == clone.tip else None
