"""A node's end of one link: it reports its clones, and answers the hub's calls."""

import contextlib
import logging

import trio

from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.fleet.frames import (
    CloseCode,
    Closing,
    Frame,
    PingFrame,
    ResultFrame,
    Socket,
    ToolFrame,
    decode,
    encode,
    state_frames,
)
from shadowclone_hub.tools.arguments import parse_call
from shadowclone_hub.tools.calls import CLONE_TOOL, Write
from shadowclone_hub.tools.node import Machine, Report, outcome_of
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import Result
from shadowclone_hub.tools.structured import to_structured

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1
# The hub pings every 10 s, so this is two missed pings and some slack.
SILENCE_SECONDS = 25
MOST_CALLS = 64


class Responder:
    def __init__(self, machine: Machine, socket: Socket, calls: trio.Nursery) -> None:
        """`calls` outlives the link, so that a slow write cannot hold up the next dial."""
        self._machine = machine
        self._socket = socket
        self._calls = calls
        self._reported: Report | None = None
        self._results, self._to_send = trio.open_memory_channel[ResultFrame](MOST_CALLS)

    async def run(self) -> None:
        """Runs until the socket fails, or raises `Closing` (in a group, as a nursery does)."""
        with self._to_send:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                await self._read()

    async def _read(self) -> None:
        while True:
            with trio.move_on_after(SILENCE_SECONDS) as silence:
                await self._take(decode(await self._socket.receive()))
            if silence.cancelled_caught:
                raise Closing(CloseCode.GOING_AWAY, f"the hub was silent for {SILENCE_SECONDS} s")

    async def _take(self, frame: Frame | None) -> None:
        match frame:
            case PingFrame():
                await self._results.send(ResultFrame(frame.id, True))
            case ToolFrame() if len(self._calls.child_tasks) < MOST_CALLS:
                self._calls.start_soon(self._answer, frame)
            case ToolFrame():
                await self._reply(frame, _too_busy(frame))

    async def _answer(self, frame: ToolFrame) -> None:
        outcome: Result | Refusal
        try:
            call = parse_call(str(frame.params.get("name")), frame.params.get("arguments"))
        except Refusal as refusal:
            outcome = refusal
        else:
            outcome = await outcome_of(self._machine, call, frame.by)
            if isinstance(call, Write):
                said = outcome.code if isinstance(outcome, Refusal) else "ok"
                log.info("%s: %s (%s)", frame.by, call.operation, said)
        await self._reply(frame, outcome)

    async def _reply(self, frame: ToolFrame, outcome: Result | Refusal) -> None:
        result = {
            "isError": isinstance(outcome, Refusal),
            "structuredContent": to_structured(outcome),
        }
        with contextlib.suppress(trio.BrokenResourceError):  # the hub will ask again
            await self._results.send(ResultFrame(frame.id, result))

    async def _write(self) -> None:
        """The only sender, so a change always goes out before the result of its call."""
        result = None
        while True:
            await self._report_changes()
            if result:
                await self._socket.send(encode(result))
            result = None
            with trio.move_on_after(POLL_SECONDS):
                result = await self._to_send.receive()

    async def _report_changes(self) -> None:
        try:
            known, report = self._reported, self._machine.report()
        except StorageError:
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
