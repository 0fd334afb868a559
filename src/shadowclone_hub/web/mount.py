"""/mcp: checks the origin and the token, then answers a tool's call or lets the MCP SDK answer."""

import codecs
import contextlib
import json
import logging
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import trio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.callers import Identity
from shadowclone_hub.base.data import MAX_JSON_DEPTH, Malformed, parse_json
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.base.text import one_line
from shadowclone_hub.base.urls import is_loopback, origin_of
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.mcp.direct import ToolRequest, read_tool_request
from shadowclone_hub.mcp.server import Context, create_server
from shadowclone_hub.mcp.tools import call_tool
from shadowclone_hub.model.node import Node
from shadowclone_hub.web.asgi import (
    Receive,
    Reply,
    Scope,
    Send,
    Visitor,
    header,
    note_sign_in,
    replace_headers,
    replaying,
)
from shadowclone_hub.web.bodies import MCP_BODY_BYTES, read_body
from shadowclone_hub.web.discovery import RESOURCE_METADATA
from shadowclone_hub.web.open_calls import OpenCalls
from shadowclone_hub.web.previews.tickets import WithTickets
from shadowclone_hub.web.requests import SCOPE
from shadowclone_hub.web.throttle import Throttle

log = logging.getLogger(__name__)

KNOWN_ORIGINS = ("https://claude.ai", "https://claude.com", "https://chatgpt.com")
_CALLER = "shadowclone.caller"
_LAST_USE_PRECISION = timedelta(minutes=1)
_GATHER_SECONDS = 0.5  # so that one write records many calls
_ONLY_POST = Reply.error(405, "method_not_allowed", "Use POST.", {"Allow": "POST, OPTIONS"})
_JSON = {"Content-Type": "application/json"}
# All is JSON and there are no sessions, whatever the client says or expects.
_AS_THE_SDK_WANTS = {
    b"content-type": b"application/json",
    b"accept": b"application/json, text/event-stream",
    b"mcp-session-id": None,
}
# JSON-RPC's error codes.
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600


class McpMount:
    """Serves the fleet's two tools at /mcp, to callers with a valid token."""

    _writes: trio.Nursery  # while it is running

    def __init__(self, authority: Authority, fleet: Fleet, log_throttle: Throttle) -> None:
        self._authority = authority
        self._fleet = fleet
        self._log_throttle = log_throttle
        self._uses: dict[str, datetime] = {}
        self._used = trio.Event()
        self._sdk = StreamableHTTPSessionManager(
            create_server(
                lambda context: self._node_for(_caller_of(context)),
                lambda context: str(_caller_of(context)),
                lambda: authority.settings.read().board,
            ),
            stateless=True,
            json_response=True,
        )
        self.open_calls = OpenCalls(authority)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the SDK and the upkeep of calls. Leaving waits for the writes under way."""
        async with (
            self._sdk.run(),
            trio.open_nursery() as self._writes,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(self.open_calls.watch)
            nursery.start_soon(self._record_uses)
            yield
            nursery.cancel_scope.cancel()

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> Reply | None:
        """Answer a request, or return the refusal that the caller of this method must send."""
        visitor = Visitor.of(scope)
        now = self._authority.clock()
        if refusal := self._foreign_origin(scope, visitor):
            return refusal
        token = visitor.token
        settings = visitor.settings
        caller = self._authority.callers.identify(token, settings.issuer, now) if token else None
        if caller is None:
            if token:
                self._authority.lockouts.note_refused(token)
            return _challenge(settings, token_given=token is not None)
        note_sign_in(scope)
        if scope["method"] != "POST":
            return _ONLY_POST
        self._note_use(caller, now)
        scope[_CALLER] = caller
        # From before the body, so that a call cannot be held back until after a lock.
        await self.open_calls.run(self._pass_on, scope, receive, send, now)
        return None

    def _node_for(self, caller: Identity) -> Node:
        """Return all that a caller reaches. Every call of the two tools goes through here."""
        node: Node = self._fleet
        if caller.confined_to:
            node = self._fleet.as_seen_by(caller.name, caller.confined_to)
        return WithTickets(node, self._authority, caller)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Read the request's message, and answer it or let the SDK do so."""
        message = await _read_message(scope, receive)
        if isinstance(message, Reply):
            await message.send(scope, send)
        elif request := read_tool_request(scope["headers"], message):
            reply = await self._call_tool(request, scope[_CALLER])
            await reply.send(scope, send)
        else:
            replace_headers(scope, _AS_THE_SDK_WANTS)
            await self._sdk.handle_request(scope, replaying(message, receive), send)

    async def _call_tool(self, request: ToolRequest, caller: Identity) -> Reply:
        node = self._node_for(caller)
        result = await call_tool(node, request.tool, request.arguments, str(caller), self._writes)
        return Reply(200, request.answer(result), _JSON)

    def _foreign_origin(self, scope: Scope, visitor: Visitor) -> Reply | None:
        """Return the refusal for a request from a web page that the owner has not allowed."""
        sent = header(scope, b"origin")
        if sent is None or _is_known_origin(sent, visitor.settings):
            return None
        advice = "The owner can add it with `shadowclone-hub config set origins`."
        if self._log_throttle.admit(f"origin {visitor.source}"):
            log.warning(
                "refused the origin %s from %s. %s", one_line(sent), visitor.address, advice
            )
        return Reply.error(403, "forbidden", f"This Origin is not allowed. {advice}")

    def _note_use(self, caller: Identity, now: datetime) -> None:
        recent = caller.last_used_at and now - caller.last_used_at < _LAST_USE_PRECISION
        if caller.grant_id and not recent:
            self._uses[caller.grant_id] = now
            self._used.set()

    async def _record_uses(self) -> None:
        """Store when each client was last seen, in a task that no call waits for."""
        while True:
            await self._used.wait()
            await trio.sleep(_GATHER_SECONDS)
            uses = self._uses
            self._uses = {}
            self._used = trio.Event()
            try:
                await trio.to_thread.run_sync(self._authority.grants.note_use, uses)
            except StorageError:
                pass  # the client's next call is noted again
            except Exception:
                log.exception("the last use of a client was not stored")


