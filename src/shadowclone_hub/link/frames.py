"""The link's frames, to and from JSON text. Unknown types and fields are ignored."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from enum import IntEnum
from typing import Any, Literal, Protocol

import attrs
import trio
from attrs.validators import deep_iterable, max_len

from shadowclone_hub.base.data import Malformed, converter, parse_json, parsing, structure
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.protocol import PROTOCOL
from shadowclone_hub.model.bundles import MOST_AWAITED, Origin, is_token
from shadowclone_hub.model.results import NodeStatus, Summary

MAX_FRAME_BYTES = 1024 * 1024
MOST_CLONES = 10_000
_LAST_PROTOCOL = 9999
# A summary stays under 28,000 bytes, so this many fit in a frame beside the largest status.
_CLONES_PER_FRAME = 30


class Socket(Protocol):
    """A WebSocket, at either end.

    Once it has ended, each method raises `Closing` or `trio.BrokenResourceError`.
    """

    async def send(self, message: str | bytes, /) -> None:
        """Send one message, as text or as binary."""

    async def receive(self) -> str | bytes | None:
        """Wait for the next message, and return it."""


class Dial(Protocol):
    """A node's way to its hub."""

    def __call__(self, ticket: Secret = ..., /) -> AbstractAsyncContextManager[Socket]:
        """Open the link's WebSocket or, with a ticket, one for streams."""


class CloseCode(IntEnum):
    """The WebSocket close codes with which the hub ends a link."""

    GOING_AWAY = 1001
    NOT_ALLOWED = 1008
    TOO_BIG = 1009
    UNKNOWN_PROTOCOL = 4400
    REPLACED = 4409


