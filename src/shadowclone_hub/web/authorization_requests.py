"""Reads what a client asks for at /authorize, from a query or from the form that carries one."""

import base64
import re
from urllib.parse import parse_qsl, urlencode

from werkzeug.datastructures import MultiDict

from shadowclone_hub.auth import redirects
from shadowclone_hub.auth.clients import Client
from shadowclone_hub.auth.consents import AuthorizationRequest
from shadowclone_hub.auth.errors import OAuthError
from shadowclone_hub.web.bodies import OTHER_BODY_BYTES
from shadowclone_hub.web.requests import check_resources, required, single, visitor

Query = MultiDict[str, str]

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_STATE_LENGTH = 4096
_LONGEST_PACKED = OTHER_BODY_BYTES - 1024  # the form's other fields need room too


def registered_redirect(query: Query, client: Client) -> str | None:
    """Return the redirect URI as it was sent, if the client registered it.

    A client that registered only one may leave it out.
    """
    sent = set(filter(None, query.getlist("redirect_uri"))) or set(client.redirect_uris)
    uri = sent.pop()
    if visitor().settings.leads_to_previews(uri):  # on loopback, any port counts as registered
        return None
    return uri if not sent and redirects.is_registered(uri, client.redirect_uris) else None


def parse_request(query: Query, redirect_uri: str) -> AuthorizationRequest:
    """Parse the rest of a query. Raises `OAuthError`."""
    settings = visitor().settings
    if required(query, "response_type") != "code":
        raise OAuthError("unsupported_response_type", "response_type must be code.")
    challenge = required(query, "code_challenge").removesuffix("=")
    if single(query, "code_challenge_method") != "S256" or not _S256_CHALLENGE.fullmatch(challenge):
        raise OAuthError("invalid_request", "PKCE with code_challenge_method S256 is required.")
    check_resources(query, settings)
    state = single(query, "state")
    if len(state or "") > _STATE_LENGTH:
        raise OAuthError("invalid_request", f"The limit for state is {_STATE_LENGTH} characters.")
    return AuthorizationRequest(settings.issuer, redirect_uri, challenge, state)


def query_of(client: Client, asked: AuthorizationRequest) -> str:
    """Write the query that makes this request again, of a hub that still has its address."""
    parameters = {
        "response_type": "code",
        "client_id": client.id,
        "redirect_uri": asked.redirect_uri,
        "code_challenge": asked.challenge,
        "code_challenge_method": "S256",
        "resource": asked.issuer,
        "state": asked.state,
    }
    return urlencode({name: value for name, value in parameters.items() if value is not None})


def pack(query: str) -> str:
    """Put a query in a form's field, so that the request outlives the form.

    One that would make the form too large to post is left out.
    """
    packed = base64.urlsafe_b64encode(query.encode()).decode()
    return packed if len(packed) <= _LONGEST_PACKED else ""


def unpack(packed: str) -> Query:
    """Read the query in a form's field. It is trusted no more than any other query."""
    try:
        return MultiDict(parse_qsl(base64.urlsafe_b64decode(packed).decode()))
    except ValueError:
        return MultiDict()
