"""A node's end of one link: it reports its clones, and answers the hub's calls."""

import contextlib
import logging

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.wakeups import until_slow_poll
from shadowclone_hub.link.frames import (
    AwaitingFrame,
    CloseCode,
    Closing,
    DialFrame,
    ForgetFrame,
    Frame,
    PauseFrame,
    PingFrame,
    ResultFrame,
    Socket,
    ToolFrame,
    decode,
    encode,
    state_frames,
)
from shadowclone_hub.link.stream_server import StreamServer
from shadowclone_hub.link.transfers import awaited_by, starting_from
from shadowclone_hub.model.arguments import parse_call
from shadowclone_hub.model.calls import CLONE_TOOL, Write
from shadowclone_hub.model.node import Machine, Report, Watch, outcome_of
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Result
from shadowclone_hub.model.structured import to_tool_result

log = logging.getLogger(__name__)

# The hub pings every 10 s, so this is two missed pings and some slack.
SILENCE_SECONDS = 25
MOST_CALLS = 64


class Responder:
    """Serves one link, from its first frame to its end."""

    def __init__(
        self, machine: Machine, socket: Socket, calls: trio.Nursery, streams: StreamServer
    ) -> None:
        """`calls` outlives the link, so that a slow write cannot hold up the next dial."""
        self._machine = machine
        self._socket = socket
        self._calls = calls
        self._streams = streams
        self._reported: Report | None = None
        self._awaited: tuple[str, ...] = ()
        # Sending None makes the writer report any changes, with no frame after them.
        self._outgoing, self._to_send = trio.open_memory_channel[Frame | None](MOST_CALLS)

    async def run(self) -> None:
        """Serve the link until its socket fails, and then raise that error in a group."""
        with self._to_send, self._machine.watching() as watch:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                nursery.start_soon(self._watch, watch)
                await self._read()

    async def _send(self, frame: Frame) -> None:
        with contextlib.suppress(trio.BrokenResourceError):  # the hub will ask again
            await self._outgoing.send(frame)

    async def _read(self) -> None:
        while True:
            with trio.move_on_after(SILENCE_SECONDS) as silence:
                await self._take(decode(await self._socket.receive()))
            if silence.cancelled_caught:
                raise Closing(CloseCode.GOING_AWAY, f"the hub was silent for {SILENCE_SECONDS} s")

    async def _take(self, frame: Frame | None) -> None:
        """Act on one frame from the hub, without waiting for anything slow."""
        has_room = len(self._calls.child_tasks) < MOST_CALLS
        match frame:
            case PingFrame():
                await self._send(ResultFrame(frame.id, True))
            case ToolFrame() if has_room:
                self._calls.start_soon(self._answer, frame)
            case ToolFrame():
                await self._send(ResultFrame(frame.id, to_tool_result(_too_busy(frame))))
            case ForgetFrame():  # waited for, so that no later call finds the old list
                await self._forget(frame.order)
            case PauseFrame():
                await self._pause(frame.ids)
            case DialFrame():
                self._streams.add_channel(Secret(frame.ticket))

    async def _forget(self, order: str) -> None:
        try:
            await trio.to_thread.run_sync(self._machine.forget_remembered, order)
        except OwnerError as error:  # the next link brings the order again
            log.warning("what `remember` allowed was not emptied: %s", error)

    async def _pause(self, ids: tuple[str, ...]) -> None:
        try:
            await trio.to_thread.run_sync(self._machine.pause_revoked, ids)
        except OwnerError as error:  # the hub orders it again
            log.warning("schedules were not paused: %s", error)

    async def _answer(self, frame: ToolFrame) -> None:
        """Carry out a call, and send its result."""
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
        await self._send(ResultFrame(frame.id, to_tool_result(outcome)))

    async def _watch(self, watch: Watch) -> None:
        """Have the writer look for changes whenever this machine's clones may have changed."""
        while True:
            if not self._outgoing.statistics().current_buffer_used:
                self._outgoing.send_nowait(None)
            try:
                await watch.wait()
            except OwnerError:  # each call reports it, and the dialler would quit on it for good
                await trio.sleep(until_slow_poll())

    async def _write(self) -> None:
        """Send each frame, after any changes. So a change always comes before its call's result."""
        async for frame in self._to_send:
            await self._report_changes()
            await self._report_awaited()
            if frame:
                await self._socket.send(encode(frame))

    async def _report_changes(self) -> None:
        """Send what has changed since the last report, or at first a snapshot."""
        try:
            report = self._machine.report()
        except OwnerError:
            return  # each call reports it
        known = self._reported
        if report is known:
            return
        self._reported = report
        changed, removed = report.changes_since(known or Report("", report.status, {}))
        if known is None or changed or removed or report.status != known.status:
            briefs = [clone.brief() for clone in changed]
            for frame in state_frames(report.status, briefs, removed, snapshot=known is None):
                await self._socket.send(encode(frame))

    async def _report_awaited(self) -> None:
        """Send the tickets that this machine awaits, if they have changed."""
        try:
            awaited = awaited_by(self._machine)
        except OwnerError:
            return  # each call reports it
        if awaited != self._awaited:
            self._awaited = awaited
            await self._socket.send(encode(AwaitingFrame(awaited)))


def _too_busy(frame: ToolFrame) -> Refusal:
    """Make the refusal for a call past the limit."""
    # Not a plain `limit`: this may be the resending of a write that is still running.
    return Refusal(
        Code.UNKNOWN_OUTCOME if frame.params.get("name") == CLONE_TOOL else Code.LIMIT,
        f"This node is at its limit of {MOST_CALLS} calls at once. Repeat the same call.",
    )
