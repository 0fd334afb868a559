"""The command sandbox's only ways out: an HTTP proxy, and the loopback ports of --port.

It runs in the runner, on sockets that listen inside the sandbox. A command may send it anything.
This module decides what may pass, and `relay` carries it.
"""

import collections
import contextlib
import functools
import math
import re
import socket
from collections.abc import Awaitable, Callable, Iterator

import attrs
import h11
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.sandbox import relay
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
from shadowclone_hub.sandbox.relay import MOST_HEAD_BYTES, Stream

MOST_CONNECTIONS = 256  # at once; further ones wait
MOST_LOOKUPS = 32  # at once; further ones wait
MOST_HOSTS = 100  # that are asked about or listed as refused
HEAD_SECONDS = 60
CONNECT_SECONDS = 30
_URL = re.compile(r"http://([^/?#]+)([^#]*)", re.IGNORECASE)
_BROKEN = (OSError, trio.BrokenResourceError, trio.TooSlowError, h11.ProtocolError)


class _ErrorResponse(Exception):
    """The proxy's own answer to a request that it does not pass on."""

    def __init__(self, status: int, reason: str) -> None:
        self.status = status
        self.reason = reason

    def response(self) -> bytes:
        """Return it as HTTP. npm and pip print the reason phrase, and curl prints the body."""
        text = one_line(self.reason, 700).encode("ascii", "replace")
        head = b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n"
        return head % (self.status, text, len(text) + 1) + b"Connection: close\r\n\r\n%s\n" % text


@attrs.define
class _Question:
    answered: trio.Event = attrs.Factory(trio.Event)
    allowed: bool = False


class Proxy:
    """Serves one clone's connections, and asks the owner about hosts that are not allowed."""

    def __init__(self, policy: Policy, ask: Ask | None, nursery: trio.Nursery) -> None:
        self.refused: list[str] = []
        self._policy = policy
        self._ask = ask
        self._nursery = nursery
        self._questions: dict[str, _Question] = {}
        self._waiting = collections.Counter[str]()
        self._in_use = 0
        self._last_use = -math.inf
        self._room = trio.Semaphore(MOST_CONNECTIONS)
        # A lookup cannot be cancelled, so slow ones must not take the threads that a save needs.
        self._lookups = trio.CapacityLimiter(MOST_LOOKUPS)

    def gave_up_on(self, host: str) -> bool:
        """Say whether no connection still waits for the owner's answer about this host."""
        return not self._waiting[host]

    def was_used_since(self, time: float) -> bool:
        """Say whether a permitted connection was tried or open since then, by trio's clock."""
        return self._in_use > 0 or self._last_use >= time

    async def serve_http(self, listener: trio.SocketListener) -> None:
        """Serve as an HTTP proxy on a listener, until cancelled."""
        await self._serve(listener, self._handle_request)

    async def serve_port(self, listener: trio.SocketListener, port: int) -> None:
        """Pass a listener's connections to a port of the host's loopback, until cancelled."""
        await self._serve(listener, functools.partial(self._handle_port, port))

    async def _serve(
        self, listener: trio.SocketListener, handle: Callable[[Stream], Awaitable[None]]
    ) -> None:
        """Accept connections while there is room, and handle each in a task of its own."""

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
            server = await relay.connect_to_any(["127.0.0.1", "::1"], port)
        except OSError:
            self._note(f"port {port}, on which nothing listens (start its server)")
        else:
            with self._counted_as_use():
                async with server:
                    await relay.splice(client, server)

    async def _handle_request(self, client: Stream) -> None:
        parser = h11.Connection(h11.SERVER, MOST_HEAD_BYTES)
        try:
            request, target, path = await _read_request(parser, client)
            await self._require_permission(target.host, parser, client)
            with self._counted_as_use():
                server, upstream = await self._connect(target, tunnel=path is None)
        except _ErrorResponse as refusal:
            await client.send_all(refusal.response())
            return
        with self._counted_as_use():
            async with relay.closing(server):
                if path is None:
                    await client.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    await server.send_all(parser.trailing_data[0])
                    await relay.splice(client, server)
                else:
                    rewritten = relay.rewritten_request(request, target, path, upstream)
                    await relay.forward_request(rewritten, parser, client, server)

    @contextlib.contextmanager
    def _counted_as_use(self) -> Iterator[None]:
        self._in_use += 1
        try:
            yield
        finally:
            self._in_use -= 1
            self._last_use = trio.current_time()

    async def _require_permission(self, host: str, parser: h11.Connection, client: Stream) -> None:
        """Refuse a host unless it is allowed or the owner says yes.

        This comes before any lookup, since a name sent to DNS already carries data out.
        """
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
        raise _ErrorResponse(
            403, f"The sandbox does not allow {host}. It needs --allow-host {host}"
        )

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
        """Connect only to addresses that were checked, so that a second lookup cannot swap them."""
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
                    tunnel_to = target if tunnel else None
                    return await relay.through_upstream(stream, upstream, tunnel_to), upstream
                if not found:
                    raise OSError("its name does not resolve")
                return await relay.connect_to_any(list(map(str, usable)), target.port), None
        except (*_BROKEN, OwnerError) as error:
            cause = str(error) or error.__cause__ or "no answer"
            raise _ErrorResponse(502, f"The sandbox cannot reach {target}: {cause}") from error

    async def _reach(self, upstream: Target) -> Stream:
        """Connect to the owner's own proxy."""
        found = await self._resolve(upstream.host)
        if not found:
            raise OSError("the name of the node's proxy does not resolve")
        return await relay.connect_to_any(list(map(str, found)), upstream.port)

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

    def _private(self, host: str) -> _ErrorResponse:
        """Record that a host has a private address, and return the answer that says so."""
        self._note(f"the host {host}, whose address is private (--allow-host {host})")
        return _ErrorResponse(403, f"{host} has a private address. It needs --allow-host {host}")

    def _note(self, phrase: str) -> None:
        """Add a phrase to `refused`, once."""
        if len(self.refused) >= MOST_HOSTS:
            phrase = f"more hosts than these {MOST_HOSTS}"
        if phrase not in self.refused:
            self.refused.append(phrase)


async def _read_request(
    parser: h11.Connection, client: Stream
) -> tuple[h11.Request, Target, str | None]:
    """Read a request. Return it, where it goes, and its path unless it asks for a tunnel."""
    try:
        with trio.fail_after(HEAD_SECONDS):
            request = await relay.next_event(parser, client, 4096)
    except h11.RemoteProtocolError as error:
        raise _ErrorResponse(
            error.error_status_hint, "The proxy cannot read this request"
        ) from error
    if isinstance(request, h11.Request):
        text = request.target.decode("latin-1")
        if request.method == b"CONNECT":
            if target := parse_target(text):
                return request, target, None
        elif url := _URL.fullmatch(text):
            path = url[2] if url[2].startswith("/") else f"/{url[2]}"
            if target := parse_target(url[1], 80):
                return request, target, path
    raise _ErrorResponse(400, "The proxy takes CONNECT HOST:PORT, or a request for an http:// URL")


async def _wait_unless_gone(event: trio.Event, parser: h11.Connection, client: Stream) -> None:
    """Wait for an event, or raise `trio.BrokenResourceError` if the client leaves first."""

    async def watch() -> None:
        while len(parser.trailing_data[0]) < MOST_HEAD_BYTES:
            data = await client.receive_some()
            if not data:
                raise trio.BrokenResourceError
            parser.receive_data(bytes(data))

    if not event.is_set():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            await event.wait()
            nursery.cancel_scope.cancel()
