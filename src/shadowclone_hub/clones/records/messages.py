"""The messages for a clone's agent, and its questions for the owner."""

import uuid
from enum import StrEnum

import attrs

from shadowclone_hub.clones.records.ids import random_id
from shadowclone_hub.model.results import QuestionKind

# The caller of the messages that following passes on.
PULL_REQUEST = "its pull request"
# The message that begins a turn for which nobody has given words.
GO_ON = "Go on with the task."


class Delivery(StrEnum):
    """How far a message has got."""

    PENDING = "pending"
    HANDED = "handed"  # written to an agent, which has not confirmed it
    DELIVERED = "delivered"


@attrs.frozen(kw_only=True)
class StoredMessage:
    """A message for the agent. The task, and what the node itself says, have no caller."""

    id: str = attrs.Factory(lambda: str(uuid.uuid4()))
    clone_id: str
    text: str
    said: str | None = None  # the caller's part of `text`, where the node has added to that
    images: tuple[str, ...] = ()  # paths below the clone's attachments
    caller: str | None = None
    delivery: Delivery = Delivery.PENDING
    turn: int | None = None  # in which it was handed to the agent


@attrs.frozen(kw_only=True)
class OpenQuestion:
    """Kept until the agent has its answer."""

    id: str = attrs.Factory(lambda: "q" + random_id(6))
    clone_id: str
    kind: QuestionKind
    text: str
    options: tuple[str, ...] = ()
    multiple: bool = False  # several options may be chosen
    fingerprint: str | None = None  # of a permission
    host: str | None = None  # that a permission is for
    command: str | None = None  # that a permission is for, if it means the same in any clone
    by_proxy: bool = False  # the proxy asks, which keeps a name from private addresses
    after_turn: bool = False  # the agent has finished its turn without the answer
    answer: str | None = None
    note: str | None = None
    caller: str | None = None

    @property
    def answer_in_full(self) -> str:
        return f"{self.answer}\nThe owner adds: {self.note}" if self.note else str(self.answer)
