"""The WebSockets that a node opens to its hub, and what each way of failing means."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from urllib.parse import urlsplit

import attrs
import trio
from trio_websocket import (
    ConnectionClosed,
    ConnectionRejected,
    WebSocketConnection,
    wrap_client_stream,
)

from shadowclone_hub.base.certificates import tls_context
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.frames import MAX_FRAME_BYTES, CloseCode, HubLocked, ShutOut, Socket
from shadowclone_hub.link.link_file import Membership
from shadowclone_hub.link.protocol import LINK_PATH, STREAM_PATH, TICKET_HEADER

log = logging.getLogger(__name__)

DIAL_SECONDS = 15
# The library's own 4 KiB would take a turn of the loop for each of a stream's many reads.
_READ_BYTES = 256 * 1024
_HINTS = {403: ", not on its allowlist", 423: ", locked", 426: ", its proxy drops WebSockets"}


class LinkDown(trio.BrokenResourceError):
    """The link could not be opened, or has ended. Dialling again may fix it."""


@contextlib.asynccontextmanager
async def dial_hub(membership: Membership, ticket: Secret | None = None) -> AsyncIterator[Socket]:
    """Open the link's WebSocket or, with the hub's `ticket`, one for streams."""
    # The socket is ours because trio-websocket, left to itself, reports a bad certificate as a
    # timeout, and leaves the socket of a rejected or broken link open.
    with contextlib.ExitStack() as sockets:
        try:
            async with trio.open_nursery() as nursery:
                connection = await _connect(membership, ticket, nursery, sockets)
                if ticket is None:
                    log.info("linked to %s as %s", membership.url, membership.name)
                yield _HubSocket(connection, membership.name)
                nursery.cancel_scope.cancel()
        except* ConnectionRejected as rejections:
            raise _meaning(rejections.exceptions[0], membership) from None


async def _connect(
    membership: Membership,
    ticket: Secret | None,
    nursery: trio.Nursery,
    sockets: contextlib.ExitStack,
) -> WebSocketConnection:
    """Open a connection and do its handshakes. `sockets` closes it later."""
    url = urlsplit(membership.url)
    host = url.hostname or ""
    secure = url.scheme == "https"
    headers = [(b"Authorization", f"Bearer {membership.token.reveal()}".encode())]
    if ticket is not None:
        headers.append((TICKET_HEADER.encode(), ticket.reveal().encode()))
    try:
        with trio.fail_after(DIAL_SECONDS):
            plain = await trio.open_tcp_stream(host, url.port or (443 if secure else 80))
            sockets.enter_context(plain.socket)
            return await wrap_client_stream(
                nursery,
                await _encrypted(plain, host) if secure else plain,
                url.netloc,
                LINK_PATH if ticket is None else STREAM_PATH,
                extra_headers=headers,
                max_message_size=MAX_FRAME_BYTES,
                receive_buffer_size=_READ_BYTES,
            )
    except trio.TooSlowError:
        raise LinkDown(f"{membership.url} did not answer in {DIAL_SECONDS} s") from None
    except (OSError, trio.BrokenResourceError) as error:
        raise LinkDown(f"{membership.url} is out of reach: {error.__cause__ or error}") from None


async def _encrypted(plain: trio.SocketStream, host: str) -> trio.SSLStream[trio.SocketStream]:
    context = await tls_context()
    stream = trio.SSLStream(plain, context, server_hostname=host, https_compatible=True)
    await stream.do_handshake()
    return stream


def _meaning(rejection: BaseException, membership: Membership) -> Exception:
    """Turn a rejected dial into `OwnerError` if the node was removed, and else `LinkDown`."""
    assert isinstance(rejection, ConnectionRejected)
    url = membership.url
    status = rejection.status_code
    challenge = dict(rejection.headers).get(b"www-authenticate", b"")
    # A proxy or a captive portal may say 401 too, and that passes.
    if status == 401 and b"shadowclone-hub" in challenge:
        if membership.pool:
            return OwnerError(
                f"The hub at {url} no longer knows this member of {membership.pool}. With the "
                "pool's present secret, `shadowclone-hub link --config FILE` joins it anew."
            )
        return OwnerError(
            f"The hub at {url} no longer knows this node. Run `shadowclone-hub leave`, and join "
            "again with a code from `shadowclone-hub pair --node`."
        )
    kind = HubLocked if status == 423 else LinkDown
    return kind(f"{url} answered {status}{_HINTS.get(status, '')}")


@attrs.frozen
class _HubSocket:
    """A `Socket` whose errors say what the hub's way of closing it means."""

    _connection: WebSocketConnection
    _name: str

    async def send(self, message: str | bytes) -> None:
        with self._explained():
            await self._connection.send_message(message)

    async def receive(self) -> str | bytes:
        with self._explained():
            return await self._connection.get_message()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ConnectionClosed as closed:
            if closed.reason and closed.reason.code == CloseCode.REPLACED:
                raise OwnerError(
                    f"Another link of the node {self._name} has taken over. Run one `link` for "
                    "each home, and join each machine under its own name."
                ) from None
            said = closed.reason and closed.reason.reason
            if closed.reason and closed.reason.code == CloseCode.UNKNOWN_PROTOCOL:
                raise LinkDown(
                    f"the hub runs another release and says: {said}. "
                    "`shadowclone-hub doctor` names the machine to upgrade"
                ) from None
            if closed.reason and closed.reason.code == CloseCode.NOT_ALLOWED:
                raise ShutOut(f"the hub closed it: {said}") from None
            raise LinkDown(f"the hub closed it: {said}" if said else "it broke off") from None
