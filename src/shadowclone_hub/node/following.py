"""`--follow`: a published clone hears of failed CI and of its owner's review, and goes on."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

import attrs
import trio

from shadowclone_hub import forge
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import PULL_REQUEST, Clone, Following, StoredMessage
from shadowclone_hub.model.results import UNFINISHED, CloneWarning, State
from shadowclone_hub.model.warnings import Warn

FOLLOW_FOR = timedelta(days=1)
LOOK_EVERY = timedelta(minutes=1)
MOST_CI_ROUNDS = 3
MOST_ROUNDS = 10
_NOT_PUBLISHED = "Its last round of fixes was not published."

Publish = Callable[[str], Awaitable[object]]


async def follow(context: NodeContext, clone: Clone, publish: Publish) -> None:
    """Take the one step that is due for a followed clone, if any is."""
    following, now = clone.following, context.store.clock()
    if following is None or clone.state in UNFINISHED:
        return
    # It may yet resume or be sent more, or its first `publish` is still under way.
    if clone.state != State.DONE or clone.pull_request is None:
        if now >= following.until:
            await _record(context, clone, None, _NOT_PUBLISHED if following.publish_due else None)
        return
    # A round's own end is newer than the last look, so it is published at once.
    is_fresh = following.publish_due and clone.updated_at > following.looked_at
    if not context.github.is_over or not (is_fresh or abs(now - following.looked_at) >= LOOK_EVERY):
        return
    following = attrs.evolve(following, looked_at=max(now, clone.updated_at) if is_fresh else now)
    try:
        with context.github.noting_limits():
            if not context.registry.successor(clone.repository).follow:
                await _record(context, clone, None)
            elif following.publish_due and (is_fresh or now < following.until):
                await _publish_round(context, clone, following, publish)
            elif now >= following.until:
                await _record(
                    context, clone, None, _NOT_PUBLISHED if following.publish_due else None
                )
            else:
                await _pass_on_news(context, clone, following)
    except OwnerError as error:
        text = f"Following its pull request is held up: {one_line(str(error), 400)}"
        following = following if now < following.until else None
        await _record(context, clone, following, text, code=Warn.FOLLOWING_HELD_UP)


async def _publish_round(
    context: NodeContext, clone: Clone, following: Following, publish: Publish
) -> None:
    assert clone.pull_request
    if (await forge.pull_state(clone.pull_request, context.environ)).open:
        await publish(clone.id)
        await _record(context, clone, attrs.evolve(following, publish_due=False))
    else:  # publishing would open another
        await _record(context, clone, None, f"Its pull request is closed. {_NOT_PUBLISHED}")


async def _pass_on_news(context: NodeContext, clone: Clone, following: Following) -> None:
    assert clone.pull_request
    commit = clone.published or clone.tip
    news = await forge.news(clone.pull_request, context.environ, commit, clone.news_seen)
    failed_checks, warning = news.failed_checks, None
    if failed_checks and following.ci_rounds >= MOST_CI_ROUNDS:
        failed_checks = None
        warning = f"CI failed again, and it has had its {MOST_CI_ROUNDS} tries at that."
    text = "\n\n".join(filter(None, (failed_checks, news.comments)))
    if not news.open:
        await _record(context, clone, None)
    elif not text:
        await _record(context, clone, following, warning, seen=news.seen)
    elif following.rounds >= MOST_ROUNDS:
        warning = f"Its pull request has news, but following ends after {MOST_ROUNDS} rounds."
        await _record(context, clone, None, warning)
    else:
        rounds, ci_rounds = following.rounds + 1, following.ci_rounds + bool(failed_checks)
        following = attrs.evolve(following, rounds=rounds, ci_rounds=ci_rounds, publish_due=True)
        await _record(context, clone, following, message=text, seen=news.seen)


async def _record(
    context: NodeContext,
    clone: Clone,
    following: Following | None,
    warning: str | None = None,
    message: str | None = None,
    seen: tuple[str, ...] = (),
    code: Warn = Warn.FOLLOWING_ENDED,
) -> None:
    """Unless a stop or a new `publish` came while GitHub was being asked."""
    store = context.store

    def write() -> None:
        with store.db.transaction():
            if store.clone(clone.id).following != clone.following:
                return
            store.apply(clone.id, states.Followed(following))
            if seen:
                store.update(clone.id, news_seen=seen)
            earlier = store.clone(clone.id).warnings
            warnings = tuple(each for each in earlier if each.code != Warn.FOLLOWING_HELD_UP)
            if (
                warning
                and (new := CloneWarning(code, context.masker(clone)(warning))) not in warnings
            ):
                warnings = (new, *warnings)
            if warnings != earlier:
                store.update(clone.id, warnings=warnings)
            if message:
                store.post(StoredMessage(clone_id=clone.id, text=message, caller=PULL_REQUEST))
                store.apply(clone.id, states.Sent())

    await trio.to_thread.run_sync(write)
