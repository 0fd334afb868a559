"""Pushing, and all that goes through `gh`."""

from shadowclone_hub.github.api import RateLimited
from shadowclone_hub.github.following import News, PullState, news, pull_state
from shadowclone_hub.github.origin import unpublished
from shadowclone_hub.github.publishing import Proposal, Published, publish
from shadowclone_hub.github.topics import Topic, read_topic

__all__ = [
    "News",
    "Proposal",
    "Published",
    "PullState",
    "RateLimited",
    "Topic",
    "news",
    "publish",
    "pull_state",
    "read_topic",
    "unpublished",
]
