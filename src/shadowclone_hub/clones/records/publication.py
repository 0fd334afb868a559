"""The part of a clone's record that says what is on origin."""

from datetime import datetime

import attrs

from shadowclone_hub.model.ci import CiLook
from shadowclone_hub.model.merges import MergeAttempt


@attrs.frozen(kw_only=True)
class OriginBranch:
    """A clone's one branch on origin, which it keeps until that is merged."""

    name: str
    first_turn: int = 1  # the turns before it went to an earlier branch
    last_turn: int = 0  # at the last push
    last_dropped: tuple[str, ...] = ()  # the newest of its ledger's `dropped` by then, if any
    conflicting: str | None = None  # a commit there that the agent is to merge in its next turn
    description_due: bool = False  # GitHub has the last push, but no pull request tells of it


@attrs.frozen(kw_only=True)
class PublishPlan:
    """The wish, made with its `start`, that a clone be published once it is done."""

    tried_for: datetime | None = None  # when it had become done, at the last try
    obstacle: str | None = None  # which that try met
    failures: int = 0
    retry_at: datetime | None = None


@attrs.define(kw_only=True)
class Publication:
    """What is on origin. `publish`, `merge` and following write this."""

    origin_branch: OriginBranch | None = None
    pull_request: str | None = None
    published: str | None = None  # the commit that was last pushed
    news_seen: tuple[str, ...] = ()  # what following has passed on
    merged_head: str | None = None  # its pull request is merged, with the work up to this commit
    ci: CiLook | None = None
    taken_in: tuple[str, ...] = ()  # the commits that others have pushed to its branch there
    merge: MergeAttempt | None = None  # the last
    plan: PublishPlan | None = None
