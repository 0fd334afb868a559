"""Reading requests and writing answers inside Quart's routes."""

import math
from typing import Any

from quart import Response, has_request_context, request
from werkzeug.datastructures import MultiDict

from shadowclone_hub.auth.errors import OAuthError
from shadowclone_hub.auth.pairing import Pairing
from shadowclone_hub.base.data import parse_json
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.base.urls import origin_of
from shadowclone_hub.web.asgi import Reply, Visitor
from shadowclone_hub.web.pages import for_visitor

SCOPE = "sessions"
_CONTENT_TYPE_LENGTH = 256


def visitor() -> Visitor:
    return Visitor.of(request.scope)


def respond(reply: Reply) -> Response:
    if has_request_context():  # a WebSocket has none
        reply = for_visitor(request.scope, reply)
    return Response(reply.body, reply.status, dict(reply.headers))


def seconds_barred(pairing: Pairing) -> int:
    """For the `Retry-After` of a visitor who has sent too many wrong codes."""
    return max(1, math.ceil(pairing.barred_for(visitor().source).total_seconds()))


async def json_object(error_code: str) -> dict[str, Any]:
    try:
        document = parse_json(await request.get_data())
    except ValueError as error:
        raise OAuthError(error_code, f"The body is not usable JSON: {error}") from None
    if not isinstance(document, dict):
        raise OAuthError(error_code, "The body must be a JSON object.")
    return document


async def form_fields() -> MultiDict[str, str]:
    # Werkzeug compiles patterns from a multipart boundary, which is slow for a long one.
    if len(request.content_type or "") > _CONTENT_TYPE_LENGTH:
        return MultiDict()
    return await request.form


def single(parameters: MultiDict[str, str], name: str) -> str | None:
    """A parameter that OAuth allows once. An empty one counts as absent."""
    values = set(filter(None, parameters.getlist(name)))
    if len(values) > 1:
        raise OAuthError("invalid_request", f"{name} was given twice.")
    return next(iter(values), None)


def required(parameters: MultiDict[str, str], name: str) -> str:
    value = single(parameters, name)
    if value is None:
        raise OAuthError("invalid_request", f"{name} is missing.")
    return value


def check_resources(parameters: MultiDict[str, str], settings: HubSettings) -> None:
    """RFC 8707. Clients spell the resource in many ways; each must name this hub."""
    for resource in filter(None, parameters.getlist("resource")):
        # A URI is ASCII, and turning a long host into that would hold up the hub for seconds.
        if not resource.isascii() or origin_of(resource) != origin_of(settings.issuer):
            raise OAuthError("invalid_target", f"The only resource is {settings.connector_url}.")
