"""POST /token and POST /revoke (RFC 6749, RFC 7009)."""

import contextlib
import re
from urllib.parse import unquote_plus

from quart import Blueprint, Response, request
from trio.to_thread import run_sync
from werkzeug.datastructures import MultiDict

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.clients import Client
from shadowclone_hub.auth.errors import Denial, OAuthError
from shadowclone_hub.auth.grants import Tokens
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.web.requests import (
    SCOPE,
    check_resources,
    form_fields,
    required,
    respond,
    single,
    visitor,
)
from shadowclone_hub.web.throttle import Throttle

Form = MultiDict[str, str]

_PRESENTED_AS = {"authorization_code": "code", "refresh_token": "refresh_token"}
_SALT = re.compile(r"[A-Za-z0-9_-]{43}")


def token_routes(authority: Authority, throttle: Throttle) -> Blueprint:
    """Make the routes of /token and /revoke."""
    routes = Blueprint("tokens", __name__)
    grants = authority.grants

    @routes.post("/token")
    async def token() -> dict[str, object]:
        """Trade an authorization code or a refresh token for new tokens."""
        form = await form_fields()
        grant_type = required(form, "grant_type")
        if grant_type not in _PRESENTED_AS:
            raise OAuthError("unsupported_grant_type", "Use authorization_code or refresh_token.")
        client = authenticate(form)
        check_resources(form, visitor().settings)
        presented = Secret(required(form, _PRESENTED_AS[grant_type]))
        # All faults of the form come first, or one would tell whether the hub knows the token.
        salt = _salt(form, client)
        uri = single(form, "redirect_uri")
        if not grants.knows(presented):
            return _answer(Denial.INVALID_GRANT)
        if grant_type == "refresh_token":
            return _answer(await run_sync(grants.refresh, presented, client, salt))
        # A missing verifier is a wrong one, so that a second use of the code is still seen.
        verifier = Secret(form.get("code_verifier", ""))
        return _answer(await run_sync(grants.exchange, presented, client, verifier, uri))

    @routes.post("/revoke")
    async def revoke() -> dict[str, object]:
        """End the grant of a token. An unknown token gets the same answer."""
        form = await form_fields()
        client = authenticate(form)
        presented = Secret(required(form, "token"))
        if grants.knows(presented):
            await run_sync(grants.revoke_token, presented, client)
        return {}

    @routes.after_request
    async def throttle_failures(response: Response) -> Response:
        """Count only failures, so that a flood from Claude's addresses cannot stop a refresh."""
        refusal = 400 <= response.status_code < 500 and throttle.refusal(visitor().source)
        return respond(refusal) if refusal else response

    @routes.after_request
    async def leave_no_connection(response: Response) -> Response:
        """Keep a browser's next refresh off a used connection, on which it would retry unasked."""
        if "Origin" in request.headers:
            response.headers["Connection"] = "close"
        return response

    def authenticate(form: Form) -> Client:
        """Return the client. Its secret may be in the header or the body, whatever it chose."""
        client_id, secret = _basic_credentials()
        return authority.clients.authenticate(
            client_id or single(form, "client_id") or "",
            Secret(secret or single(form, "client_secret") or ""),
        )

    return routes


def _salt(form: Form, client: Client) -> Secret | None:
    """Return the salt from which the board wants its next refresh token made, if it gave one.

    The hub cannot see whether a salt is random, and after a weak one an old token gives the next.
    So it takes none from code that is not its own.
    """
    salt = single(form, "refresh_salt")
    if not salt:
        return None
    if f"{request.headers.get('Origin')}/board" not in client.redirect_uris:
        raise OAuthError("invalid_request", "refresh_salt is only for the hub's own board.")
    if not _SALT.fullmatch(salt):
        raise OAuthError("invalid_request", "refresh_salt must be 32 random bytes in base64url.")
    return Secret(salt)


def _basic_credentials() -> tuple[str, str]:
    """Return the client id and secret in a Basic header, or two empty strings."""
    with contextlib.suppress(ValueError):  # Werkzeug's answer to a byte outside ASCII
        if (basic := request.authorization) and basic.type == "basic":
            return unquote_plus(basic.username or ""), unquote_plus(basic.password or "")
    return "", ""


def _answer(tokens: Tokens | Denial) -> dict[str, object]:
    if isinstance(tokens, Denial):
        raise OAuthError("invalid_grant", tokens.value)
    return {
        "access_token": tokens.access.reveal(),
        "token_type": "Bearer",
        "expires_in": int(tokens.lifetime.total_seconds()),
        "refresh_token": tokens.refresh.reveal(),
        "scope": SCOPE,
    }