class Closing(Exception):
    """Why a link ends."""

    def __init__(self, code: CloseCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason


class ShutOut(trio.BrokenResourceError):
    """The hub has ended a node's link on purpose, as at a lock."""


class HubLocked(trio.BrokenResourceError):
    """The hub has refused a dial, because it is locked."""


class OtherProtocol(Closing):
    """The node runs a release that speaks another protocol."""

    def __init__(self, protocol: int) -> None:
        # The node logs the reason, which a WebSocket limits to 123 bytes.
        older = "this node" if protocol < PROTOCOL else "the hub's machine"
        reason = f"this hub speaks protocol {PROTOCOL}; upgrade shadowclone-hub on {older}"
        super().__init__(CloseCode.UNKNOWN_PROTOCOL, reason)
        self.protocol = protocol


@attrs.frozen
class ToolFrame:
    """From the hub: a call for the node to carry out."""

    id: str
    by: str
    params: dict[str, Any]
    origin: Origin | None = None  # for a `start` whose source is on another node


@attrs.frozen
class PingFrame:
    """From the hub: a request for a sign of life."""

    id: str


@attrs.frozen
class ResultFrame:
    """From a node: the answer to the frame that had this id."""

    id: str
    result: Any = None


@attrs.frozen
class StateFrame:
    """From a node: its clones that have changed, or a part of a snapshot of them all."""

    snapshot: Literal["part", "end"] | None
    node: NodeStatus | None
    clones: tuple[Summary, ...]
    removed: tuple[str, ...]
    protocol: int = PROTOCOL


@attrs.frozen
class AwaitingFrame:
    """From a node: the tickets of all the transfers that it waits for."""

    tickets: tuple[str, ...] = attrs.field(validator=deep_iterable(is_token, max_len(MOST_AWAITED)))


@attrs.frozen
class DialFrame:
    """From the hub: a request to dial a WebSocket for streams, with this one-use ticket."""

    ticket: str = attrs.field(validator=is_token, repr=False)


@attrs.frozen
class ForgetFrame:
    """From the hub: empty what `remember` allowed and pause all schedules, once for each order."""

    order: str


@attrs.frozen
class PauseFrame:
    """From the hub: pause these schedules. A link to a node that has any begins with one."""

    ids: tuple[str, ...]


Frame = (
    ToolFrame
    | PingFrame
    | ResultFrame
    | StateFrame
    | AwaitingFrame
    | DialFrame
    | ForgetFrame
    | PauseFrame
)
_TYPES: dict[str, type[Frame]] = {
    "tool": ToolFrame,
    "ping": PingFrame,
    "result": ResultFrame,
    "state": StateFrame,
    "awaiting": AwaitingFrame,
    "dial": DialFrame,
    "forget": ForgetFrame,
    "pause": PauseFrame,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def encode(frame: Frame) -> str:
    """Return a frame as JSON text."""
    fields = converter.unstructure(frame)
    if isinstance(frame, ToolFrame) and frame.origin is None:
        del fields["origin"]
    return json.dumps({"type": _NAMES[type(frame)], **fields})


def decode(message: str | bytes | None) -> Frame | None:
    """Parse a message into a frame, or return None for one to ignore.

    Raises `Closing` if the peer does not speak frames.
    """
    if not isinstance(message, str):
        raise Closing(CloseCode.NOT_ALLOWED, "frames are JSON text")
    if len(message.encode(errors="replace")) > MAX_FRAME_BYTES:
        raise Closing(CloseCode.TOO_BIG, "the limit for a frame is 1 MiB")
    try:
        data = parse_json(message)
    except Malformed:
        raise Closing(CloseCode.NOT_ALLOWED, "frames are JSON text, at most 32 deep") from None
    try:
        with parsing():
            kind = _TYPES[data["type"]]
        return _state(data) if kind is StateFrame else structure(data, kind)
    except Malformed:
        return None


def check_clone_count(count: int) -> None:
    """Raise `Closing` if `count` is more clones than a node may report."""
    if count > MOST_CLONES:
        raise Closing(CloseCode.NOT_ALLOWED, f"the limit is {MOST_CLONES:,} clones a node")


def state_frames(
    status: NodeStatus, clones: list[Summary], removed: list[str], *, snapshot: bool
) -> Iterator[StateFrame]:
    """Split a report into frames that each keep within the limit. There is at least one."""
    *earlier, last = [
        tuple(clones[start : start + _CLONES_PER_FRAME])
        for start in range(0, len(clones) or 1, _CLONES_PER_FRAME)
    ]
    for part in earlier:
        yield StateFrame("part" if snapshot else None, status, part, ())
    yield StateFrame("end" if snapshot else None, status, last, tuple(removed))


def _state(data: dict[str, Any]) -> StateFrame:
    """Parse a `state` frame, without the clones that are malformed."""
    protocol = data.get("protocol")
    if type(protocol) is not int or not 0 < protocol <= _LAST_PROTOCOL:
        raise Closing(CloseCode.UNKNOWN_PROTOCOL, f"this hub speaks protocol {PROTOCOL}")
    if protocol != PROTOCOL:
        raise OtherProtocol(protocol)
    snapshot = data.get("snapshot")
    with parsing():
        clones = list(data.get("clones") or ())
        removed = [id for id in data.get("removed") or () if isinstance(id, str)]
    check_clone_count(len(clones))
    return StateFrame(
        snapshot=snapshot if snapshot in ("part", "end") else None,
        node=next(_valid([data.get("node")], NodeStatus), None),
        clones=tuple(_valid(clones, Summary)),
        removed=tuple(removed),
    )


def _valid(items: Iterable[Any], model: Any) -> Iterator[Any]:
    """Yield the items that are well formed, so that one bad row does not cost a node the others.

    `node` and `stale` are dropped, since the hub sets those itself.
    """
    for item in items:
        if not isinstance(item, dict):
            continue
        known = {
            name: value
            for name, value in item.items()
            if value is not None and name not in ("node", "stale")
        }
        with contextlib.suppress(Malformed):
            yield structure(known, model)
