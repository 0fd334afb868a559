"""Where a clone's work goes: a plain origin, or GitHub.

`publish` pushes a branch with the owner's own git, logins and hooks, and `unpublished` says
beforehand which commits that would send. Both are in `origin.py` and `publishing.py`, and work with
any server. All that only GitHub has is in `github/`: draft pull requests, the issue that a clone
starts from, and the news of a followed pull request. This room knows no clone: it takes plain
values, and raises `Refusal`.
"""

from shadowclone_hub.forge.github.api import RateLimited, RateLimitPause
from shadowclone_hub.forge.github.news import News, PullState, news, pull_state
from shadowclone_hub.forge.github.topics import Topic, read_topic
from shadowclone_hub.forge.origin import unpublished
from shadowclone_hub.forge.proposal import Proposal, Published
from shadowclone_hub.forge.publishing import publish

__all__ = [
    "News",
    "Proposal",
    "Published",
    "PullState",
    "RateLimitPause",
    "RateLimited",
    "Topic",
    "news",
    "publish",
    "pull_state",
    "read_topic",
    "unpublished",
]
