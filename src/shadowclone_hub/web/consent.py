"""GET and POST /authorize: the page on which the owner approves a client."""

import functools
import re

from quart import Blueprint, Response, request

from shadowclone_hub.auth import redirects
from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.clients import Client
from shadowclone_hub.auth.consents import AuthorizationRequest
from shadowclone_hub.auth.errors import Denial, OAuthError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.web.asgi import Reply
from shadowclone_hub.web.pages import page, wait_in_words
from shadowclone_hub.web.requests import (
    check_resources,
    form_fields,
    required,
    respond,
    seconds_barred,
    single,
    visitor,
)
from shadowclone_hub.web.write_queue import queued_write

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_STATE_LENGTH = 4096
# A longer guess may be some other secret, pasted by mistake, so it is not shown again.
_LONGEST_TYPO = 20
_ADD_AGAIN = "Remove the connector from your app, and add it again."
_CONNECT_AGAIN = "Go back to your app, and connect again."


def consent_routes(authority: Authority) -> Blueprint:
    """Make the routes of /authorize."""
    routes = Blueprint("consent", __name__)
    consents = authority.consents

    @routes.get("/authorize")
    async def ask() -> Response:
        """Check a client's request, and show the owner the form."""
        if not request.query_string:  # the address that a posted form leaves in the browser
            return _notice(400, "No sign-in is open here", _CONNECT_AGAIN)
        client = authority.clients.find(request.args.get("client_id", ""))
        if client is None:
            return _notice(400, "This hub does not know that client", _ADD_AGAIN)
        redirect_uri = _redirect_uri(client)
        if redirect_uri is None:
            return _notice(400, "The client did not register that return address", _ADD_AGAIN)
        try:
            asked = _authorization_request(redirect_uri)
        except OAuthError as error:
            state = request.args.get("state")
            return _back(redirect_uri, state, error=error.code, error_description=error.description)
        form = await queued_write(consents.open, client, asked, visitor().source)
        return _expired() if isinstance(form, Denial) else _form(200, form, client, asked)

    @routes.post("/authorize")
    async def decide() -> Response:
        """Take the posted form: send the browser back to the client, or show what is wrong."""
        fields = await form_fields()
        form = Secret(fields.get("consent", ""))
        typed = Secret(fields.get("code", ""))
        found = consents.find(form)
        if found is None:
            return _expired()
        consent, client = found
        asked = consent.request
        if fields.get("decision") == "deny":
            match await queued_write(consents.deny, form):
                case None:
                    return _back(asked.redirect_uri, asked.state, error="access_denied")
                case Denial.ALREADY_APPROVED:
                    return _already_approved(client)
                case _:
                    return _expired()
        again = functools.partial(_form, form=form, client=client, asked=asked)
        if fields.get("decision") != "approve" or not typed.reveal().strip():
            return again(400, error="Enter the pairing code, then tap Approve.")
        match await queued_write(consents.approve, form, typed, visitor().source):
            case Secret() as code:
                return _back(asked.redirect_uri, asked.state, code=code.reveal())
            case Denial.FORM_EXPIRED:
                return _expired()
            case Denial.ALREADY_APPROVED:
                return _already_approved(client)
            case Denial.TOO_MANY_WRONG_CODES as denial:
                seconds = seconds_barred(authority.pairing)
                response = again(429, error=f"{denial.value} {wait_in_words(seconds)}")
                response.headers["Retry-After"] = str(seconds)
                return response
            case Denial.WRONG_CODE as denial if len(typed.reveal()) <= _LONGEST_TYPO:
                return again(400, error=denial.value, typo=typed.reveal())
            case denial:
                return again(400, error=denial.value, needs_new_code=denial.needs_new_code)

    return routes


def _redirect_uri(client: Client) -> str | None:
    """Return the redirect URI as it was sent, if the client registered it.

    A client that registered only one may leave it out.
    """
    sent = set(filter(None, request.args.getlist("redirect_uri"))) or set(client.redirect_uris)
    uri = sent.pop()
    if visitor().settings.leads_to_previews(uri):  # on loopback, any port counts as registered
        return None
    return uri if not sent and redirects.is_registered(uri, client.redirect_uris) else None


def _authorization_request(redirect_uri: str) -> AuthorizationRequest:
    """Parse the request's query. Raises `OAuthError`."""
    query = request.args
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


def _back(redirect_uri: str, state: str | None, **outcome: str) -> Response:
    """Redirect the browser to the client, with the outcome in the query."""
    issuer = visitor().settings.issuer
    location = redirects.with_query(redirect_uri, **outcome, state=state, iss=issuer)
    return respond(Reply(303, headers={"Location": location}))


def _form(
    status: int,
    form: Secret,
    client: Client,
    asked: AuthorizationRequest,
    *,
    typo: str = "",
    error: str | None = None,
    needs_new_code: bool = False,
) -> Response:
    return respond(
        page(
            status,
            "consent",
            client=client.name,
            destination=redirects.destination(asked.redirect_uri),
            local_program=redirects.is_local_program(asked.redirect_uri),
            form=form.reveal(),
            typo=typo,
            error=error,
            needs_new_code=needs_new_code,
        )
    )


def _notice(status: int, title: str, text: str) -> Response:
    return respond(page(status, "notice", title=title, text=text))


def _expired() -> Response:
    return _notice(400, "This form has expired", _CONNECT_AGAIN)


def _already_approved(client: Client) -> Response:
    return respond(
        page(
            200,
            "notice",
            title="Already approved",
            text="This client is already approved, and this page cannot take that back.",
            purpose="To revoke its access",
            command=f"clients revoke {client.id}",
            hint="To keep it, go back to your app.",
        )
    )
