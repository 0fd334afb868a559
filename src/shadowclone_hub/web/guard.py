"""Hypercorn's HTTP/1.1 and WebSocket protocols, driven so that a peer harms only itself.

Under Hypercorn's own trio worker, one malformed connection ends the whole server, a peer that
stops reading blocks it for ever, and a compressed frame is inflated before its size is checked.
Fixing that takes Hypercorn's private names, so they stay in this file and its version is bounded.
"""

import contextlib
import functools
import logging
import math
import os
import socket
from collections.abc import Awaitable, Callable
from typing import Any

import h11
import trio
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.protocol.ws_stream import WSStream
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState, H11SendableEvent

from shadowclone_hub.link.frames import MAX_FRAME_BYTES
from shadowclone_hub.link.protocol import STREAM_PATH
from shadowclone_hub.link.streams import MESSAGE_BYTES
from shadowclone_hub.web.asgi import ON_SIGN_IN, App, Message, Receive, Reply, Scope, Send
from shadowclone_hub.web.connections import Connections, connection_cap

log = logging.getLogger(__name__)

SEND_SECONDS = 10
# A stream fills the buffers on purpose, and a slow network takes long to make room in them.
STREAM_SEND_SECONDS = 120
# Also the time that a request's head has to arrive in.
IDLE_SECONDS = 10
# Closing on unread data resets a connection, and the peer may then lose our last answer.
_LINGER_SECONDS = 2
_TURN_AWAY_SECONDS = 0.1
_APP_QUEUE_SIZE = 4
_READ_BYTES = 64 * 1024


async def serve_http(app: App, listener: trio.SocketListener, share: float = 1) -> None:
    """Serve `app` to every connection that `listener` accepts, until cancelled.

    `share` scales the cap on its open connections.
    """
    config = Config()
    config.accesslog = None  # it would print the Referer, with its query
    config.errorlog = log
    config.include_server_header = False
    config.websocket_max_message_size = MAX_FRAME_BYTES
    connections = Connections(math.ceil(connection_cap() * share))
    serve = functools.partial(_serve_connection, app, config, connections)
    await trio.serve_listeners(serve, [listener])


async def _serve_connection(
    app: App, config: Config, connections: Connections, stream: trio.SocketStream
) -> None:
    try:
        async with trio.open_nursery() as nursery:
            connection = _GuardedConnection(app, config, connections, stream, nursery)
            if not connections.admit(connection):
                return await _turn_away(stream, connections.cap)
            try:
                await connection.read()
            finally:
                connections.remove(connection)
            nursery.cancel_scope.cancel()  # nobody is left to answer
    except Exception as error:
        # Its text may quote the request, and so a token.
        log.debug("dropped a broken connection (%s)", type(error).__name__)


async def _turn_away(stream: trio.SocketStream, cap: int) -> None:
    """Answer 503 to a connection for which there is no room."""
    reply = Reply.error(503, "busy", f"The limit is {cap} open connections, and all are in use.")
    headers = {**reply.headers, "Retry-After": "5", "Connection": "close"}
    headers["X-Frame-Options"] = "DENY"  # a preview's page must get no frame without a policy
    headers["Content-Length"] = str(len(reply.body))
    head = h11.Response(status_code=reply.status, headers=list(headers.items()))
    with trio.move_on_after(_TURN_AWAY_SECONDS):
        await stream.send_all((h11.Connection(h11.SERVER).send(head) or b"") + reply.body)
        await stream.send_eof()
        async for _ in stream:  # closing on unread data would reset the connection
            pass


