"""Pushing, and all that goes through `gh`."""

from shadowclone_hub.forge.github.api import RateLimited
from shadowclone_hub.forge.github.news import News, PullState, news, pull_state
from shadowclone_hub.forge.github.topics import Topic, read_topic
from shadowclone_hub.forge.origin import unpublished
from shadowclone_hub.forge.publishing import Proposal, Published, publish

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
