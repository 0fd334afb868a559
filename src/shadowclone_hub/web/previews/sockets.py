"""Passes a browser's WebSocket to an app, message by message, as hot reload needs."""

import contextlib

import trio
from trio_websocket import (
    ConnectionClosed,
    ConnectionRejected,
    WebSocketConnection,
    wrap_client_stream,
)

from shadowclone_hub.link.streams import MESSAGE_BYTES
from shadowclone_hub.web.asgi import Reply
from shadowclone_hub.web.previews import notices
from shadowclone_hub.web.previews.visits import Visit

MOST_MESSAGE_BYTES = 8 * 1024 * 1024  # from the app. The server has its own limit for a browser's.
_HANDSHAKE_SECONDS = 30
_GOING_AWAY = 1001
_NEVER_SENT = (1005, 1006, 1015)  # these close codes only say that none came


async def pass_websocket(visit: Visit, app: trio.abc.Stream, port: int) -> Reply | None:
    """Carry messages until either end closes, or return the page for a failed handshake."""
    failure = None
    try:
        async with trio.open_nursery() as nursery:
            with trio.fail_after(_HANDSHAKE_SECONDS):
                connection = await wrap_client_stream(
                    nursery,
                    app,  # type: ignore[arg-type]  # it uses only what every stream has
                    f"localhost:{port}",
                    visit.target.decode("ascii"),
                    subprotocols=visit.scope["subprotocols"],
                    extra_headers=visit.headers_for_the_app(port),
                    message_queue_size=0,
                    max_message_size=MOST_MESSAGE_BYTES,
                    receive_buffer_size=MESSAGE_BYTES,
                )
            accept = {"type": "websocket.accept", "subprotocol": connection.subprotocol}
            await visit.send(accept)
            nursery.start_soon(_to_the_app, visit, connection, nursery.cancel_scope)
            await _to_the_browser(visit, connection)
            nursery.cancel_scope.cancel()
    except* ConnectionRejected:
        failure = notices.bad_answer("It refused the WebSocket.")
    except* Exception:  # the library has many words for a peer that breaks the protocol
        failure = notices.bad_answer("It did not take the WebSocket.")
    return failure


async def _to_the_app(visit: Visit, app: WebSocketConnection, both: trio.CancelScope) -> None:
    with contextlib.suppress(ConnectionClosed):
        while (message := await visit.receive())["type"] != "websocket.disconnect":
            if message["type"] == "websocket.receive":
                text = message["text"]
                await app.send_message(message["bytes"] if text is None else text)
        both.cancel()


async def _to_the_browser(visit: Visit, app: WebSocketConnection) -> None:
    try:
        while True:
            message = await app.get_message()
            kind = "text" if isinstance(message, str) else "bytes"
            await visit.send({"type": "websocket.send", kind: message})
    except ConnectionClosed as closed:
        reason = closed.reason
        code = _GOING_AWAY if reason is None or reason.code in _NEVER_SENT else reason.code
        words = reason.reason if reason else None
        await visit.send({"type": "websocket.close", "code": code, "reason": words})
