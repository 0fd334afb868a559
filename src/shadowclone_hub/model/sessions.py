"""The owner's own sessions with agents, at their desk."""

import itertools
import re
from collections.abc import Iterable
from enum import StrEnum

import attrs

from shadowclone_hub.model import bounded
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.sizes import clip, fair_share, size_of

MOST_SESSION_MESSAGES = 10
_ALL_MESSAGES_SIZE = 20_000
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class SessionState(StrEnum):
    """What a desk session is doing."""

    WORKING = "working"
    WAITING = "waiting"  # for an answer at the desk
    IDLE = "idle"  # open, between two turns
    CLOSED = "closed"


def is_session_id(id: str) -> bool:
    """Tell a desk session's id from a clone's."""
    return _ID.fullmatch(id) is not None


@attrs.frozen(kw_only=True)
class SessionMessage:
    """Something that the `owner` or the `agent` said in a desk session."""

    by: str = bounded.word()
    text: str


def shown_messages(messages: Iterable[SessionMessage]) -> tuple[SessionMessage, ...]:
    """Cut messages to share the room of one result."""
    kept = tuple(itertools.islice(messages, MOST_SESSION_MESSAGES))
    sizes = [size_of(clip(each.text, _ALL_MESSAGES_SIZE)) for each in kept]
    share = fair_share(sizes, _ALL_MESSAGES_SIZE)
    return tuple(attrs.evolve(each, text=clip(each.text, share)) for each in kept)


def no_such_session(id: str) -> Refusal:
    """Make the refusal for a session that no node shows."""
    return Refusal(
        Code.NOT_FOUND,
        f"No desk session is known as {id}. `sessions` shows those of the last week, in "
        "repositories that were added with --sessions.",
    )
