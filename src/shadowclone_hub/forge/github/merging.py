"""Has GitHub merge exactly one commit of a pull request.

GitHub lets an administrator's merge pass a protection, and anyone's pass failing CI, so both are
refused here first. Nothing is remembered: each call begins with what GitHub says, and so can
follow one that was killed.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import quote

import attrs
import trio

from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github import models
from shadowclone_hub.forge.github.api import Api
from shadowclone_hub.forge.github.ci import CiResult, read_ci
from shadowclone_hub.forge.github.errors import Declined, QueryFailed
from shadowclone_hub.forge.github.merge_outcomes import (
    MergeOutcome,
    Obstacle,
    PullMerged,
    PullNotMerged,
    PullQueued,
    not_merged,
)
from shadowclone_hub.forge.github.models import MergeRequest, Pull, Rule
from shadowclone_hub.forge.github.places import Place
from shadowclone_hub.forge.unattended import Environ, refusing
from shadowclone_hub.model.masking import Masker

CI_STARTS_WITHIN = 10.0  # seconds after a push, or after a draft is made ready
# The waits between looks at something that GitHub does in the background.
PAUSES: tuple[float, ...] = (0.25, 0.5, 1, 2, 2)

_MARK_READY = (
    "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) "
    "{ pullRequest { isDraft } } }"
)
_HAS_QUEUE = "query($id: ID!) { node(id: $id) { ... on PullRequest { isMergeQueueEnabled } } }"


async def merge_pull(
    url: str,
    environ: Environ,
    commit: str,
    base: str | None = None,
    *,
    last_look: Callable[[], Awaitable[None]] | None = None,
) -> MergeOutcome:
    """Mark the pull request ready and have it merged, if its head is `commit` and all allows it.

    If `base` is given, it must be onto that branch. `last_look` runs just before the merge is
    asked for, and may raise to prevent it. Raises `Refusal` if GitHub cannot be asked.
    """
    place, number = Place.of_link(url)
    with refusing(f"{url} is not known to be merged. It is safe to merge again"):
        return await _Merge(Api(place.host, environ), place, number, commit, base, last_look).run()


@attrs.frozen
class _Merge:
    api: Api
    place: Place
    number: int
    commit: str
    base: str | None
    last_look: Callable[[], Awaitable[None]] | None

    @property
    def path(self) -> str:
        return f"{self.place.path}/pulls/{self.number}"

    async def run(self) -> MergeOutcome:
        # Its head follows a push only after a moment.
        pull = await self._pull_once(lambda pull: pull.head.sha == self.commit, PAUSES[:3])
        if outcome := self._settled(pull) or await self._other_pulls(pull):
            return outcome
        if pull.draft:
            # Unfinished CI does not stop this, since some of it waits for a draft to be ready.
            ci = await read_ci(self.api, self.place, self.commit)
            if ci.failing:
                return _ci_failed(ci)
            await self.api.graphql(dict[str, Any], _MARK_READY, id=pull.node_id)
        await self._let_ci_start(pull)
        rules = await self._rules(pull)
        method = await self._method(rules)
        ci = await read_ci(self.api, self.place, self.commit)
        if ci.failing:
            return _ci_failed(ci)
        if ci.pending:
            return not_merged(Obstacle.CI_UNFINISHED, ci.pending, names=_listed(ci.pending))
        pull = await self._pull_once(_is_judged, PAUSES)
        has_queue = any(rule.type == "merge_queue" for rule in rules)
        if outcome := self._settled(pull) or _held_back(pull, ci, has_queue=has_queue):
            return outcome
        if has_queue:  # which has its own method
            return await self._merge(pull, {"merge_action": "merge_queue"})
        if method is None:
            return not_merged(Obstacle.NO_METHOD, base=pull.base.ref)
        return await self._merge(pull, {"merge_method": method})

    def _settled(self, pull: Pull) -> MergeOutcome | None:
        """Return the outcome if the pull request is not an open one of just this commit."""
        if pull.state != "open" and not pull.merged:
            return not_merged(Obstacle.CLOSED)
        if pull.head.sha != self.commit:
            return not_merged(Obstacle.HEAD_MOVED, head=pull.head.sha[:12])
        if pull.merged:
            return PullMerged(pull.merge_commit_sha)
        stack = pull.stack
        if stack and stack.position != 1 and stack.base != models.Ref(pull.base.ref):
            return not_merged(Obstacle.STACKED, others="what is below it in its stack")
        if self.base not in (None, pull.base.ref):
            return not_merged(Obstacle.OTHER_BASE, actual=pull.base.ref, expected=self.base)
        return None

    async def _other_pulls(self, pull: Pull) -> PullNotMerged | None:
        """Refuse if it holds all of another open pull request onto the same base."""
        listed = await self.api.pages(
            models.ListedPull, f"{self.place.path}/pulls", state="open", base=pull.base.ref
        )
        others = [each for each in listed if each.number != self.number]
        if not others:
            return None
        commits = await self.api.pages(models.Commit, f"{self.path}/commits")
        held = [each.number for each in others if models.Commit(each.head.sha) in commits]
        return not_merged(Obstacle.STACKED, others=f"pull request {held[0]}") if held else None

    async def _pull_once(self, is_ready: Callable[[Pull], bool], pauses: Sequence[float]) -> Pull:
        """Fetch the pull request, and again after each pause until it is ready or closed."""
        pull = await self.api.get(Pull, self.path)
        for pause in pauses:
            if pull.state != "open" or is_ready(pull):
                break
            await trio.sleep(pause)
            pull = await self.api.get(Pull, self.path)
        return pull

    async def _let_ci_start(self, before: Pull) -> None:
        """Wait until the pull request's last change is old enough for its CI to show."""
        pull, now = await self.api.get_with_time(Pull, self.path)
        lags = before.draft and pull.updated_at == before.updated_at
        age = 0.0
        if now and pull.updated_at and not lags:
            age = max(now.timestamp() - pull.updated_at.timestamp(), 0)
        await trio.sleep(max(CI_STARTS_WITHIN - age, 0))

    async def _rules(self, pull: Pull) -> list[Rule]:
        """Fetch the base's rules. Some plans and older servers have none."""
        path = f"{self.place.path}/rules/branches/{quote(pull.base.ref, safe='')}"
        return await self.api.readable_pages(Rule, path) or []

    async def _method(self, rules: list[Rule]) -> str | None:
        """Choose a method. A squash is best, since a clone's earlier commits were not checked."""
        repository = await self.api.get(models.RemoteRepository, self.place.path)
        flags = {
            "squash": repository.allow_squash_merge,
            "merge": repository.allow_merge_commit,
            "rebase": repository.allow_rebase_merge,
        }
        allowed = [method for method, flag in flags.items() if flag is not False]
        for rule in rules:
            if rule.type == "required_linear_history":
                allowed = [method for method in allowed if method != "merge"]
            if rule.parameters and (named := rule.parameters.allowed_merge_methods) is not None:
                allowed = [method for method in allowed if method in named]
        return next(iter(allowed), None)

    async def _merge(self, pull: Pull, how: dict[str, str]) -> MergeOutcome:
        """Ask for the merge. After an error, the pull request tells whether it happened."""
        if self.last_look:
            await self.last_look()
        try:
            outcome = await self._request(pull, {"sha": self.commit, **how})
        except Declined as declined:
            if declined.status >= 500:
                return await self._merged_despite(declined)
            is_under_way = declined.status == 409  # unless the head has moved, which shows below
            why = Obstacle.UNDECIDED if is_under_way else Obstacle.DECLINED
            outcome = not_merged(why, said=declined)
        except ProgramFailed as failure:
            return await self._merged_despite(failure)
        if isinstance(outcome, PullNotMerged):
            return self._settled(await self.api.get(Pull, self.path)) or outcome
        return outcome

    async def _merged_despite(self, failure: ProgramFailed) -> PullMerged:
        with contextlib.suppress(ProgramFailed):
            outcome = self._settled(await self.api.get(Pull, self.path))
            if isinstance(outcome, PullMerged):
                return outcome
        raise failure

    async def _request(self, pull: Pull, fields: dict[str, str]) -> MergeOutcome:
        path = f"{self.path}/merge-async"
        try:
            request = await self.api.write(MergeRequest, "PUT", path, fields)
        except Declined as declined:
            if declined.status != 404:
                raise
            return await self._request_of_older_server(pull, fields)
        uuid = quote(request.details.uuid or "", safe="")
        for pause in PAUSES:
            if request.status != "pending":
                break
            await trio.sleep(pause)
            request = await self.api.get(MergeRequest, f"{path}/{uuid}")
        match request.status:
            case "merged":
                return PullMerged(request.details.sha)
            case "enqueued":
                return PullQueued()
            case "pending":
                return not_merged(Obstacle.UNDECIDED)
        said = Masker(self.api.environ)(request.details.message or request.status)
        return not_merged(Obstacle.DECLINED, said=one_line(said, 500))

    async def _request_of_older_server(self, pull: Pull, fields: dict[str, str]) -> MergeOutcome:
        """Merge directly, unless that would take an administrator past a queue."""
        if "merge_method" not in fields or await self._has_queue(pull):
            return not_merged(Obstacle.PROTECTED, base=pull.base.ref)
        merged = await self.api.write(models.MergeDetails, "PUT", f"{self.path}/merge", fields)
        return PullMerged(merged.sha)

    async def _has_queue(self, pull: Pull) -> bool:
        """Tell whether the base has a queue, which the rules omit if a protection made it."""
        try:
            data = await self.api.graphql(dict[str, dict[str, bool]], _HAS_QUEUE, id=pull.node_id)
        except QueryFailed as failure:
            if failure.codes != {"undefinedField"}:  # a server from before queues
                raise
            return False
        return data.get("node", {}).get("isMergeQueueEnabled", True)


