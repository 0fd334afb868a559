"""The shop's only ways out: an HTTP proxy, and the loopback ports that the owner named.

It runs in the runner, on sockets that listen inside the shop. A command may send it anything.
"""

import collections
import contextlib
import functools
import math
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence

import attrs
import h11
import trio

from shadowclone_hub.base.certificates import tls_context
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.sandbox.hosts import (
    Address,
    Target,
    Upstream,
    as_address,
    is_allowed,
    parse_target,
    reachable,
    upstream_for,
)
from shadowclone_hub.sandbox.policy import Ask, Policy

MOST_CONNECTIONS = 256  # at once; further ones wait
MOST_LOOKUPS = 32  # at once; further ones wait
MOST_HOSTS = 100  # that are asked about or listed as refused
MOST_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 60
CONNECT_SECONDS = 30
_NEXT_ADDRESS_SECONDS = 0.25
_URL = re.compile(r"http://([^/?#]+)([^#]*)", re.IGNORECASE)
_NOT_FORWARDED = (b"host", b"connection", b"keep-alive", b"upgrade")
_BROKEN = (OSError, trio.BrokenResourceError, trio.TooSlowError, h11.ProtocolError)

Stream = trio.abc.Stream


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason

    def response(self) -> bytes:
        """npm and pip print the reason phrase, and curl prints the body."""
        text = one_line(self.reason, 700).encode("ascii", "replace")
        head = b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n"
        return head % (self.status, text, len(text) + 1) + b"Connection: close\r\n\r\n%s\n" % text


@attrs.define
class _Question:
    answered: trio.Event = attrs.Factory(trio.Event)
    allowed: bool = False


class Proxy:
    def __init__(self, policy: Policy, ask: Ask | None, nursery: trio.Nursery) -> None:
        self.refused: list[str] = []
        self._policy, self._ask, self._nursery = policy, ask, nursery
        self._questions: dict[str, _Question] = {}
        self._waiting = collections.Counter[str]()
        self._in_use = 0
        self._last_use = -math.inf
        self._room = trio.Semaphore(MOST_CONNECTIONS)
        # A lookup cannot be cancelled, so slow ones must not take the threads that a save needs.
        self._lookups = trio.CapacityLimiter(MOST_LOOKUPS)

    def gave_up_on(self, host: str) -> bool:
        return not self._waiting[host]

    def was_used_since(self, time: float) -> bool:
        return self._in_use > 0 or self._last_use >= time

    async def serve_http(self, listener: trio.SocketListener) -> None:
        await self._serve(listener, self._handle_request)

    async def serve_port(self, listener: trio.SocketListener, port: int) -> None:
        await self._serve(listener, functools.partial(self._handle_port, port))

    async def _serve(
        self, listener: trio.SocketListener, handle: Callable[[Stream], Awaitable[None]]
    ) -> None:
        async def attend(client: Stream) -> None:
            try:
                await handle(client)
            except* _BROKEN:
                pass  # that connection's own affair
            finally:
                self._room.release()
                await trio.aclose_forcefully(client)

        async with listener, trio.open_nursery() as nursery:
            while True:
                await trio.lowlevel.wait_readable(listener.socket)
                await self._room.acquire()
                try:
                    nursery.start_soon(attend, await listener.accept())
                except BaseException as error:
                    self._room.release()
                    if not isinstance(error, OSError):
                        raise
                    await trio.sleep(0.1)  # out of descriptors, for now

    async def _handle_port(self, port: int, client: Stream) -> None:
        try:
            server = await _connect_to_any(["127.0.0.1", "::1"], port)
        except OSError:
            self._note(f"port {port}, on which nothing listens (start its server)")
        else:
            with self._counted_as_use():
                async with server:
                    await _splice(client, server)

    async def _handle_request(self, client: Stream) -> None:
        parser = h11.Connection(h11.SERVER, MOST_HEAD_BYTES)
        try:
            request, target, path = await _read_request(parser, client)
            await self._require_permission(target.host, parser, client)
            with self._counted_as_use():
                server, upstream = await self._connect(target, tunnel=path is None)
        except _Refusal as refusal:
            await client.send_all(refusal.response())
            return
        with self._counted_as_use():
            async with _closing(server):
                if path is None:
                    await client.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    await server.send_all(parser.trailing_data[0])
                    await _splice(client, server)
                else:
                    rewritten = _rewritten(request, target, path, upstream)
                    await _forward(rewritten, parser, client, server)

    @contextlib.contextmanager
    def _counted_as_use(self) -> Iterator[None]:
        self._in_use += 1
        try:
            yield
        finally:
            self._in_use -= 1
            self._last_use = trio.current_time()

    async def _require_permission(self, host: str, parser: h11.Connection, client: Stream) -> None:
        """Before any lookup, since a name sent to DNS already carries data out."""
        if is_allowed(host, self._policy.allow_hosts):
            return
        if self._ask and host not in self._questions and len(self._questions) < MOST_HOSTS:
            self._questions[host] = _Question()
            self._nursery.start_soon(self._put_question, self._ask, host)
        if question := self._questions.get(host):
            with self._counted_as_waiting(host):
                await _wait_unless_gone(question.answered, parser, client)
            if question.allowed:
                return
        self._note(f"the host {host} (--allow-host {host})")
        raise _Refusal(403, f"The sandbox does not allow {host}. It needs --allow-host {host}")

    async def _put_question(self, ask: Ask, host: str) -> None:
        question = self._questions[host]
        question.allowed = await ask(host)
        if question.allowed:  # whoever asked may have given up, and try again later
            self._last_use = trio.current_time()
        question.answered.set()

    @contextlib.contextmanager
    def _counted_as_waiting(self, host: str) -> Iterator[None]:
        self._waiting[host] += 1
        try:
            yield
        finally:
            self._waiting[host] -= 1

    async def _connect(self, target: Target, *, tunnel: bool) -> tuple[Stream, Upstream | None]:
        """Only to addresses that were checked, so a second lookup cannot swap them."""
        try:
            upstream = upstream_for(target, "https" if tunnel else "http", self._policy.environ)
            with trio.fail_after(CONNECT_SECONDS):
                found = await self._resolve(target.host)
                usable = reachable(target.host, found, self._policy.allow_hosts)
                # The owner's proxy picks an address by itself, so all must be usable.
                if usable != found and (upstream or not usable):
                    raise self._private(target.host)
                if upstream:
                    stream = await self._reach(upstream.target)
                    return await _through(stream, upstream, target if tunnel else None), upstream
                if not found:
                    raise OSError("its name does not resolve")
                return await _connect_to_any(list(map(str, usable)), target.port), None
        except (*_BROKEN, OwnerError) as error:
            cause = str(error) or error.__cause__ or "no answer"
            raise _Refusal(502, f"The sandbox cannot reach {target}: {cause}") from error

    async def _reach(self, upstream: Target) -> Stream:
        if not (found := await self._resolve(upstream.host)):
            raise OSError("the name of the node's proxy does not resolve")
        return await _connect_to_any(list(map(str, found)), upstream.port)

    async def _resolve(self, host: str) -> list[Address]:
        if address := as_address(host):
            return [address]
        look_up = functools.partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        try:
            found = await trio.to_thread.run_sync(
                look_up, abandon_on_cancel=True, limiter=self._lookups
            )
        except (socket.gaierror, UnicodeError):
            return []
        return list(dict.fromkeys(filter(None, (as_address(str(entry[4][0])) for entry in found))))

    def _private(self, host: str) -> _Refusal:
        self._note(f"the host {host}, whose address is private (--allow-host {host})")
        return _Refusal(403, f"{host} has a private address. It needs --allow-host {host}")

    def _note(self, phrase: str) -> None:
        if len(self.refused) >= MOST_HOSTS:
            phrase = f"more hosts than these {MOST_HOSTS}"
        if phrase not in self.refused:
            self.refused.append(phrase)


