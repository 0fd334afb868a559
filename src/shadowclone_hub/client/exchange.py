"""What a node sends its hub for a call, and what each answer means. No I/O."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from shadowclone_hub.base.data import Malformed, parse_json, parsing
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.link.protocol import PROTOCOL, PROTOCOL_HEADER, why_not_served
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.calls import Call
from shadowclone_hub.model.notices import warning_in
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Detail, Listing, Result
from shadowclone_hub.model.structured import from_tool_result

REFUSALS = {
    401: "no longer knows this machine's token",
    403: "does not have this machine on its allowlist",
    423: "is locked",
}


class HubSilent(Exception):
    """No result came. If `reached` is false, the hub certainly did not act on the call."""

    def __init__(self, cause: str, *, reached: bool) -> None:
        super().__init__(cause)
        self.reached = reached


class OtherRelease(HubSilent):
    """The hub speaks another protocol. The message says which machine to upgrade."""


class Response(NamedTuple):
    """An HTTP response, whose headers are looked up in lower case."""

    status: int
    headers: Mapping[str, str]
    body: bytes


def headers_for(token: Secret | None) -> dict[str, str]:
    """Return the headers of a request to the hub."""
    headers = {"Content-Type": "application/json", PROTOCOL_HEADER: str(PROTOCOL)}
    if token:
        headers["Authorization"] = f"Bearer {token.reveal()}"
    return headers


def request_for(call: Call) -> dict[str, object]:
    """Return the JSON-RPC message that makes a call."""
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": to_params(call)}


def result_in(response: Response, url: str, call: Call) -> Result:
    """Return the result that the hub at `url` gave, or raise its refusal or `HubSilent`."""
    if protocol := _other_protocol(response):
        raise OtherRelease(why_not_served(url, protocol), reached=False)
    status = response.status
    if status != 200:
        turned_away = status < 500 and "shadowclone-call" not in response.headers
        cause = REFUSALS.get(status, f"answered {status}")
        raise HubSilent(f"The hub at {url} {cause}.", reached=not turned_away)
    try:
        with parsing():
            result = parse_json(response.body)["result"]
            outcome = from_tool_result(call, result)
            data = result["structuredContent"]
    except Malformed:
        raise HubSilent(f"The answer from {url} is not a hub's.", reached=True) from None
    if isinstance(outcome, Refusal):
        raise outcome
    return attrs.evolve(outcome, warning=warning_in(data))


def _other_protocol(response: Response) -> int | None:
    """Return the hub's protocol, if it turned the call away for that."""
    if response.status not in (404, 409):
        return None
    with contextlib.suppress(Malformed), parsing():
        error = parse_json(response.body)["error"]
        if error == "other_protocol":
            return int(response.headers[PROTOCOL_HEADER.lower()])
        if error == "not_found":  # a hub of protocol 1 has no such path
            return 1
    return None


def for_want_of_link(call: Call, refusal: Refusal) -> bool:
    """Return whether the hub may have refused only since it has no link to a node."""
    if refusal.code == Code.NOT_FOUND:
        return call.node is None  # a clone that was started here since the link went down
    return refusal.code in (Code.OFFLINE, Code.UNKNOWN_OUTCOME)


def is_stale(result: Result) -> bool:
    """Return whether a result holds only what the hub last heard from a node."""
    if isinstance(result, Listing):
        return not all(node.online for node in result.nodes)
    return isinstance(result, Detail) and result.clone.stale
