"""`--follow`: a published clone hears of failed CI and of its owner's review, and goes on."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub import forge
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones import states
from shadowclone_hub.clones.ci import note_ci
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.passing import why_not_published_unasked
from shadowclone_hub.clones.records import PULL_REQUEST, Clone, Following, StoredMessage
from shadowclone_hub.model.results import CloneWarning, State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.node.operations.settling import settle

FOLLOW_FOR = timedelta(days=1)
LOOK_EVERY = timedelta(minutes=1)
MOST_CI_ROUNDS = 3
MOST_ROUNDS = 10
_NOT_PUBLISHED = "Its last round of fixes was not published."


@attrs.frozen
class _Step:
    """What one look at a pull request changes in its clone's record."""

    following: Following | None  # None ends it
    warning: str | None = None
    message: str | None = None  # for the agent
    seen: tuple[str, ...] = ()
    code: Warn = Warn.FOLLOWING_ENDED
    ci: forge.CiResult | None = None  # of its present commit


@attrs.frozen
class PullRequestFollower:
    context: NodeContext
    publish: Callable[[str], Awaitable[object]]  # pushes the clone with this id again

    def watched(self) -> list[str]:
        return self.context.store.followed()

    async def act(self, id: str) -> None:
        clone = self.context.store.clone(id)
        if step := await self._next_step(clone):
            await trio.to_thread.run_sync(self._record, clone, step)

    async def _next_step(self, clone: Clone) -> _Step | None:
        following = clone.life.following
        now = self.context.store.clock()
        if following is None or not clone.has_ended:
            return None
        url = clone.publication.pull_request
        # It may yet resume or be sent more, or its first `publish` is still under way.
        if clone.state != State.DONE or url is None:
            return _time_is_up(following) if now >= following.until else None
        # A round's own end is newer than the last look, so it is published at once.
        is_fresh = following.publish_due and clone.life.updated_at > following.looked_at
        is_due = is_fresh or abs(now - following.looked_at) >= LOOK_EVERY
        if not (is_due and self.context.github.is_over):
            return None
        looked_at = max(now, clone.life.updated_at) if is_fresh else now
        following = attrs.evolve(following, looked_at=looked_at)
        try:
            with self.context.github.noting_limits():
                if not self.context.registry.successor(clone.repository).follow:
                    return _Step(None)
                if following.publish_due and (is_fresh or now < following.until):
                    return await self._publish_round(clone, url, following)
                if now >= following.until:
                    return _time_is_up(following)
                return await self._pass_on_news(clone, url, following)
        except OwnerError as error:
            return _held_up(following, now, error)

    async def _publish_round(self, clone: Clone, url: str, following: Following) -> _Step:
        if not (await forge.pull_state(url, self.context.environ)).open:
            # Publishing would open another.
            return _Step(None, f"Its pull request is closed. {_NOT_PUBLISHED}")
        clone = await settle(self.context, clone.id)  # which may add the owner's edits to the work
        if obstacle := why_not_published_unasked(clone, self.context.store.turns):
            raise OwnerError(f"{obstacle}. Read its diff, and then `publish` it or `send` it more.")
        await self.publish(clone.id)
        return _Step(attrs.evolve(following, publish_due=False))

    async def _pass_on_news(self, clone: Clone, url: str, following: Following) -> _Step:
        commit = clone.publication.published or clone.tip
        news = await forge.news(url, self.context.environ, commit, clone.publication.news_seen)
        step = self._step_for(news, following)
        return attrs.evolve(step, ci=news.ci if commit == clone.tip else None)

    def _step_for(self, news: forge.News, following: Following) -> _Step:
        if not news.open:
            return _Step(None)
        failed_checks = news.failed_checks
        warning = None
        if failed_checks and following.ci_rounds >= MOST_CI_ROUNDS:
            failed_checks = None
            warning = f"CI failed again, and it has had its {MOST_CI_ROUNDS} tries at that."
        text = "\n\n".join(filter(None, (failed_checks, news.comments)))
        if not text:
            return _Step(following, warning, seen=news.seen, code=Warn.CI_TRIES_SPENT)
        if following.rounds >= MOST_ROUNDS:
            warning = f"Its pull request has news, but following ends after {MOST_ROUNDS} rounds."
            return _Step(None, warning)
        next_round = attrs.evolve(
            following,
            rounds=following.rounds + 1,
            ci_rounds=following.ci_rounds + bool(failed_checks),
            publish_due=True,
        )
        return _Step(next_round, message=text, seen=news.seen)

    def _record(self, before: Clone, step: _Step) -> None:
        """Store a step, unless a stop or a new `publish` came while GitHub was being asked."""
        store = self.context.store
        with store.editing(before.id) as clone:
            if clone.life.following != before.life.following:
                return
            store.apply(clone.id, states.Followed(step.following))
            clone.publication.news_seen = step.seen or clone.publication.news_seen
            clone.work.warnings = self._warnings_after(clone, step)
            if step.ci and clone.tip == before.tip:
                note_ci(clone, step.ci, store.clock(), self.context.masker(clone))
            if step.message:
                store.post(StoredMessage(clone_id=clone.id, text=step.message, caller=PULL_REQUEST))
                store.apply(clone.id, states.Sent())

    def _warnings_after(self, clone: Clone, step: _Step) -> tuple[CloneWarning, ...]:
        warnings = tuple(
            each for each in clone.work.warnings if each.code != Warn.FOLLOWING_HELD_UP
        )
        if step.warning is None:
            return warnings
        new = CloneWarning(step.code, self.context.masker(clone)(step.warning))
        return warnings if new in warnings else (new, *warnings)


def _time_is_up(following: Following) -> _Step:
    return _Step(None, _NOT_PUBLISHED if following.publish_due else None)


def _held_up(following: Following, now: datetime, error: OwnerError) -> _Step:
    """Return a step that warns of the error, and goes on following unless the time is up."""
    warning = f"Following its pull request is held up: {one_line(str(error), 400)}"
    return _Step(following if now < following.until else None, warning, code=Warn.FOLLOWING_HELD_UP)
