"""Hypercorn on trio, made safe for the open internet.

As it comes, one malformed connection ends the whole server, a peer that stops reading blocks it
for ever, and a compressed frame is inflated before its size is checked. Mending that takes
Hypercorn's private names, so they stay in this file and its version is bounded.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import h11
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.protocol.ws_stream import WSStream
from hypercorn.trio.task_group import _handle as run_app
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from shadowclone_hub.fleet.frames import MAX_FRAME_BYTES
from shadowclone_hub.web.asgi import App, Message, Scope

log = logging.getLogger(__name__)

SEND_SECONDS = 10
# Also the time that a request's head has to arrive in.
IDLE_SECONDS = 10
_APP_QUEUE_SIZE = 4


async def serve_http(app: App, listener: trio.SocketListener) -> None:
    config = Config()
    config.accesslog = None  # it would print the Referer, with its query
    config.errorlog = log
    config.include_server_header = False
    config.keep_alive_timeout = IDLE_SECONDS
    config.websocket_max_message_size = MAX_FRAME_BYTES
    wrapped: Any = ASGIWrapper(app)  # type: ignore[arg-type]
    context = WorkerContext(max_requests=None)

    async def serve_connection(stream: Any) -> None:
        try:
            await _Connection(wrapped, config, context, {}, stream).run()
        except Exception as error:
            # Its text may quote the request, and so a token.
            log.debug("dropped a connection that broke the protocol (%s)", type(error).__name__)

    await trio.serve_listeners(serve_connection, [listener])


class _Connection(TCPServer):
    async def _read_data(self) -> None:
        stock: Any = self.protocol.protocol
        assert self._task_group._nursery is not None
        nursery = self._task_group._nursery
        self.protocol.protocol = _HTTP1Only(
            *(stock.app, stock.config, stock.context, _Apps(nursery), stock.connection_state),  # type: ignore[arg-type]
            *(stock.ssl, stock.client, stock.server, stock.send),
        )
        await super()._read_data()
        # The peer has gone, so a `wait` need not go on. Writes run in threads, which finish.
        nursery.cancel_scope.cancel()

    async def protocol_send(self, event: Event) -> None:
        if not isinstance(event, RawData):
            await super().protocol_send(event)
        elif event.data:
            try:
                with trio.fail_after(SEND_SECONDS):
                    async with self.send_lock:
                        await self.stream.send_all(event.data)
            except (trio.TooSlowError, trio.BrokenResourceError, trio.ClosedResourceError):
                await super().protocol_send(Closed())


class _HTTP1Only(H11Protocol):
    async def _check_protocol(self, event: h11.Request) -> None:
        """Never switch to HTTP/2."""

    async def _create_stream(self, request: h11.Request) -> None:
        if any(name == b"sec-websocket-extensions" for name, _ in request.headers):
            headers = [each for each in request.headers if each[0] != b"sec-websocket-extensions"]
            request = h11.Request(method=request.method, target=request.target, headers=headers)
        await super()._create_stream(request)

    async def _handle_events(self) -> None:
        await super()._handle_events()
        # Hypercorn sends the close frame, and then goes on adding to the oversized message.
        if isinstance(self.stream, WSStream) and self.stream.buffer.length > MAX_FRAME_BYTES:
            await self.send(Closed())


class _Apps:
    """Starts the app for each request, and stops feeding one that has returned."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    async def spawn_app(
        self, app: Any, config: Config, scope: Any, send: Any
    ) -> Callable[[Message], Awaitable[None]]:
        sender, receiver = trio.open_memory_channel[Any](_APP_QUEUE_SIZE)

        async def app_then_close(scope: Scope, *rest: Any) -> None:
            with receiver:
                await app(scope, *rest)

        async def feed(message: Message) -> None:
            with contextlib.suppress(trio.BrokenResourceError):
                try:
                    sender.send_nowait(message)
                except trio.WouldBlock:
                    if message["type"].endswith(".disconnect"):
                        # The app's own task may be the caller, and would wait for itself.
                        self._nursery.start_soon(feed_later, message)
                    else:
                        await sender.send(message)

        async def feed_later(message: Message) -> None:
            with contextlib.suppress(trio.BrokenResourceError):
                await sender.send(message)

        self._nursery.start_soon(
            run_app,
            *(app_then_close, config, scope, receiver.receive, send),
            *(trio.to_thread.run_sync, trio.from_thread.run),
        )
        return feed