async def _next_event(parser: h11.Connection, stream: Stream, most_bytes: int = 65536) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(bytes(await stream.receive_some(most_bytes)))
    return event


async def _read_request(
    parser: h11.Connection, client: Stream
) -> tuple[h11.Request, Target, str | None]:
    """The request, where it goes, and its path unless it asks for a tunnel."""
    try:
        with trio.fail_after(HEAD_SECONDS):
            request = await _next_event(parser, client, 4096)
    except h11.RemoteProtocolError as error:
        raise _Refusal(error.error_status_hint, "The proxy cannot read this request") from error
    if isinstance(request, h11.Request):
        text = request.target.decode("latin-1")
        if request.method == b"CONNECT":
            if target := parse_target(text):
                return request, target, None
        elif (url := _URL.fullmatch(text)) and (target := parse_target(url[1], 80)):
            return request, target, url[2] if url[2].startswith("/") else f"/{url[2]}"
    raise _Refusal(400, "The proxy takes CONNECT HOST:PORT, or a request for an http:// URL")


async def _wait_unless_gone(event: trio.Event, parser: h11.Connection, client: Stream) -> None:
    async def watch() -> None:
        while len(parser.trailing_data[0]) < MOST_HEAD_BYTES:
            if not (data := await client.receive_some()):
                raise trio.BrokenResourceError
            parser.receive_data(bytes(data))

    if not event.is_set():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            await event.wait()
            nursery.cancel_scope.cancel()


async def _connect_to_any(addresses: Sequence[str], port: int) -> Stream:
    """The first that answers. One that stays silent, as IPv6 may, does not hold up the next."""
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
            nursery.start_soon(attempt, address, failed := trio.Event())
            with trio.move_on_after(_NEXT_ADDRESS_SECONDS):
                await failed.wait()
    for spare in streams[1:]:
        await trio.aclose_forcefully(spare)
    if not streams:
        raise errors[0]
    return streams[0]


async def _through(stream: Stream, upstream: Upstream, tunnel_to: Target | None) -> Stream:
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
            answer = await _next_event(parser, stream, 1)
            if not isinstance(answer, h11.Response) or answer.status_code // 100 != 2:
                raise OSError(
                    f"the node's proxy answered {getattr(answer, 'status_code', 'nothing')}"
                )
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    return stream


def _rewritten(
    request: h11.Request, target: Target, path: str, upstream: Upstream | None
) -> h11.Request:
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


async def _forward(
    request: h11.Request, parser: h11.Connection, client: Stream, server: Stream
) -> None:
    """Exactly one request: a second on the same connection could name another host."""

    async def send() -> None:
        writer = h11.Connection(h11.CLIENT)
        await server.send_all(writer.send(request) or b"")
        while isinstance(event := await _next_event(parser, client), h11.Data):
            await server.send_all(writer.send(event) or b"")
        await server.send_all(writer.send(h11.EndOfMessage()) or b"")
        await client.receive_some()  # it has gone, or it tries to use the connection again
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send)
        async for data in server:
            await client.send_all(data)
        nursery.cancel_scope.cancel()


async def _splice(one: Stream, other: Stream) -> None:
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
async def _closing(stream: Stream) -> AsyncIterator[None]:
    """Without TLS's farewell, which could wait for ever."""
    try:
        yield
    finally:
        await trio.aclose_forcefully(stream)
