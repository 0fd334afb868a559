"""The built-in model: a server on loopback that answers an agent from a script."""

import contextlib
import json
from collections.abc import AsyncIterator, Callable, Iterable

import attrs
import h11
import trio

from shadowclone_hub.agents.driver import Json, UnreadableMessage
from shadowclone_hub.agents.messages import parse_message

LAST_WORDS = "The self-test is over."
_MOST_BYTES = 64 * 1024 * 1024
_IDLE_SECONDS = 60


@attrs.define
class BuiltInModel:
    """A model's API that gives what `answer` says, and keeps all that it is sent."""

    url: str
    answer: Callable[[Json], bytes] = lambda _: b""  # an event stream for each request
    heard: bytearray = attrs.Factory(bytearray)  # the bodies of all requests

    async def serve(self, stream: trio.abc.Stream) -> None:
        """Answer the one request of a connection."""
        connection = h11.Connection(h11.SERVER)
        with contextlib.suppress(h11.ProtocolError, trio.BrokenResourceError):
            with trio.move_on_after(_IDLE_SECONDS):
                status, content = self._respond(await self._receive(connection, stream))
                headers = [("Content-Type", "text/event-stream"), ("Connection", "close")]
                headers.append(("Content-Length", str(len(content))))
                response = h11.Response(status_code=status, headers=headers)
                for event in (response, h11.Data(content), h11.EndOfMessage()):
                    await stream.send_all(connection.send(event) or b"")

    async def _receive(self, connection: h11.Connection, stream: trio.abc.Stream) -> bytes:
        body = bytearray()
        while len(self.heard) + len(body) < _MOST_BYTES:
            match connection.next_event():
                case h11.NEED_DATA:
                    connection.receive_data(bytes(await stream.receive_some()))
                case h11.Data(data=data):
                    body += data
                case h11.EndOfMessage() | h11.ConnectionClosed():
                    break
        self.heard += body
        return bytes(body)

    def _respond(self, body: bytes) -> tuple[int, bytes]:
        try:
            return 200, self.answer(parse_message(body))
        except UnreadableMessage:
            return 404, b""


@contextlib.asynccontextmanager
async def built_in_model() -> AsyncIterator[BuiltInModel]:
    """Serve a `BuiltInModel` on a free port for as long as the block lasts."""
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    model = BuiltInModel(f"http://127.0.0.1:{listener.socket.getsockname()[1]}")
    async with listener, trio.open_nursery() as nursery:
        nursery.start_soon(trio.serve_listeners, model.serve, [listener])
        yield model
        nursery.cancel_scope.cancel()


def event_stream(events: Iterable[Json]) -> bytes:
    """Write a model's answer as server-sent events, each of which is named by its `type`."""
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
