"""Joining a hub with a pool's secret, which nobody watches, so it waits out whatever may pass."""

import contextlib
import random
import time
from collections.abc import Callable

import httpx2
import trio

from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.data import Malformed, parse_json, parsing, structure
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.text import one_line, well_formed
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.client.hub_client import membership_in, not_a_hub, post_json
from shadowclone_hub.link.link_file import Membership
from shadowclone_hub.link.protocol import CALL_PATH

SECRET_VARIABLE = "SHADOWCLONE_HUB_POOL_SECRET"

_ANSWER_SECONDS = 15
_FIRST_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 30
_OBSTACLES = {
    403: "does not have this machine on its allowlist. Add it with `shadowclone-hub allow` there",
    409: "has a member of this name online. It is replaced once it is offline",
    423: "is locked. Run `shadowclone-hub unlock` there",
    429: "has had too many requests from this address",
}


class _NotYet(Exception):
    """The hub cannot take this member now, and may later."""


def join_pool(url: str, secret: Secret, name: str, tell: Callable[[str], None]) -> Membership:
    """Join under this name, or raise `OwnerError`. It blocks, and tells each cause of a wait."""
    backoff = Backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
    told = None
    while True:
        try:
            return trio.run(_try_to_join, url, secret, name)
        except (HubSilent, _NotYet) as obstacle:
            if str(obstacle) != told:
                tell(f"{obstacle} Trying until {name} can join.")
            told = str(obstacle)
        ceiling = backoff.next_pause()
        time.sleep(random.uniform(ceiling / 2, ceiling))


async def is_forgotten(membership: Membership) -> bool:
    """Tell whether the hub itself says that it no longer knows this node."""
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with contextlib.suppress(HubSilent):
        response = await post_json(membership.url, CALL_PATH, ping, _deadline(), membership.token)
        return response.status_code == 401 and _field(response, "error") == "invalid_token"
    return False


async def _try_to_join(url: str, secret: Secret, name: str) -> Membership:
    request = {"secret": well_formed(secret.reveal()), "name": name}
    response = await post_json(url, "/nodes/code", request, _deadline())
    match _field(response, "error"):
        case "invalid_grant":
            raise OwnerError(
                f"The hub at {url} has no pool with the secret in {SECRET_VARIABLE}. Get a new "
                "one with `shadowclone-hub pair --pool NAME` on its machine."
            )
        case "name_not_in_pool":
            raise OwnerError(
                f"A member cannot be named {name}. {_field(response, 'error_description')} Set "
                "`name` in the config, or raise the pool's --max."
            )
    _wait_out(response, url)
    code = _field(response, "code")
    if code is None:
        raise not_a_hub(response, url)
    response = await post_json(url, "/nodes/pair", {"code": code, "name": name}, _deadline())
    if _field(response, "error") == "invalid_grant":
        raise _NotYet(f"Another machine has just asked the hub at {url} for this name.")
    _wait_out(response, url)
    return membership_in(response, url, name)


def _wait_out(response: httpx2.Response, url: str) -> None:
    status = response.status_code
    if status in _OBSTACLES or response.is_server_error:
        raise _NotYet(f"The hub at {url} {_OBSTACLES.get(status, f'answered {status}')}.")


def _field(response: httpx2.Response, name: str) -> str | None:
    """Return a field of the answer as one harmless line, if it has that."""
    with contextlib.suppress(Malformed), parsing():
        return one_line(structure(parse_json(response.content)[name], str))
    return None


def _deadline() -> float:
    return trio.current_time() + _ANSWER_SECONDS
