"""Carrying a command's bytes to a server and back, once the proxy has allowed that."""

import contextlib
from collections.abc import AsyncIterator, Sequence

import h11
import trio

from shadowclone_hub.base.certificates import tls_context
from shadowclone_hub.sandbox.hosts import Target, Upstream

MOST_HEAD_BYTES = 64 * 1024
_NEXT_ADDRESS_SECONDS = 0.25
_NOT_FORWARDED = (b"host", b"connection", b"keep-alive", b"upgrade")

Stream = trio.abc.Stream


async def next_event(parser: h11.Connection, stream: Stream, most_bytes: int = 65536) -> object:
    """Read from a stream until the parser has an event, and return that."""
    while True:
        event = parser.next_event()
        if event is not h11.NEED_DATA:
            return event
        parser.receive_data(bytes(await stream.receive_some(most_bytes)))


async def connect_to_any(addresses: Sequence[str], port: int) -> Stream:
    """Connect to the first address that answers.

    One that stays silent, as IPv6 may, does not hold up the next.
    """
    streams: list[Stream] = []
    errors: list[OSError] = []

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            streams.append(await trio.open_tcp_stream(address, port))
            nursery.cancel_scope.cancel()
        except OSError as error:
            errors.append(error)
            failed.set()

    async with trio.open_nursery() as nursery:
        for address in addresses:
            failed = trio.Event()
            nursery.start_soon(attempt, address, failed)
            with trio.move_on_after(_NEXT_ADDRESS_SECONDS):
                await failed.wait()
    for spare in streams[1:]:
        await trio.aclose_forcefully(spare)
    if not streams:
        raise errors[0]
    return streams[0]


async def through_upstream(stream: Stream, upstream: Upstream, tunnel_to: Target | None) -> Stream:
    """Set up a connection to the owner's proxy: TLS if it needs that, and a tunnel if wanted."""
    try:
        if upstream.tls:
            context = await tls_context()
            name = upstream.target.host
            stream = trio.SSLStream(stream, context, server_hostname=name, https_compatible=True)
        if tunnel_to:
            parser = h11.Connection(h11.CLIENT, MOST_HEAD_BYTES)
            headers = [("Host", str(tunnel_to)), *upstream.headers]
            request = h11.Request(method="CONNECT", target=str(tunnel_to), headers=headers)
            await stream.send_all(parser.send(request) or b"")
            # Byte by byte, since what follows the head belongs to the tunnel.
            answer = await next_event(parser, stream, 1)
            if not isinstance(answer, h11.Response) or answer.status_code // 100 != 2:
                raise OSError(
                    f"the node's proxy answered {getattr(answer, 'status_code', 'nothing')}"
                )
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    return stream


def rewritten_request(
    request: h11.Request, target: Target, path: str, upstream: Upstream | None
) -> h11.Request:
    """Return the request to send on, with our own Host and without the headers for a proxy."""
    host = str(target).removesuffix(":80")
    own = [("Host", host), ("Connection", "close"), *(upstream.headers if upstream else ())]
    dropped = {*_NOT_FORWARDED}
    if any(name == b"transfer-encoding" for name, _ in request.headers):
        dropped.add(b"content-length")  # with both, a body could pass for a second request
    kept = [
        (name, value)
        for name, value in request.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]
    return h11.Request(
        method=request.method,
        target=f"http://{host}{path}" if upstream else path,
        headers=[*((name.encode(), value.encode()) for name, value in own), *kept],
    )


async def forward_request(
    request: h11.Request, parser: h11.Connection, client: Stream, server: Stream
) -> None:
    """Pass on one request and its answer. A second on this connection could name another host."""

    async def send() -> None:
        writer = h11.Connection(h11.CLIENT)
        await server.send_all(writer.send(request) or b"")
        event = await next_event(parser, client)
        while isinstance(event, h11.Data):
            await server.send_all(writer.send(event) or b"")
            event = await next_event(parser, client)
        await server.send_all(writer.send(h11.EndOfMessage()) or b"")
        await client.receive_some()  # it has gone, or it tries to use the connection again
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send)
        async for data in server:
            await client.send_all(data)
        nursery.cancel_scope.cancel()


async def splice(one: Stream, other: Stream) -> None:
    """Copy bytes both ways between two streams, until both have ended."""

    async def pump(source: Stream, sink: Stream) -> None:
        async for data in source:
            await sink.send_all(data)
        if isinstance(sink, trio.abc.HalfCloseableStream):
            await sink.send_eof()
        else:
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(pump, one, other)
        nursery.start_soon(pump, other, one)


@contextlib.asynccontextmanager
async def closing(stream: Stream) -> AsyncIterator[None]:
    """Close a stream on leaving, without TLS's farewell, which could wait for ever."""
    try:
        yield
    finally:
        await trio.aclose_forcefully(stream)
