"""Where a clone's work goes: a plain origin, or GitHub.

`push` pushes a commit with the owner's own git, logins and hooks, and `survey` says beforehand what
origin has, and so what that would send. They are in `publishing.py` and `origin.py`, and work with
any server. `unattended.py` runs each program so that it asks the owner nothing.

All that only GitHub has is in `github/`: draft pull requests, the issue that a clone starts from,
CI, merging, and the news of a followed pull request. This room knows no clone: it takes plain
values, and raises `Refusal`.
"""

from shadowclone_hub.forge.github.ci import CiResult, ci_of
from shadowclone_hub.forge.github.drafts import may_be_on_github, open_or_update_draft
from shadowclone_hub.forge.github.errors import RateLimited, RateLimitPause
from shadowclone_hub.forge.github.merge_outcomes import (
    Obstacle,
    PullMerged,
    PullNotMerged,
    PullQueued,
)
from shadowclone_hub.forge.github.merge_remote import remote_of_pulls
from shadowclone_hub.forge.github.merging import merge_pull
from shadowclone_hub.forge.github.news import News, PullState, merged_commit, news, pull_state
from shadowclone_hub.forge.github.topics import Topic, read_topic
from shadowclone_hub.forge.origin import OriginSurvey, survey
from shadowclone_hub.forge.proposal import Proposal, Published
from shadowclone_hub.forge.publishing import advance_base, push

__all__ = [
    "CiResult",
    "News",
    "Obstacle",
    "OriginSurvey",
    "Proposal",
    "Published",
    "PullMerged",
    "PullNotMerged",
    "PullQueued",
    "PullState",
    "RateLimitPause",
    "RateLimited",
    "Topic",
    "advance_base",
    "ci_of",
    "may_be_on_github",
    "merge_pull",
    "merged_commit",
    "news",
    "open_or_update_draft",
    "pull_state",
    "push",
    "read_topic",
    "remote_of_pulls",
    "survey",
]
