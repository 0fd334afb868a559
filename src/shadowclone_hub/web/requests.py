"""Reading requests and writing answers inside Quart's routes."""

import math
from typing import Any

from quart import Response, has_request_context, request
from werkzeug.datastructures import MultiDict

from shadowclone_hub.auth.errors import OAuthError
from shadowclone_hub.auth.pairing import Pairing
from shadowclone_hub.base.data import Malformed, parse_json
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.base.urls import origin_of
from shadowclone_hub.web.asgi import Reply, Visitor
from shadowclone_hub.web.pages import for_visitor

SCOPE = "sessions"
_CONTENT_TYPE_LENGTH = 256


def visitor() -> Visitor:
    """Return who sent the current request."""
    return Visitor.of(request.scope)


def respond(reply: Reply) -> Response:
    """Convert a reply to Quart's response. A browser gets an error as a page."""
    if has_request_context():  # a WebSocket has none
        reply = for_visitor(request.scope, reply)
    return Response(reply.body, reply.status, dict(reply.headers))


def seconds_barred(pairing: Pairing) -> int:
    """Return the `Retry-After` for a visitor who has sent too many wrong codes."""
    return max(1, math.ceil(pairing.barred_for(visitor().source).total_seconds()))


async def json_object(error_code: str) -> dict[str, Any]:
    """Parse the body as a JSON object, or raise an `OAuthError` with this code."""
    try:
        document = parse_json(await request.get_data())
    except Malformed as error:
        raise OAuthError(error_code, f"The body is not usable JSON: {error}") from None
    if not isinstance(document, dict):
        raise OAuthError(error_code, "The body must be a JSON object.")
    return document


async def form_fields() -> MultiDict[str, str]:
    """Parse the body as a form. With an overlong Content-Type, it has no fields."""
    # Werkzeug compiles patterns from a multipart boundary, which is slow for a long one.
    if len(request.content_type or "") > _CONTENT_TYPE_LENGTH:
        return MultiDict()
    return await request.form


def single(parameters: MultiDict[str, str], name: str) -> str | None:
    """Return a parameter that OAuth allows once. An empty one counts as absent."""
    values = set(filter(None, parameters.getlist(name)))
    if len(values) > 1:
        raise OAuthError("invalid_request", f"{name} was given twice.")
    return next(iter(values), None)


def required(parameters: MultiDict[str, str], name: str) -> str:
    """Return a parameter that must be given once, or raise `OAuthError`."""
    value = single(parameters, name)
    if value is None:
        raise OAuthError("invalid_request", f"{name} is missing.")
    return value


def check_resources(parameters: MultiDict[str, str], settings: HubSettings) -> None:
    """Raise `OAuthError` unless each `resource` names this hub, in any spelling (RFC 8707)."""
    for resource in filter(None, parameters.getlist("resource")):
        # A URI is ASCII, and turning a long host into that would hold up the hub for seconds.
        if not resource.isascii() or origin_of(resource) != origin_of(settings.issuer):
            raise OAuthError("invalid_target", f"The only resource is {settings.connector_url}.")
