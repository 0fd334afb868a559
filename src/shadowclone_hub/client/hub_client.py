"""HTTP requests from a node to its hub."""

import contextlib
import functools
import ssl
from collections.abc import Awaitable, Callable

import attrs
import httpx2
import trio

from shadowclone_hub.base.causes import first_cause, first_of
from shadowclone_hub.base.certificates import tls_context
from shadowclone_hub.base.data import Malformed, parse_json, parsing, structure
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.text import well_formed
from shadowclone_hub.client.exchange import (
    REFUSALS,
    HubSilent,
    Response,
    headers_for,
    request_for,
    result_in,
)
from shadowclone_hub.fleet.contact import SILENT_SECONDS
from shadowclone_hub.link.link_file import Membership
from shadowclone_hub.link.protocol import CALL_PATH
from shadowclone_hub.model.calls import CALL_SECONDS, Call
from shadowclone_hub.model.results import Result

_CONNECT_SECONDS = 5
_LEAVE_SECONDS = 10
# The hub's own deadline for a node comes first, since its answer says more.
_ANSWER_SECONDS = CALL_SECONDS + 2
_HARMLESS_PATH = "/.well-known/oauth-protected-resource"


@attrs.frozen
class HubClient:
    """The hub as a `Node`, which may raise `HubSilent`."""

    locate: Callable[[], Awaitable[tuple[str, Secret]]]

    async def call(self, call: Call, by: str) -> Result:
        """Post a call to the hub, and return its result or raise its refusal."""
        deadline = trio.current_time() + _ANSWER_SECONDS
        url, token = await self.locate()
        answer = await post_json(url, CALL_PATH, request_for(call), deadline, token)
        return result_in(Response(answer.status_code, answer.headers, answer.content), url, call)


async def join_hub(url: str, code: Secret, name: str) -> Membership:
    """Trade a node code for a membership of the hub at `url`, or raise `OwnerError`."""
    try:
        request = {"code": well_formed(code.reveal()), "name": name}
        response = await post_json(
            url, "/nodes/pair", request, trio.current_time() + _ANSWER_SECONDS
        )
    except HubSilent as silence:
        raise OwnerError(f"{silence} Check the URL, and run `doctor` on the hub.") from None
    advice = {
        400: "refused the code. Get a new one with `shadowclone-hub pair --node` on its machine",
        403: f"{REFUSALS[403]}. Add it with `shadowclone-hub allow` there",
        409: (
            f"already has a node named {name}. The code still works: add --name with another, or "
            f"run `shadowclone-hub nodes remove {name}` there"
        ),
        423: f"{REFUSALS[423]}. Run `shadowclone-hub unlock` there",
        429: "has had too many tries from this address. Wait 10 minutes",
    }
    if response.status_code in advice:
        raise OwnerError(f"The hub at {url} {advice[response.status_code]}.")
    return membership_in(response, url, name)


def membership_in(response: httpx2.Response, url: str, name: str) -> Membership:
    """Read the hub's answer to a join, or raise `OwnerError`."""
    try:
        with parsing():
            answer = parse_json(response.content)
            given = {"token": answer["token"], "pool": answer.get("pool")}
        return structure({"url": url, "name": name, **given}, Membership)
    except Malformed:
        raise not_a_hub(response, url) from None


def not_a_hub(response: httpx2.Response, url: str) -> OwnerError:
    """Make the error for an answer that no hub gives."""
    return OwnerError(
        f"{url} answered {response.status_code}, and not as a hub does. "
        "Use the URL that `shadowclone-hub status` shows on the hub's machine."
    )


async def revoke_token(membership: Membership) -> None:
    """Have the hub end this node's token. Raises `HubSilent` unless it says that it has."""
    url = membership.url
    deadline = trio.current_time() + _LEAVE_SECONDS
    response = await post_json(url, "/nodes/leave", {}, deadline, membership.token)
    status = response.status_code
    # The body tells the hub from a proxy, or from whatever has taken its port.
    with contextlib.suppress(Malformed), parsing():
        answer = parse_json(response.content)
        if status == 200 and answer["left"]:
            return
        if status == 401 and answer["error"] == "invalid_token":
            return
    cause = REFUSALS[status] if status in (403, 423) else f"answered {status}"
    raise HubSilent(f"The hub at {url} {cause}.", reached=False)


async def post_json(
    url: str, path: str, body: object, deadline: float, token: Secret | None = None
) -> httpx2.Response:
    """Post JSON to the hub. Raises `HubSilent`, which says whether it may have arrived."""
    headers = headers_for(token)
    secure = url.startswith("https")
    sent = False
    # Loading the certificates takes longer than a whole call on loopback.
    context = await tls_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    try:
        # Proxy variables are ignored, as the link ignores them.
        async with httpx2.AsyncClient(verify=context, timeout=timeout, trust_env=False) as client:
            with trio.fail_at(deadline):
                if secure:
                    await _knock(client, url)
                sent = True
                request = functools.partial(client.post, url + path, json=body, headers=headers)
                return await _while_alive(client, url, request)
    except (httpx2.HTTPError, trio.TooSlowError, OSError) as error:
        if sent and not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            raise HubSilent(f"The hub at {url} did not answer.", reached=True) from None
        raise _out_of_reach(url, first_cause(error) or "timed out") from None


async def _while_alive(
    client: httpx2.AsyncClient, url: str, request: Callable[[], Awaitable[httpx2.Response]]
) -> httpx2.Response:
    """Make `request`, and give up early if the hub hangs. A slow call may take its whole time."""

    async def keep_knocking() -> None:
        with contextlib.suppress(httpx2.HTTPError, OSError, HubSilent):
            while True:
                await trio.sleep(SILENT_SECONDS)
                await _knock(client, url)
        raise trio.TooSlowError

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_knocking)
            response = await request()
            nursery.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise first_of(errors) from first_of(errors).__cause__
    return response


async def _knock(client: httpx2.AsyncClient, url: str) -> None:
    """Ask the hub for something harmless, and raise `HubSilent` if a proxy answers for it.

    A proxy says 502 both when the hub is down and when it died during the call. Knocking first
    tells the common case, in which nothing ran, from the other.
    """
    answer = await client.get(url + _HARMLESS_PATH, timeout=_CONNECT_SECONDS)
    if answer.is_server_error:
        raise _out_of_reach(url, f"its address answered {answer.status_code}")


def _out_of_reach(url: str, cause: str) -> HubSilent:
    return HubSilent(f"The hub at {url} is out of reach ({cause}).", reached=False)
