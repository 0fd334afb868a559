"""The rows of `clones.db`."""

from shadowclone_hub.clones.records.clone import NO_BASE, Clone, Conversation, Work
from shadowclone_hub.clones.records.ids import random_id
from shadowclone_hub.clones.records.life import Following, Hold, Life
from shadowclone_hub.clones.records.messages import (
    GO_ON,
    PULL_REQUEST,
    Delivery,
    OpenQuestion,
    StoredMessage,
)
from shadowclone_hub.clones.records.publication import OriginBranch, Publication, PublishPlan
from shadowclone_hub.clones.records.request import PendingSettings, Request, Source
from shadowclone_hub.clones.records.turns import Bookmark, Exchange, TurnRecord

__all__ = [
    "GO_ON",
    "NO_BASE",
    "PULL_REQUEST",
    "Bookmark",
    "Clone",
    "Conversation",
    "Delivery",
    "Exchange",
    "Following",
    "Hold",
    "Life",
    "OpenQuestion",
    "OriginBranch",
    "PendingSettings",
    "Publication",
    "PublishPlan",
    "Request",
    "Source",
    "StoredMessage",
    "TurnRecord",
    "Work",
    "random_id",
]
