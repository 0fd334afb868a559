"""The hub as an ASGI application: the gate, then /mcp or one of Quart's routes."""

import logging

from quart import Response
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.errors import OAuthError
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.link.protocol import (
    CALL_PATH,
    LINK_PATH,
    PROTOCOL,
    PROTOCOL_HEADER,
    STREAM_PATH,
)
from shadowclone_hub.web.asgi import (
    VISITOR,
    Receive,
    Reply,
    Scope,
    Send,
    Visitor,
    adding_headers,
    encode_headers,
    header,
    replace_headers,
    replaying,
)
from shadowclone_hub.web.board import board_routes
from shadowclone_hub.web.bodies import OTHER_BODY_BYTES, read_body
from shadowclone_hub.web.consent import consent_routes
from shadowclone_hub.web.discovery import discovery_routes
from shadowclone_hub.web.gate import Gate
from shadowclone_hub.web.mount import McpMount
from shadowclone_hub.web.nodes import node_routes, with_backpressure
from shadowclone_hub.web.pages import for_visitor
from shadowclone_hub.web.registration import registration_routes
from shadowclone_hub.web.requests import respond
from shadowclone_hub.web.throttle import Throttle
from shadowclone_hub.web.tokens import token_routes

log = logging.getLogger(__name__)

_JOINING = {"/nodes/code", "/nodes/pair"}
_THROTTLED = {"/register", "/authorize", *_JOINING}
_WEBSOCKETS = {LINK_PATH, STREAM_PATH}
_SAME_SITE_ONLY = {"/authorize", *_JOINING, "/nodes/leave", CALL_PATH, "/whoami", *_WEBSOCKETS}
_NO_WEBSOCKET = Reply.error(
    404, "not_found", f"The only WebSockets are {LINK_PATH} and {STREAM_PATH}."
)
_FROM_A_PREVIEW = Reply.error(403, "forbidden", "A page in a preview may not call the hub.")
_OTHER_PROTOCOL = Reply.error(
    409,
    "other_protocol",
    f"This hub speaks protocol {PROTOCOL}. Upgrade shadowclone-hub on the older machine.",
    {PROTOCOL_HEADER: str(PROTOCOL)},
)
_ON_EVERY_ANSWER = encode_headers(
    {
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    }
)
# Any page may read these answers: without a token they hold nothing, and there are no cookies.
_CORS = encode_headers(
    {
        "Access-Control-Allow-Origin": "*",
        "Access-Control-Expose-Headers": "WWW-Authenticate, Retry-After, MCP-Protocol-Version",
    }
)
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE, OPTIONS",
    "Access-Control-Allow-Headers": (
        "Authorization, Content-Type, Accept, Last-Event-ID, MCP-Protocol-Version, "
        "Mcp-Session-Id, Mcp-Method, Mcp-Name, *"
    ),
    "Access-Control-Max-Age": "3600",
}


class WebApp:
    """The ASGI application of one hub."""

    def __init__(self, authority: Authority, fleet: Fleet) -> None:
        self._throttle = Throttle(authority.clock)
        self._log_throttle = Throttle(authority.clock, per_minute=1)
        self._gate = Gate(authority, self._log_throttle)
        self.mcp = McpMount(authority, fleet, self._log_throttle)
        self._quart = QuartTrio(__name__, static_folder=None)
        self._quart.url_map.merge_slashes = False  # it answers with a redirect
        for routes in (
            discovery_routes(),
            board_routes(),
            registration_routes(authority.clients),
            consent_routes(authority),
            token_routes(authority, self._throttle),
            node_routes(authority, fleet),
        ):
            self._quart.register_blueprint(routes)
        for kind in (OAuthError, StorageError, HTTPException):
            self._quart.register_error_handler(kind, self._explain)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # One spelling for each path, or Quart would route some that the checks here had missed.
        path = scope["path"] = "/" + scope["path"].strip("/")
        shared = path not in _SAME_SITE_ONLY and header(scope, b"origin") is not None
        send = adding_headers(send, _ON_EVERY_ANSWER + _CORS if shared else _ON_EVERY_ANSWER)
        try:
            reply = await self._route(path, scope, receive, send)
        except StorageError as error:
            reply = self._unavailable(error)
        if reply:
            await for_visitor(scope, reply).send(scope, send)

    async def _route(self, path: str, scope: Scope, receive: Receive, send: Send) -> Reply | None:
        """Pass a request through the gate to its handler, or return the reply that refuses it."""
        visitor = scope[VISITOR] = self._gate.admit(scope)
        if not isinstance(visitor, Visitor):
            return visitor
        origin = header(scope, b"origin")
        if origin and visitor.settings.leads_to_previews(origin):
            return _FROM_A_PREVIEW
        # Rule 6: no code past this line can read the host name that the sender gave.
        replace_headers(scope, {b"host": b"127.0.0.1", b"x-forwarded-host": None})
        if scope["type"] == "websocket":
            if path not in _WEBSOCKETS:
                return _NO_WEBSOCKET
            receive = with_backpressure(scope, receive)
        elif scope["method"] == "OPTIONS" and path not in _SAME_SITE_ONLY:
            return Reply(204, headers=_PREFLIGHT)
        elif path == "/mcp" or (path == "/" and scope["method"] == "POST"):
            return await self.mcp.serve(scope, receive, send)
        elif path == CALL_PATH:
            if header(scope, PROTOCOL_HEADER.lower().encode()) != str(PROTOCOL):
                return _OTHER_PROTOCOL
            return await self.mcp.serve(scope, receive, send)
        elif path in _THROTTLED and (refusal := self._throttle.refusal(visitor.source)):
            return refusal
        else:
            body = await read_body(scope, receive, OTHER_BODY_BYTES)
            if isinstance(body, Reply):
                return body
            # Again, or a body could be held back until after `lock` or `allow`.
            visitor = scope[VISITOR] = self._gate.admit(scope)
            if not isinstance(visitor, Visitor):
                return visitor
            receive = replaying(body, receive)
        await self._quart(scope, receive, send)  # type: ignore[arg-type]
        return None

    async def _explain(self, error: Exception) -> Response:
        """Turn an error from one of Quart's routes into its reply."""
        match error:
            case OAuthError(code="invalid_client"):
                challenge = {"WWW-Authenticate": 'Basic realm="shadowclone-hub"'}
                return respond(Reply.error(401, error.code, error.description, challenge))
            case OAuthError():
                return respond(Reply.error(400, error.code, error.description))
            case HTTPException(code=int(status)):
                allow = {name: value for name, value in error.get_headers() if name == "Allow"}
                code = error.name.lower().replace(" ", "_")
                description = "The MCP endpoint is /mcp." if status == 404 else error.description
                return respond(Reply.error(status, code, description or error.name, allow))
            case _:
                return respond(self._unavailable(error))

    def _unavailable(self, error: Exception) -> Reply:
        """Log that the database cannot be used, and make the reply that says so."""
        if self._log_throttle.admit("storage"):
            log.error("%s", error)
        description = "The hub cannot use its database; its log says why. Nothing was changed."
        return Reply.error(503, "temporarily_unavailable", description, {"Retry-After": "5"})
