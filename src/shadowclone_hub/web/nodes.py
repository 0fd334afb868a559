"""The routes by which a machine joins, stays linked, dials streams and leaves."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import trio
from quart import Blueprint, Response, websocket

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.errors import Denial, OAuthError
from shadowclone_hub.auth.sources import is_allowed
from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE, HubSettings
from shadowclone_hub.fleet.contact import Peer
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.link.frames import CloseCode, Closing
from shadowclone_hub.link.protocol import LINK_PATH, STREAM_PATH, TICKET_HEADER
from shadowclone_hub.web.asgi import Message, Receive, Reply, Scope, Visitor, note_sign_in
from shadowclone_hub.web.pages import wait_in_words
from shadowclone_hub.web.requests import json_object, respond, seconds_barred, visitor
from shadowclone_hub.web.write_queue import queued_write

_ROOM = "shadowclone.room"
_UNREAD_FRAMES = 2
_NOT_A_NODE = Reply.error(
    401,
    "invalid_token",
    "This is not the token of a joined node. Run `shadowclone-hub join` with a new code.",
    {"WWW-Authenticate": 'Bearer realm="shadowclone-hub", error="invalid_token"'},
)
_NO_TICKET = Reply.error(
    410, "invalid_ticket", "The hub has not asked this node for a stream with that ticket."
)


def node_routes(authority: Authority, fleet: Fleet) -> Blueprint:
    """Make the routes under /nodes, apart from the one for a forwarder's calls."""
    routes = Blueprint("nodes", __name__)

    @routes.post("/nodes/code")
    async def pool_code() -> Response | tuple[dict[str, str], int]:
        """Trade a pool's secret for a node code."""
        body = await json_object("invalid_request")
        name = _name_in(body)
        secret = _secret_in(body, "secret")
        pool = authority.pools.with_secret(secret)
        if pool and not pool.admits(name):
            names = f"The pool's names are {pool.name}-0 to {pool.last_name}."
            return respond(Reply.error(409, "name_not_in_pool", names))
        minted = await queued_write(authority.pools.mint_code, secret, name) if pool else None
        if minted is None:
            raise OAuthError("invalid_grant", "No pool has that secret.")
        code, expiry = minted
        return {"code": code.reveal(), "expires_at": format_time(expiry)}, 201

    @routes.post("/nodes/pair")
    async def pair() -> Response | tuple[dict[str, str], int]:
        """Trade a node code for a node token."""
        body = await json_object("invalid_request")
        name = _name_in(body)
        code = _secret_in(body, "code")
        join = functools.partial(authority.nodes.join, is_online=fleet.is_online(name))
        match await queued_write(join, code, name, fleet.own_name, visitor().source):
            case Secret() as token:
                node = authority.nodes.find(token)
                pool = {"pool": node.pool} if node and node.pool else {}
                return {"name": name, "token": token.reveal(), **pool}, 201
            case Denial.NAME_TAKEN as denial:
                return respond(Reply.error(409, "name_taken", denial.value))
            case Denial.TOO_MANY_WRONG_CODES as denial:
                wait = {"Retry-After": str(seconds_barred(authority.pairing))}
                return respond(Reply.error(429, "too_many_requests", denial.value, wait))
            case denial:
                description = denial.value
                if barred := authority.pairing.barred_for(visitor().source):
                    description = f"{wait_in_words(barred.total_seconds())} {description}"
                if denial.needs_new_code:
                    description += " Get a new one with `shadowclone-hub pair --node`."
                raise OAuthError("invalid_grant", description)

    @routes.post("/nodes/leave")
    async def leave() -> Response | dict[str, str]:
        """Revoke the node token that the request came with."""
        token = visitor().token
        name = authority.nodes.name_of(token) if token else None
        if token is None or name is None:
            return respond(_NOT_A_NODE)
        await queued_write(authority.nodes.leave, token)
        return {"left": name}

    @routes.websocket(LINK_PATH)
    async def link() -> Response | None:
        """Serve a node's link."""
        peer = _dialling_node(authority)
        if peer is None:
            return respond(_NOT_A_NODE)
        closing = await fleet.links.serve(peer, await _accept())
        await websocket.close(closing.code, closing.reason)
        return None

    @routes.websocket(STREAM_PATH)
    async def stream() -> Response | None:
        """Serve a WebSocket that a node has dialled for streams."""
        peer = _dialling_node(authority)
        if peer is None:
            return respond(_NOT_A_NODE)
        invitation = fleet.links.redeem(peer, Secret(websocket.headers.get(TICKET_HEADER, "")))
        if invitation is None:
            return respond(_NO_TICKET)
        closing = await fleet.links.serve_streams(peer, invitation, await _accept())
        await websocket.close(closing.code, closing.reason)
        return None

    @routes.get(LINK_PATH)
    @routes.get(STREAM_PATH)
    async def without_upgrade() -> Response:
        """Tell a node that its proxy has dropped the WebSocket upgrade."""
        token = visitor().token
        if token is None or authority.nodes.name_of(token) is None:
            return respond(_NOT_A_NODE)
        advice = "This is a WebSocket. Make the proxy pass the Upgrade header on."
        return respond(Reply.error(426, "upgrade_required", advice, {"Upgrade": "websocket"}))

    return routes


def _name_in(body: Mapping[str, Any]) -> str:
    name = body.get("name")
    if not isinstance(name, str) or not NODE_NAME.fullmatch(name):
        raise OAuthError("invalid_request", f"name must be {NODE_NAME_RULE}.")
    return name


def _secret_in(body: Mapping[str, Any], key: str) -> Secret:
    text = body.get(key)
    if not isinstance(text, str):
        raise OAuthError("invalid_request", f"{key} must be a string.")
    return Secret(text)


def _dialling_node(authority: Authority) -> Peer | None:
    """Return the node whose token came with this WebSocket, or None for any other caller."""
    dialler = Visitor.of(websocket.scope)
    name = authority.nodes.name_of(dialler.token) if dialler.token else None
    if dialler.token is None or name is None:
        return None
    note_sign_in(websocket.scope)

    def is_admitted(settings: HubSettings) -> bool:
        return not settings.locked and is_allowed(dialler.address, settings.allow)

    return Peer(name, dialler.token.digest, is_admitted)


async def _accept() -> "_NodeSocket":
    scope: Mapping[str, Any] = websocket.scope
    await websocket.accept()
    return _NodeSocket(scope[_ROOM])


def with_backpressure(scope: Scope, receive: Receive) -> Receive:
    """Wrap `receive` so that a WebSocket's messages are taken only as fast as they are read.

    Quart 0.23 would queue them without bound.
    """
    room = trio.Semaphore(_UNREAD_FRAMES)
    scope[_ROOM] = room

    async def receive_into_room() -> Message:
        message = await receive()
        if message["type"] == "websocket.receive":
            await room.acquire()
        return message

    return receive_into_room


@attrs.frozen
class _NodeSocket:
    """The current request's WebSocket, as a `Socket`."""

    _room: trio.Semaphore

    async def send(self, message: str | bytes) -> None:
        with _loss_as_closing():
            await websocket.send(message)

    async def receive(self) -> str | bytes | None:
        with _loss_as_closing():
            message: str | bytes | None = await websocket.receive()
        self._room.release()
        return message


@contextlib.contextmanager
def _loss_as_closing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each release of Quart has its own
        raise Closing(CloseCode.GOING_AWAY, "the connection ended") from error
