"""A node's end of one link: it reports its clones, and answers the hub's calls."""

import contextlib
import functools
import logging
from collections.abc import Iterator

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.wakeups import until_slow_poll
from shadowclone_hub.link.answers import Answers, LinkLost
from shadowclone_hub.link.frames import (
    CloseCode,
    Closing,
    DeliveredFrame,
    Frame,
    GiveFrame,
    PingFrame,
    PullFrame,
    ResultFrame,
    Socket,
    ToolFrame,
    decode,
    encode,
    state_frames,
)
from shadowclone_hub.link.transfers import NOT_YET, Handover, hand_over, starting_from
from shadowclone_hub.model.arguments import parse_call
from shadowclone_hub.model.bundles import Wanted
from shadowclone_hub.model.calls import CLONE_TOOL, Write
from shadowclone_hub.model.node import Machine, Report, Watch, outcome_of
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Result
from shadowclone_hub.model.structured import to_tool_result

log = logging.getLogger(__name__)

# The hub pings every 10 s, so this is two missed pings and some slack.
SILENCE_SECONDS = 25
MOST_CALLS = 64
# A source that is still making a parcel is asked again, and those requests must leave calls room.
MOST_GIVES = 8
# Longer than the hub takes to ask the source and then hold the request.
_PULL_SECONDS = 120


class Uplink:
    """The hub as a transfer's `Supplier`, over whichever link is open."""

    def __init__(self) -> None:
        self._responder: Responder | None = None
        self._linked = trio.Event()

    @contextlib.contextmanager
    def over(self, responder: "Responder") -> Iterator[None]:
        self._responder = responder
        self._linked.set()
        try:
            yield
        finally:
            self._responder, self._linked = None, trio.Event()

    async def fetch(self, wanted: Wanted) -> Handover:
        with trio.move_on_after(_PULL_SECONDS), contextlib.suppress(LinkLost):
            await self._linked.wait()
            if self._responder:
                frame_with = functools.partial(PullFrame, wanted=wanted)
                return Handover.from_data(await self._responder.answers.ask(frame_with))
        return NOT_YET

    async def delivered(self, ticket: str) -> None:
        if self._responder:  # or else the ticket expires
            await self._responder.send(DeliveredFrame(ticket))


class Responder:
    def __init__(self, machine: Machine, socket: Socket, calls: trio.Nursery) -> None:
        """`calls` outlives the link, so that a slow write cannot hold up the next dial."""
        self._machine = machine
        self._socket = socket
        self._calls = calls
        self._reported: Report | None = None
        self._gives = 0
        # Sending None makes the writer report any changes, with no frame after them.
        self._outgoing, self._to_send = trio.open_memory_channel[Frame | None](MOST_CALLS)
        self.answers = Answers(self._outgoing.send)

    async def run(self) -> None:
        """Runs until the socket fails, or raises `Closing` (in a group, as a nursery does)."""
        with self._to_send, contextlib.closing(self.answers), self._machine.watching() as watch:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                nursery.start_soon(self._watch, watch)
                await self._read()

    async def send(self, frame: Frame) -> None:
        with contextlib.suppress(trio.BrokenResourceError):  # the hub will ask again
            await self._outgoing.send(frame)

    async def _read(self) -> None:
        while True:
            with trio.move_on_after(SILENCE_SECONDS) as silence:
                await self._take(decode(await self._socket.receive()))
            if silence.cancelled_caught:
                raise Closing(CloseCode.GOING_AWAY, f"the hub was silent for {SILENCE_SECONDS} s")

    async def _take(self, frame: Frame | None) -> None:
        has_room = len(self._calls.child_tasks) < MOST_CALLS
        match frame:
            case PingFrame():
                await self.send(ResultFrame(frame.id, True))
            case ResultFrame():
                self.answers.take(frame)
            case ToolFrame() if has_room:
                self._calls.start_soon(self._answer, frame)
            case ToolFrame():
                await self.send(ResultFrame(frame.id, to_tool_result(_too_busy(frame))))
            case GiveFrame() if has_room and self._gives < MOST_GIVES:
                self._gives += 1
                self._calls.start_soon(self._give, frame)
            case GiveFrame():
                await self.send(ResultFrame(frame.id, NOT_YET.to_data()))

    async def _answer(self, frame: ToolFrame) -> None:
        outcome: Result | Refusal
        try:
            call = parse_call(str(frame.params.get("name")), frame.params.get("arguments"))
        except Refusal as refusal:
            outcome = refusal
        else:
            outcome = await outcome_of(starting_from(frame.origin, self._machine), call, frame.by)
            if isinstance(call, Write):
                said = outcome.code if isinstance(outcome, Refusal) else "ok"
                log.info("%s: %s (%s)", frame.by, call.operation, said)
        await self.send(ResultFrame(frame.id, to_tool_result(outcome)))

    async def _give(self, frame: GiveFrame) -> None:
        handover = await hand_over(self._machine, frame.origin, frame.wanted)
        await self.send(ResultFrame(frame.id, handover.to_data()))
        self._gives -= 1

    async def _watch(self, watch: Watch) -> None:
        while True:
            if not self._outgoing.statistics().current_buffer_used:
                self._outgoing.send_nowait(None)
            try:
                await watch.wait()
            except OwnerError:  # each call reports it, and the dialler would quit on it for good
                await trio.sleep(until_slow_poll())

    async def _write(self) -> None:
        """The only sender, so a change always goes out before the result of its call."""
        async for frame in self._to_send:
            await self._report_changes()
            if frame:
                await self._socket.send(encode(frame))

    async def _report_changes(self) -> None:
        try:
            known, report = self._reported, self._machine.report()
        except OwnerError:
            return  # each call reports it
        if report is known:
            return
        self._reported = report
        changed, removed = report.changes_since(known or Report("", report.status, {}))
        if known is None or changed or removed or report.status != known.status:
            briefs = [clone.brief() for clone in changed]
            for frame in state_frames(report.status, briefs, removed, snapshot=known is None):
                await self._socket.send(encode(frame))


def _too_busy(frame: ToolFrame) -> Refusal:
    # Not a plain `limit`: this may be the resending of a write that is still running.
    return Refusal(
        Code.UNKNOWN_OUTCOME if frame.params.get("name") == CLONE_TOOL else Code.LIMIT,
        f"This node is at its limit of {MOST_CALLS} calls at once. Repeat the same call.",
    )
