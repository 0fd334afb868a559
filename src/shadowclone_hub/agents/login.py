"""What Claude Code and Codex have in common in passing a login on, and in keeping it secret."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.model.secret_rule import SHORTEST_SECRET, is_secret

# Where the agent sandbox shows the login's folder. An agent replaces the file in it.
LOGIN_IN_THE_SANDBOX = Path("/run/login")
# The built-in model is on loopback, which the owner's proxy cannot reach.
NO_PROXY_FOR_THE_STAND_IN = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
# A running hub or link keeps the PATH and the variables that it began with.
RENEW_SERVICE = "Then run `shadowclone-hub service` from that shell, or restart `serve` or `link`."
_LOGIN_HEADER = re.compile(r"auth|cookie", re.IGNORECASE)
_HELPER_SECONDS = 60
_MOST_HELPER_BYTES = 64 * 1024


def holds_a_secret(text: str, secrets: Iterable[str]) -> bool:
    """Whether a text contains one of these secrets. One that is too short does not count."""
    return any(secret in text for secret in secrets if len(secret) >= SHORTEST_SECRET)


def secret_headers(headers: Mapping[str, object]) -> list[str]:
    """List the values of the HTTP headers that are secret, without a scheme such as `Bearer`."""
    return [
        str(value).strip().rpartition(" ")[2]
        for name, value in headers.items()
        if is_secret(name) or _LOGIN_HEADER.search(name)
    ]


async def run_helper(command: Command, what: str, remedy: str) -> str:
    """Run a program of the owner's that prints a key, and return that, or raise `OwnerError`."""
    try:
        finished = await run(command, seconds=_HELPER_SECONDS, most_bytes=_MOST_HELPER_BYTES)
    except OSError as error:
        raise OwnerError(f"{what} does not start ({error.strerror}). {remedy}") from None
    key = finished.text.strip()
    if finished.ok and key and "\0" not in key:
        return key
    if finished.ok and not finished.stderr:
        why = "it printed no key"
    else:
        why = attrs.evolve(finished, stdout=b"").complaint  # its stdout may hold a key
    raise OwnerError(f"{what} failed: {why}. {remedy}")