def _is_judged(pull: Pull) -> bool:
    """Tell whether GitHub has computed if the pull request can be merged."""
    return pull.mergeable is not None and pull.mergeable_state not in ("unknown", "draft")


def _held_back(pull: Pull, ci: CiResult, *, has_queue: bool) -> PullNotMerged | None:
    """Return what GitHub's own judgement holds against the merge."""
    base = pull.base.ref
    if pull.draft or not _is_judged(pull):
        return not_merged(Obstacle.UNDECIDED)
    if not pull.mergeable:
        return not_merged(Obstacle.CONFLICTS, base=base)
    match pull.mergeable_state:
        case "clean" | "has_hooks":
            return None
        case "unstable" if ci.is_whole and ci.had_failed:  # for a failure that has since passed
            return None
        case "unstable":
            names = "GitHub knows of a check that this node cannot see"
            return not_merged(Obstacle.CI_UNFINISHED, names=names)
        case "behind" | "blocked" if has_queue and ci.is_whole:  # a queue passes no protection
            return None
        case "behind":
            return not_merged(Obstacle.BEHIND, base=base)
    return not_merged(Obstacle.PROTECTED, base=base)


def _ci_failed(ci: CiResult) -> PullNotMerged:
    step = ci.for_owner or "`send` the clone that, or run it again on GitHub; then merge again."
    return not_merged(Obstacle.CI_FAILED, ci.failing, names=_listed(ci.failing), step=step)


def _listed(names: tuple[str, ...]) -> str:
    return one_line(", ".join(names), 300)