def _is_known_origin(sent: str, settings: HubSettings) -> bool:
    """Tell whether a web page of this origin may call the hub."""
    origin = origin_of(sent)
    if sent.lower() in settings.origins:
        return True
    known = (*KNOWN_ORIGINS, settings.issuer, *settings.origins)
    return origin is not None and (origin in known or is_loopback(urlsplit(origin).hostname))


def _caller_of(context: Context) -> Identity:
    assert context.request is not None
    caller: Identity = context.request.scope[_CALLER]
    return caller


def _challenge(settings: HubSettings, *, token_given: bool) -> Reply:
    """Make the 401 that tells a client where to sign in."""
    fault = 'error="invalid_token", ' if token_given else ""
    metadata = f"{settings.issuer}{RESOURCE_METADATA}/mcp"
    challenge = f'Bearer {fault}resource_metadata="{metadata}", scope="{SCOPE}"'
    description = "Sign in to get a valid bearer token."
    return Reply.error(401, "invalid_token", description, {"WWW-Authenticate": challenge})


async def _read_message(scope: Scope, receive: Receive) -> bytes | Reply:
    body = await read_body(scope, receive, MCP_BODY_BYTES)
    if isinstance(body, Reply):
        return body
    body = body.removeprefix(codecs.BOM_UTF8)
    return _malformed(body) or body


def _malformed(body: bytes) -> Reply | None:
    """Return the error for a body that is a batch, or nests too deep."""
    if body.startswith(b"{") and body.count(b"{") + body.count(b"[") <= MAX_JSON_DEPTH:
        return None  # neither a batch nor too deep, and the SDK finds any other fault
    try:
        document = parse_json(body)
    except Malformed as error:
        return _rpc_error(_PARSE_ERROR, f"The body is not usable JSON: {error}")
    if isinstance(document, dict):
        return None
    return _rpc_error(_INVALID_REQUEST, "Send one JSON-RPC message; batches are not served.")


def _rpc_error(code: int, message: str) -> Reply:
    answer = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
    return Reply(400, json.dumps(answer).encode(), _JSON)
