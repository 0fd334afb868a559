"""An MCP client as far as HTTP goes: it registers, passes the consent form and calls a tool.

It works against any hub URL. Every method blocks, so trio tests use `call_async`.

    with connect(url) as http:
        client = sign_in(http, owner.pairing_code())
        client.result("shadowclone_sessions", operation="list")
"""

import base64
import functools
import hashlib
import re
import secrets
from urllib.parse import parse_qsl, urlsplit

import attrs
import httpx2
import trio

from shadowclone_hub.auth.local_tokens import mint_local_token
from tests.support.waiting import PATIENCE

CALLBACK = "https://claude.ai/api/mcp/auth_callback"  # redirects are read, never followed


def connect(url, *, verify=True, source=None):
    """HTTP to a hub. `verify` takes an SSL context; `source` is what a proxy would report."""
    return httpx2.Client(
        base_url=url,
        verify=verify if url.startswith("https:") else False,  # spares loading the CAs
        headers={"X-Forwarded-For": source} if source else {},
        timeout=PATIENCE,
        trust_env=False,
    )


def sign_in(http, pairing_code, **metadata):
    client = register(http, **metadata)
    client.keep(client.exchange(client.authorize(pairing_code)))
    return client


def register(http, **metadata):
    metadata = {"client_name": "Test client", "redirect_uris": [CALLBACK], **metadata}
    answer = http.post("/register", json=metadata)
    assert answer.status_code == 201, answer.text
    known = answer.json()
    return Client(http, known["client_id"], known["redirect_uris"][0], known.get("client_secret"))


def hidden_fields(page):
    hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))
    assert hidden, f"{page.status_code}, and no form: {page.text}"
    return hidden


def submit(http, page, pairing_code, decision="approve", **options):
    """Post the consent form that a page shows, as a browser would."""
    fields = {**hidden_fields(page), "code": pairing_code, "decision": decision}
    return http.post("/authorize", data=fields, **options)


def approve_in_browser(hub_http, authorize_url, pairing_code):
    """Do the browser's part for a local program: approve, then visit its callback."""
    callback = submit(hub_http, hub_http.get(authorize_url), pairing_code).headers["Location"]
    assert urlsplit(callback).hostname in ("127.0.0.1", "localhost"), callback
    with connect(callback) as program:
        program.get(callback)


def returned(answer):
    """The parameters with which the hub sends the browser back."""
    assert answer.status_code == 303, answer.text
    return dict(parse_qsl(urlsplit(answer.headers["Location"]).query))


def refusal(answer):
    """The status and the OAuth error code of a JSON answer."""
    return answer.status_code, answer.json().get("error")


def rpc(http, token, method, params=None, *, path="/mcp", headers=None):
    """One JSON-RPC request with any bearer token. Gives the HTTP answer."""
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    bearer = {"Authorization": f"Bearer {token}"} if token else {}
    return http.post(path, json=message, headers={**bearer, **(headers or {})})


def call_tool(http, token, tool, **arguments):
    """The tool's whole result: `isError`, `content` and `structuredContent`."""
    answer = rpc(http, token, "tools/call", {"name": tool, "arguments": arguments})
    assert answer.status_code == 200, answer.text
    assert "result" in answer.json(), answer.text
    return answer.json()["result"]


@attrs.define
class Client:
    """In the OAuth steps, a keyword replaces that parameter, and None leaves it out."""

    http: httpx2.Client
    id: str
    redirect_uri: str = CALLBACK
    secret: str | None = None
    verifier: str = attrs.Factory(lambda: secrets.token_urlsafe(32))
    access_token: str | None = None
    refresh_token: str | None = None

    @property
    def challenge(self):
        digest = hashlib.sha256(self.verifier.encode()).digest()
        return base64.urlsafe_b64encode(digest).decode().rstrip("=")

    def query(self, **changes):
        usual = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": self.redirect_uri,
            "code_challenge": self.challenge,
            "code_challenge_method": "S256",
            "state": "some state",
        }
        return _given(usual | changes)

    def consent_page(self, **changes):
        return self.http.get("/authorize", params=self.query(**changes))

    def authorize(self, pairing_code, **changes):
        """The authorization code."""
        return returned(submit(self.http, self.consent_page(**changes), pairing_code))["code"]

    def exchange(self, code, **changes):
        usual = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect_uri}
        return self._post("/token", {"grant_type": "authorization_code", **usual, **changes})

    def refresh(self, **changes):
        usual = {"grant_type": "refresh_token", "refresh_token": self.refresh_token}
        return self._post("/token", usual | changes)

    def revoke(self, token, **changes):
        return self._post("/revoke", {"token": token, **changes})

    def keep(self, answer):
        """Use the tokens in an answer of /token from now on."""
        assert answer.status_code == 200, answer.text
        self.access_token = answer.json()["access_token"]
        self.refresh_token = answer.json()["refresh_token"]

    def rpc(self, method, params=None, **options):
        return rpc(self.http, self.access_token, method, params, **options)

    def has_access(self):
        status = self.rpc("tools/list").status_code
        assert status in (200, 401)
        return status == 200

    def call(self, tool, **arguments):
        return call_tool(self.http, self.access_token, tool, **arguments)

    async def call_async(self, tool, **arguments):
        call = functools.partial(self.call, tool, **arguments)
        return await trio.to_thread.run_sync(call, abandon_on_cancel=True)

    def result(self, tool, **arguments):
        """The structured result of a call that must succeed."""
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    def _post(self, path, fields):
        credentials = {"client_id": self.id, "client_secret": self.secret}
        return self.http.post(path, data=_given(credentials | fields))


def _given(parameters):
    return {name: value for name, value in parameters.items() if value is not None}


def local_token(authority):
    """The token that a program on the hub's machine would make for itself."""
    return mint_local_token(authority.db, authority.clock()).reveal()
