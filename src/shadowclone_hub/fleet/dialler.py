"""Keeps a node's link open: dials the hub, and dials again for ever."""

import contextlib
import logging
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NoReturn

import attrs
import trio
import trio_websocket
from trio_websocket import ConnectionClosed, ConnectionRejected, HandshakeError

from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.fleet.frames import MAX_FRAME_BYTES, CloseCode, Closing, Socket
from shadowclone_hub.fleet.link_file import Membership
from shadowclone_hub.fleet.responder import Responder
from shadowclone_hub.tools.node import Machine

log = logging.getLogger(__name__)

FIRST_DELAY_SECONDS = 1
LAST_DELAY_SECONDS = 60
_DIAL_SECONDS = 20
# A link that lasted this long was a good one, so the delays begin again.
_STEADY_SECONDS = 10
_SLEEP_SECONDS = 10

Dial = Callable[[], AbstractAsyncContextManager[Socket]]


class LinkDown(Exception):
    """The link could not be opened, or has ended. Dialling again may mend it."""


async def keep_linked(machine: Machine, dial: Dial, clock: Clock = utc_now) -> NoReturn:
    """Raises `OwnerError` when the hub no longer wants this node."""
    async with trio.open_nursery() as calls:
        try:
            while True:
                await _until_waking(lambda: _redial(machine, dial, calls), clock)
                log.info("this machine woke up; dialling again")
        except OwnerError as error:
            unwanted = error
            calls.cancel_scope.cancel()
    raise unwanted


def websocket_dial(membership: Membership) -> Dial:
    url = membership.url.replace("http", "ws", 1) + "/nodes/link"
    context = ssl.create_default_context() if url.startswith("wss") else None
    authorization = (b"Authorization", f"Bearer {membership.token.reveal()}".encode())

    @contextlib.asynccontextmanager
    async def dial() -> AsyncIterator[Socket]:
        try:
            async with trio_websocket.open_websocket_url(
                url,
                context,
                extra_headers=[authorization],
                max_message_size=MAX_FRAME_BYTES,
                connect_timeout=_DIAL_SECONDS,
                disconnect_timeout=1,
            ) as connection:
                log.info("linked to %s as %s", membership.url, membership.name)
                yield _WebSocket(connection)
        except Exception as error:
            raise _meaning(_first_cause(error), membership) from None

    return dial


@attrs.frozen
class _WebSocket:
    connection: trio_websocket.WebSocketConnection

    async def send(self, text: str) -> None:
        await self.connection.send_message(text)

    async def receive(self) -> str | bytes:
        return await self.connection.get_message()


async def _redial(machine: Machine, dial: Dial, calls: trio.Nursery) -> NoReturn:
    ceiling: float = FIRST_DELAY_SECONDS
    last_cause = None
    while True:
        began, cause = trio.current_time(), None
        try:
            async with dial() as socket:
                last_cause = None
                await Responder(machine, socket, calls).run()
        except Exception as error:
            if isinstance(first := _first_cause(error), OwnerError):
                raise first from None
            cause = str(first)
        if last_cause is None and trio.current_time() - began >= _STEADY_SECONDS:
            ceiling = FIRST_DELAY_SECONDS
        if cause != last_cause:
            log.warning("the link is down (%s); dialling until it is back", cause)
        last_cause, ceiling = cause, min(ceiling * 2, LAST_DELAY_SECONDS)
        await trio.sleep(random.uniform(ceiling / 2, ceiling))


async def _until_waking(work: Callable[[], Awaitable[object]], clock: Clock) -> None:
    """Run `work` until the machine wakes from sleep, which trio's clock does not count."""

    async def watch() -> None:
        slept = 0.0
        while slept < _SLEEP_SECONDS:
            wall, awake = clock(), trio.current_time()
            await trio.sleep(1)
            slept = (clock() - wall).total_seconds() - (trio.current_time() - awake)
        nursery.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            await work()
    except ExceptionGroup as group:
        raise _first_cause(group) from None


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _meaning(error: BaseException, membership: Membership) -> Exception:
    match error:
        case ConnectionRejected() if _is_hubs_own_401(error):
            return OwnerError(
                f"The hub at {membership.url} no longer knows this node. Run `shadowclone-hub "
                "leave`, and join again with a code from `shadowclone-hub pair --node`."
            )
        case ConnectionClosed(reason=reason) if reason and reason.code == CloseCode.REPLACED:
            return OwnerError(
                f"Another link of the node {membership.name} has taken over. Run one `link` for "
                "each home, and join each machine under its own name."
            )
        case ConnectionRejected(status_code=status):
            hint = {403: ", not on its allowlist", 423: ", locked"}.get(status, "")
            return LinkDown(f"{membership.url} answered {status}{hint}")
        case ConnectionClosed(reason=reason) if reason:
            return LinkDown(f"closed with {reason.code}: {reason.reason or reason.name}")
        case HandshakeError():
            return LinkDown(f"{membership.url} is out of reach: {error.__cause__ or 'timed out'}")
        case Closing():
            return LinkDown(error.reason)
        case _:
            return LinkDown(f"{type(error).__name__}: {error}")


def _is_hubs_own_401(rejection: ConnectionRejected) -> bool:
    """A proxy or a captive portal may say 401 too, and that passes."""
    challenge = {name.lower(): value for name, value in rejection.headers}.get(b"www-authenticate")
    return rejection.status_code == 401 and b"shadowclone-hub" in (challenge or b"")