class _GuardedConnection:
    """Moves bytes between one socket and the protocol. Its nursery's deadline is the timeout."""

    def __init__(
        self,
        app: App,
        config: Config,
        connections: Connections,
        stream: trio.SocketStream,
        nursery: trio.Nursery,
    ) -> None:
        self._app = app
        self._connections = connections
        self._stream = stream
        self._scope = nursery.cancel_scope
        self._unsent = bytearray()
        self._sending = trio.Lock()
        self._closing = False
        self._send_seconds = SEND_SECONDS
        self._read_bytes = _READ_BYTES
        apps: Any = _Apps(nursery)
        serve_request: Any = self._serve_request
        self._protocol = _Protocol(
            serve_request,
            config,
            context=WorkerContext(max_requests=None),
            task_group=apps,
            connection_state=ConnectionState({}),
            ssl=False,
            client=stream.socket.getpeername(),
            server=stream.socket.getsockname(),
            send=self._obey,
        )

    async def read(self) -> None:
        """Feed the protocol what the peer sends, until it hangs up."""
        self._scope.relative_deadline = IDLE_SECONDS
        while data := await self._receive():
            if not self._closing:
                await self._protocol.handle(RawData(data))

    def drop(self) -> None:
        """End the connection at once."""
        self._scope.cancel()

    async def _receive(self) -> bytes:
        """Wait first, and then read: a peer that awaits its answer has sent nothing more."""
        descriptor = self._stream.socket.fileno()
        while True:
            await trio.lowlevel.wait_readable(descriptor)
            with contextlib.suppress(BlockingIOError):
                return os.read(descriptor, self._read_bytes)

    async def _serve_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._connections.note_request(self)
        scope[ON_SIGN_IN] = functools.partial(self._note_sign_in, scope)
        await self._app(scope, receive, send)

    def _note_sign_in(self, scope: Scope) -> None:
        self._connections.note_sign_in(self)
        if scope["path"] == STREAM_PATH:
            self._send_seconds = STREAM_SEND_SECONDS
            self._read_bytes = MESSAGE_BYTES

    async def _obey(self, event: Event) -> None:
        """Do what the protocol asks: send, start or stop the idle timer, or close."""
        if self._closing:
            return
        match event:
            case RawData(data=data) if data:
                await self._send(data)
            case Updated(idle=idle):
                self._scope.relative_deadline = IDLE_SECONDS if idle else math.inf
                if idle:
                    self._connections.note_idle(self)
            case Closed():
                self._closing = True
                self._connections.note_idle(self)
                self._scope.relative_deadline = _LINGER_SECONDS
                with contextlib.suppress(OSError):
                    self._stream.socket.shutdown(socket.SHUT_WR)
                await self._protocol.handle(Closed())

    async def _send(self, data: bytes) -> None:
        """Send `data`. If cancelled, the rest goes with the next send, so no frame is torn."""
        self._unsent += data
        try:
            if self._flush():
                return
            with trio.fail_after(self._send_seconds):
                async with self._sending:
                    while not self._flush():
                        await self._stream.wait_send_all_might_not_block()
        except (OSError, trio.BrokenResourceError, trio.TooSlowError):
            self._scope.cancel()
            await trio.lowlevel.checkpoint()

    def _flush(self) -> bool:
        """Write what the socket takes now. Nearly always that is all, and no timer is needed."""
        with contextlib.suppress(BlockingIOError):
            del self._unsent[: os.write(self._stream.socket.fileno(), self._unsent)]
        return not self._unsent


class _Protocol(H11Protocol):
    """Hypercorn's HTTP/1.1, without the features and habits that a peer could abuse."""

    _head = b""

    async def _check_protocol(self, event: h11.Request) -> None:
        """Never switch to HTTP/2."""

    async def _create_stream(self, request: h11.Request) -> None:
        """Never agree to compression."""
        await super()._create_stream(request)
        if isinstance(self.stream, WSStream):
            self.stream.handshake.extensions = None

    async def _handle_events(self) -> None:
        await super()._handle_events()
        # Hypercorn refuses a bad handshake or an oversized message, but then does not hang up.
        stream = self.stream
        if isinstance(stream, WSStream) and (
            stream.closed or stream.buffer.length > MAX_FRAME_BYTES
        ):
            await self.send(Closed())

    async def _send_h11_event(self, event: H11SendableEvent) -> None:
        if isinstance(event, h11.Response) and self.connection.their_state is h11.SEND_BODY:
            # The rest of the body will not be read, so a proxy must not reuse this connection.
            headers = [*event.headers, (b"connection", b"close")]
            event = h11.Response(status_code=event.status_code, headers=headers)
        try:
            data = self._head + (self.connection.send(event) or b"")
        except h11.LocalProtocolError:
            # The peer broke the protocol, and has had its answer already.
            await self.send(Closed())
            return
        if isinstance(event, h11.Response):
            self._head = data  # goes with its body: one packet, and one wake-up of the peer
        else:
            self._head = b""
            await self.send(RawData(data))


class _Apps:
    """Starts the app for each request, and stops feeding one that has returned."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    async def spawn_app(
        self, app: App, _: Config, scope: Scope, send: Callable[[Message | None], Awaitable[None]]
    ) -> Callable[[Message], Awaitable[None]]:
        """Start the app for one request, and return the function that feeds it messages."""
        sender, receiver = trio.open_memory_channel[Message](_APP_QUEUE_SIZE)

        async def receive() -> Message:
            try:
                return receiver.receive_nowait()  # most bodies are here by now
            except trio.WouldBlock:
                return await receiver.receive()

        async def run() -> None:
            try:
                with receiver:
                    await app(scope, receive, send)
            except Exception:
                log.exception("a request failed")
            await send(None)  # answers 500 if nothing was answered

        async def feed(message: Message) -> None:
            with contextlib.suppress(trio.BrokenResourceError):
                try:
                    sender.send_nowait(message)
                except trio.WouldBlock:
                    # The app's own task may bring the news of the end, and would wait for itself.
                    # If it misses that news, the connection's deadline ends it.
                    if not message["type"].endswith(".disconnect"):
                        await sender.send(message)

        self._nursery.start_soon(run)
        return feed
