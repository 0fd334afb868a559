"""GET and POST /authorize: the page on which the owner approves a client.

Every answer but a redirect is one page, which shows how the request stands now.
"""

import attrs
from quart import Blueprint, Response, request

from shadowclone_hub.auth import redirects
from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.clients import Client
from shadowclone_hub.auth.consents import AuthorizationRequest, Standing
from shadowclone_hub.auth.errors import Denial, OAuthError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.web.asgi import Reply
from shadowclone_hub.web.authorization_requests import (
    Query,
    pack,
    parse_request,
    query_of,
    registered_redirect,
    unpack,
)
from shadowclone_hub.web.pages import page, page_with_script, read_template, wait_in_words
from shadowclone_hub.web.requests import form_fields, respond, seconds_barred, visitor
from shadowclone_hub.web.write_queue import queued_write

_SCRIPT = read_template("consent.js")
# A longer guess may be some other secret, pasted by mistake, so it is not shown again.
_LONGEST_TYPO = 20
_ADD_AGAIN = "Remove the connector from your app, and add it again."
_CONNECT_AGAIN = "Go back to your app, and connect again."
_UNLESS_IT_WAITS = "Unless your app still waits for this page, go back to it and connect again."
_HISTORY = {
    Standing.DENIED: "This request was denied.",
    Standing.NEVER_TRADED: "You approved this request, but the app never picked up its access.",
    Standing.REVOKED: "You approved this request, but its access has been revoked since.",
    Standing.ENDED: "You approved this request, but its access has ended since.",
}


def consent_routes(authority: Authority) -> Blueprint:
    """Make the routes of /authorize."""
    routes = Blueprint("consent", __name__)

    @routes.get("/authorize")
    async def ask() -> Response:
        """Check a client's request, and show the owner how it stands."""
        if not request.query_string:  # the address that a posted form leaves without the script
            return _notice("No sign-in is open here", _CONNECT_AGAIN)
        form = await _open_form(authority, request.args)
        return form.show(200) if isinstance(form, _Form) else form

    @routes.post("/authorize")
    async def decide() -> Response:
        """Take the posted form: send the browser back to the client, or show what is wrong."""
        fields = await form_fields()
        secret = Secret(fields.get("consent", ""))
        decision = fields.get("decision")
        found = authority.consents.find(secret)
        if found is None or (found[0].denied and decision != "deny"):
            return await _go_on_from_expired(authority, unpack(fields.get("request", "")), decision)
        consent, client = found
        form = _Form(authority, secret, client, consent.request)
        if decision == "deny":
            return await form.deny()
        typed = Secret(fields.get("code", ""))
        if decision != "approve" or not typed.reveal().strip():
            return form.show(400, error="Enter the pairing code, then tap Approve.")
        return await form.approve(typed)

    return routes


@attrs.frozen
class _Form:
    """An open form, and the answers to what the owner does with it."""

    authority: Authority
    secret: Secret
    client: Client
    asked: AuthorizationRequest

    @property
    def standing(self) -> Standing:
        """What has become of the form's request."""
        return self.authority.consents.standing(self.client, self.asked)

    async def deny(self) -> Response:
        """Tell the client no, unless it has been approved."""
        match await queued_write(self.authority.consents.deny, self.secret):
            case None:
                return _back(self.asked.redirect_uri, self.asked.state, error="access_denied")
            case Denial.ALREADY_APPROVED:
                return self.show(200, tried_to_deny=True)
            case _:
                return _expired()

    async def approve(self, typed: Secret) -> Response:
        """Try a pairing code, and send the browser to the client if it is right."""
        approve = self.authority.consents.approve
        match await queued_write(approve, self.secret, typed, visitor().source):
            case Secret() as code:
                return _back(self.asked.redirect_uri, self.asked.state, code=code.reveal())
            case Denial.FORM_EXPIRED:
                return _expired()
            case Denial.ALREADY_APPROVED if self.standing.has_grant:
                return self.show(200)
            case Denial.ALREADY_APPROVED:
                return self.show(400, error=Denial.USED_CODE.value, needs_new_code=True)
            case Denial.TOO_MANY_WRONG_CODES as denial:
                response = self.show(429, error=denial.value)
                response.headers["Retry-After"] = str(seconds_barred(self.authority.pairing))
                return response
            case Denial.WRONG_CODE as denial if len(typed.reveal()) <= _LONGEST_TYPO:
                return self.show(400, error=denial.value, typo=typed.reveal())
            case denial:
                return self.show(400, error=denial.value, needs_new_code=denial.needs_new_code)

    def show(self, status: int, **about_the_tap: object) -> Response:
        """Show the page. A wait that bars the visitor takes the place of any other error."""
        uri = self.asked.redirect_uri
        is_board = uri == visitor().settings.board_url
        standing = self.standing
        history = _HISTORY.get(standing)
        barred = self.authority.pairing.barred_for(visitor().source)
        query = query_of(self.client, self.asked)
        reply = page_with_script(
            status,
            "consent",
            _SCRIPT,
            client=self.client,
            destination="This hub's board" if is_board else redirects.destination(uri),
            local_program=redirects.is_local_program(uri) and not is_board,
            board=is_board,
            standing=standing,
            history=history and f"{history} {_UNLESS_IT_WAITS}",
            form=self.secret.reveal(),
            address=f"/authorize?{query}",
            packed=pack(query),
            wait=barred and wait_in_words(barred.total_seconds()),
            limit=Denial.TOO_MANY_WRONG_CODES.value,
            **about_the_tap,
        )
        return respond(reply)


async def _open_form(authority: Authority, query: Query) -> _Form | Response:
    """Check a request and open a form for it, or return the answer that refuses it."""
    client = authority.clients.find(query.get("client_id", ""))
    if client is None:
        return _notice("This hub does not know that client", _ADD_AGAIN)
    redirect_uri = registered_redirect(query, client)
    if redirect_uri is None:
        return _notice("The client did not register that return address", _ADD_AGAIN)
    try:
        asked = parse_request(query, redirect_uri)
    except OAuthError as error:
        state = query.get("state")
        return _back(redirect_uri, state, error=error.code, error_description=error.description)
    secret = await queued_write(authority.consents.open, client, asked, visitor().source)
    return _expired() if isinstance(secret, Denial) else _Form(authority, secret, client, asked)


async def _go_on_from_expired(authority: Authority, query: Query, decision: str | None) -> Response:
    """Answer a form that is no longer open with a new one. A code on the old one is not tried."""
    if query.get("resource") != visitor().settings.issuer:
        return _expired()
    form = await _open_form(authority, query)
    if not isinstance(form, _Form):
        return form
    if decision == "deny":
        return await form.deny()
    if form.standing is Standing.SIGNED_IN:
        return form.show(200)
    return form.show(400, error="That form had expired, so your code was not used. Enter it again.")


def _back(redirect_uri: str, state: str | None, **outcome: str) -> Response:
    """Redirect the browser to the client, with the outcome in the query."""
    issuer = visitor().settings.issuer
    location = redirects.with_query(redirect_uri, **outcome, state=state, iss=issuer)
    return respond(Reply(303, headers={"Location": location}))


def _notice(title: str, text: str) -> Response:
    return respond(page(400, "notice", title=title, text=text))


def _expired() -> Response:
    return _notice("This form has expired", _CONNECT_AGAIN)
