"""The hub's end of streams. It asks a node to dial a channel, and never dials one (rule 9)."""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable

import attrs
import trio

from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.fleet.contact import Contact, Peer
from shadowclone_hub.link.frames import DialFrame, Frame, Socket
from shadowclone_hub.link.streams import MOST_STREAMS, Channel, Purpose, StreamHandler

TICKET_SECONDS = 20
IDLE_SECONDS = 60
# How long a stream that the hub has closed may take to end at the node, for its channel to be kept.
_ENDING_SECONDS = 1


@attrs.frozen(eq=False)
class _Dialled:
    """A channel, who dialled it, and the scope whose deadline ends it while it is idle."""

    channel: Channel
    peer: Peer
    life: trio.CancelScope


class Invitation:
    """The hub's wait for the channel that it has asked a node to dial."""

    def __init__(self, pool: "StreamPool") -> None:
        self._pool = pool
        self.arrivals, self.arrived = trio.open_memory_channel[_Dialled](0)

    async def accept(self, peer: Peer, socket: Socket) -> None:
        """Hand over the WebSocket that the node has dialled, and return when it has ended."""
        await self._pool.serve(self, peer, socket)


class StreamPool:
    """The channels of one link. They all end with it."""

    def __init__(self, send: Callable[[Frame], Awaitable[None]], contact: Contact) -> None:
        """`send` puts a frame on the link, and raises `trio.BrokenResourceError` after its end."""
        self._send = send
        self._contact = contact
        self._room = trio.Semaphore(MOST_STREAMS)
        self._invitations: dict[str, Invitation] = {}  # by the digest of each one's ticket
        self._all: set[_Dialled] = set()
        self._idle: list[_Dialled] = []
        self._is_closed = False

    @contextlib.asynccontextmanager
    async def open(self, purpose: Purpose) -> AsyncIterator[trio.abc.HalfCloseableStream]:
        """Open a stream to the node, on an idle channel if there is one.

        Leaving the block ends the stream in order, and raising in it breaks the stream. Raises
        `trio.BrokenResourceError` if the link ends or the node does not dial.
        """
        async with self._room:
            dialled = self._take_idle() or await self._invite()
            dialled.life.deadline = math.inf
            is_free = False
            try:
                stream = await dialled.channel.open_stream(purpose)
                yield stream
                await stream.aclose()
                with (
                    trio.move_on_after(_ENDING_SECONDS),
                    contextlib.suppress(trio.BrokenResourceError),
                ):
                    await stream.skip_to_end()
                    is_free = True
            finally:
                if is_free and dialled in self._all:
                    dialled.life.relative_deadline = IDLE_SECONDS
                    self._idle.append(dialled)
                else:
                    dialled.channel.close()

    def redeem(self, ticket: Secret) -> Invitation | None:
        """Spend a ticket, and return what it was issued for. None if it is not valid."""
        return self._invitations.pop(ticket.digest, None)

    async def serve(self, invitation: Invitation, peer: Peer, socket: Socket) -> None:
        """Run the channel that a node has dialled, until it ends."""
        if self._is_closed:
            return
        life = trio.CancelScope(deadline=trio.current_time() + IDLE_SECONDS)
        dialled = _Dialled(Channel(socket, self._contact), peer, life)
        self._all.add(dialled)
        try:
            with life, contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                with invitation.arrivals:
                    await invitation.arrivals.send(dialled)
                await dialled.channel.run()
        finally:
            dialled.channel.close()
            self._all.remove(dialled)
            if dialled in self._idle:
                self._idle.remove(dialled)

    def end_unwelcome(self, settings: HubSettings) -> None:
        """End the channels that are no longer admitted. One may not share its link's address."""
        for dialled in self._all:
            if not dialled.peer.is_admitted(settings):
                dialled.channel.close()

    def close(self) -> None:
        """Break every stream, and void every ticket."""
        self._is_closed = True
        for dialled in self._all:
            dialled.channel.close()
        while self._invitations:
            _, invitation = self._invitations.popitem()
            invitation.arrivals.close()

    def _take_idle(self) -> _Dialled | None:
        """Take the channel that was used last, so that spare ones can expire."""
        while self._idle:
            dialled = self._idle.pop()
            if not (dialled.channel.is_closed or dialled.life.cancel_called):
                return dialled
        return None

    async def _invite(self) -> _Dialled:
        """Send the node a new ticket, and wait for the channel that it dials with it."""
        ticket = Secret.mint()
        invitation = Invitation(self)
        self._invitations[ticket.digest] = invitation
        try:
            with trio.move_on_after(TICKET_SECONDS), contextlib.suppress(trio.EndOfChannel):
                await self._send(DialFrame(ticket.reveal()))
                return await invitation.arrived.receive()
        finally:
            self._invitations.pop(ticket.digest, None)
            invitation.arrived.close()
        raise trio.BrokenResourceError("the node did not dial a stream")


@contextlib.asynccontextmanager
async def open_own_stream(handler: StreamHandler) -> AsyncIterator[trio.abc.HalfCloseableStream]:
    """Open a stream to a handler of the hub's own machine. What either end raises is grouped."""

    async def serve(stream: trio.SocketStream) -> None:
        async with stream:
            with contextlib.suppress(trio.BrokenResourceError):
                await handler(stream)

    near, far = trio.socket.socketpair()
    with near, far:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(serve, trio.SocketStream(far))
            async with trio.SocketStream(near) as stream:
                yield stream
