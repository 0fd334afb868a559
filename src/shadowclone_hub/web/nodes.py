"""How a machine joins (/nodes/pair), stays linked (/nodes/link) and leaves (/nodes/leave)."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import trio
from quart import Blueprint, Response, websocket

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.errors import Denial, OAuthError
from shadowclone_hub.auth.sources import is_allowed
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE, HubSettings
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.fleet.links import Peer
from shadowclone_hub.link.frames import CloseCode, Closing
from shadowclone_hub.web.asgi import Message, Receive, Reply, Scope, Visitor, note_sign_in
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


def node_routes(authority: Authority, fleet: Fleet) -> Blueprint:
    routes = Blueprint("nodes", __name__)

    @routes.post("/nodes/pair")
    async def pair() -> Response | tuple[dict[str, str], int]:
        body = await json_object("invalid_request")
        code, name = body.get("code"), body.get("name")
        if not isinstance(name, str) or not NODE_NAME.fullmatch(name):
            raise OAuthError("invalid_request", f"name must be {NODE_NAME_RULE}.")
        if not isinstance(code, str):
            raise OAuthError("invalid_request", "code must be a string.")
        match await queued_write(
            authority.nodes.join, Secret(code), name, fleet.own_name, visitor().source
        ):
            case Secret() as token:
                return {"name": name, "token": token.reveal()}, 201
            case Denial.NAME_TAKEN as denial:
                return respond(Reply.error(409, "name_taken", denial.value))
            case Denial.TOO_MANY_WRONG_CODES as denial:
                wait = {"Retry-After": str(seconds_barred(authority.pairing))}
                return respond(Reply.error(429, "too_many_requests", denial.value, wait))
            case denial:
                advice = " Get a new one with `shadowclone-hub pair --node`."
                raise OAuthError("invalid_grant", denial.value + advice * denial.needs_new_code)

    @routes.post("/nodes/leave")
    async def leave() -> Response | dict[str, str]:
        token = visitor().token
        name = authority.nodes.name_of(token) if token else None
        if token is None or name is None:
            return respond(_NOT_A_NODE)
        await queued_write(authority.nodes.leave, token)
        return {"left": name}

    @routes.websocket("/nodes/link")
    async def link() -> Response | None:
        scope: Mapping[str, Any] = websocket.scope
        dialler = Visitor.of(scope)
        name = authority.nodes.name_of(dialler.token) if dialler.token else None
        if dialler.token is None or name is None:
            return respond(_NOT_A_NODE)
        note_sign_in(scope)

        def is_admitted(settings: HubSettings) -> bool:
            return not settings.locked and is_allowed(dialler.address, settings.allow)

        await websocket.accept()
        socket = _NodeSocket(scope[_ROOM])
        closing = await fleet.links.serve(Peer(name, dialler.token.digest, is_admitted), socket)
        await websocket.close(closing.code, closing.reason)
        return None

    @routes.get("/nodes/link")
    async def link_without_upgrade() -> Response:
        token = visitor().token
        if token is None or authority.nodes.name_of(token) is None:
            return respond(_NOT_A_NODE)
        advice = "This is a WebSocket. Make the proxy pass the Upgrade header on."
        return respond(Reply.error(426, "upgrade_required", advice, {"Upgrade": "websocket"}))

    return routes


def with_backpressure(scope: Scope, receive: Receive) -> Receive:
    """Quart 0.23 queues a WebSocket's frames without bound. Give it only what the link takes."""
    room = scope[_ROOM] = trio.Semaphore(_UNREAD_FRAMES)

    async def receive_into_room() -> Message:
        message = await receive()
        if message["type"] == "websocket.receive":
            await room.acquire()
        return message

    return receive_into_room


@attrs.frozen
class _NodeSocket:
    _room: trio.Semaphore

    async def send(self, text: str) -> None:
        with _loss_as_closing():
            await websocket.send(text)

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
