"""The little of ASGI that runs ahead of Quart and the MCP SDK."""

import json
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any, Self

import attrs

from shadowclone_hub.auth.sources import Address, party
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import HubSettings

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

VISITOR = "shadowclone.visitor"
ON_SIGN_IN = "shadowclone.on_sign_in"


@attrs.frozen
class Visitor:
    """What the gate learned about a request that it let in."""

    address: Address
    token: Secret | None
    settings: HubSettings

    @classmethod
    def of(cls, scope: Mapping[str, Any]) -> Self:
        """Return the visitor that the gate put in a request."""
        visitor: Self = scope[VISITOR]
        return visitor

    @property
    def source(self) -> str:
        """What limits count this visitor as."""
        return party(self.address)


@attrs.frozen
class Reply:
    """A whole HTTP response."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = attrs.Factory(dict)
    problem: str | None = None  # of an error: its words, for the page that a browser gets

    @classmethod
    def error(
        cls, status: int, code: str, description: str, headers: Mapping[str, str] | None = None
    ) -> Self:
        """Make a JSON error in OAuth's form."""
        body = json.dumps({"error": code, "error_description": description}).encode()
        return cls(
            status, body, {"Content-Type": "application/json", **(headers or {})}, description
        )

    def with_headers(self, headers: Mapping[str, str]) -> Self:
        """Return a copy that has these headers too, in place of any with the same names."""
        return attrs.evolve(self, headers={**self.headers, **headers})

    async def send(self, scope: Scope, send: Send) -> None:
        """Send this as the answer to a request, or to a WebSocket handshake."""
        kind = "http.response" if scope["type"] == "http" else "websocket.http.response"
        length = {} if self.status == 204 else {"Content-Length": str(len(self.body))}
        headers = encode_headers({**self.headers, **length})
        await send({"type": f"{kind}.start", "status": self.status, "headers": headers})
        await send({"type": f"{kind}.body", "body": self.body})


def note_sign_in(scope: Mapping[str, Any]) -> None:
    """Tell the server that this request has a valid token, so its connection is kept."""
    if on_sign_in := scope.get(ON_SIGN_IN):
        on_sign_in()


def header(scope: Mapping[str, Any], name: bytes) -> str | None:
    """Return a request header. Several of one name are joined with commas, as HTTP defines."""
    values = [value for key, value in scope["headers"] if key == name]
    return b",".join(values).decode("latin-1") if values else None


def replace_headers(scope: Scope, values: Mapping[bytes, bytes | None]) -> None:
    """Set a request's headers. None removes one."""
    others = [each for each in scope["headers"] if each[0] not in values]
    scope["headers"] = others + [each for each in values.items() if each[1] is not None]


def encode_headers(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    """Convert headers to the pairs of bytes that ASGI takes."""
    return [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]


def adding_headers(send: Send, headers: list[tuple[bytes, bytes]]) -> Send:
    """Wrap `send`, so that the response gets these headers too."""

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *headers]
        await send(message)

    return send_with_headers


def replaying(body: bytes, receive: Receive) -> Receive:
    """Wrap `receive`, so that it first hands over a body that was already read."""
    pending: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_again() -> Message:
        return pending.pop() if pending else await receive()

    return receive_again
