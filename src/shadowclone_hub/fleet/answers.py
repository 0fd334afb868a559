"""A node's answers: which request each belongs to, and how far the hub believes it."""

import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import trio

from shadowclone_hub.base.data import Malformed
from shadowclone_hub.link.frames import Frame, ResultFrame
from shadowclone_hub.model.calls import Get, Sessions, Start, Stop, Write
from shadowclone_hub.model.notices import warning_in
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.model.results import (
    Detail,
    Result,
    Scheduled,
    SessionDetail,
    SessionList,
    Summary,
    Written,
)
from shadowclone_hub.model.sizes import clip
from shadowclone_hub.model.structured import from_tool_result

# Less than a node's forwarder keeps of the hub's notice, so that the quoted data keeps its end.
_WARNING_SIZE = 750
# Likewise less than a refusal keeps, with room for what the hub adds.
_ERROR_SIZE = 3400


class LinkLost(Exception):
    """The link ended before the answer came."""


class Answers:
    """The requests that were sent on one link and have no answer yet."""

    def __init__(self, send: Callable[[Frame], Awaitable[None]]) -> None:
        """`send` raises `trio.BrokenResourceError` once the link has ended."""
        self._send = send
        self._ids = map(str, itertools.count(1))
        self._awaited: dict[str, trio.MemorySendChannel[Any]] = {}

    async def ask(self, frame_with: Callable[[str], Frame]) -> Any:
        """Send the frame that `frame_with` makes for a new id, and return its result.

        Raises `LinkLost` if the link ends first.
        """
        id = next(self._ids)
        sender, answer = trio.open_memory_channel[Any](1)
        self._awaited[id] = sender
        try:
            await self._send(frame_with(id))
            return await answer.receive()
        except (trio.BrokenResourceError, trio.EndOfChannel):
            raise LinkLost from None
        finally:
            self._awaited.pop(id, None)

    def take(self, frame: ResultFrame) -> None:
        """Give a result to the request that waits for it, if one still does."""
        if frame.id in self._awaited:
            self._awaited.pop(frame.id).send_nowait(frame.result)

    def close(self) -> None:
        """Make every request that still waits raise `LinkLost`."""
        while self._awaited:
            _, sender = self._awaited.popitem()
            sender.close()


def read_answer(name: str, call: Get | Sessions | Write, result: Any) -> Result:
    """Parse a node's answer to `call`, and quote its own words as data. Raises its refusal."""
    try:
        outcome = from_tool_result(call, result)
    except Malformed:
        outcome = None
    match outcome:
        case Refusal():
            message = _in_its_words(name, outcome.message, _ERROR_SIZE)
            risk = outcome.risk and quote_data(clip(outcome.risk, _ERROR_SIZE))
            raise Refusal(outcome.code, message, outcome.request_id, outcome.confirm, risk=risk)
        case SessionList():
            sessions = tuple(attrs.evolve(each, node=name) for each in outcome.sessions)
            return attrs.evolve(outcome, sessions=sessions)
        case SessionDetail():
            return attrs.evolve(outcome, session=attrs.evolve(outcome.session, node=name))
        case Scheduled():
            schedule = attrs.evolve(outcome.schedule, node=name, stale=False)
            return attrs.evolve(outcome, schedule=schedule, warning=_warning_of(name, result))
        case Detail() if _may_be_about(call, outcome.clone):
            return attrs.evolve(outcome, clone=_placed(name, outcome.clone))
        case Written() if _may_be_about(call, outcome.clone):
            return attrs.evolve(
                outcome,
                clone=_placed(name, outcome.clone),
                clones=tuple(_placed(name, clone) for clone in outcome.clones),
                warning=None if isinstance(call, Stop) else _warning_of(name, result),
            )
    raise no_answer(call, f"The node {name} gave an answer that makes no sense; upgrade it.")


def no_answer(call: Get | Sessions | Write, cause: str) -> Refusal:
    """Make the refusal for a call that got no usable answer. A write may still have run."""
    if isinstance(call, Write):
        return unknown_outcome(cause, call.request_id)
    return Refusal(Code.OFFLINE, cause)


def _placed(name: str, clone: Summary) -> Summary:
    return attrs.evolve(clone, node=name, stale=False)


def _warning_of(name: str, result: Any) -> str | None:
    """Quote what only the node knows, such as why a branch that it pushed has no pull request."""
    said = warning_in(result["structuredContent"])
    return said and _in_its_words(name, said, _WARNING_SIZE)


def _may_be_about(call: Get | Sessions | Write, clone: Summary) -> bool:
    """Return whether an answer to `call` may be about this clone."""
    if isinstance(call, Start):
        return True
    return not isinstance(call, Sessions) and clone.id == call.id


def _in_its_words(name: str, text: str, size: int) -> str:
    return f"The node {name} says:\n{quote_data(clip(text, size))}"
