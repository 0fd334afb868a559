"""Asks an address what a client would ask it before signing in. No token is ever sent."""

import contextlib
from typing import Any

import attrs
import httpx2
import trio

from shadowclone_hub.base.causes import first_cause
from shadowclone_hub.base.data import parse_json
from shadowclone_hub.base.trust import tls_context

METADATA = "/.well-known/oauth-authorization-server"
# What the Claude app allows a sign-in request.
CLIENT_SECONDS = 10

_MOST_BYTES = 64 * 1024


class Unreachable(Exception):
    """No answer came. The message is the cause."""


@attrs.frozen
class Answer:
    status: int
    headers: httpx2.Headers
    fields: dict[str, Any]  # empty unless the body is a JSON object


async def ask(
    url: str,
    *,
    method: str = "GET",
    headers: dict[str, str] | None = None,
    seconds: float = CLIENT_SECONDS,
) -> Answer:
    # Loading the certificates takes longer than a whole request on loopback.
    verify = await tls_context() if url.startswith("https:") else False
    body = b""
    try:
        with trio.fail_after(seconds):
            async with (
                httpx2.AsyncClient(verify=verify, timeout=None, trust_env=False) as client,
                client.stream(method, url, headers=headers) as response,
            ):
                async for chunk in response.aiter_bytes():
                    if len(body) > _MOST_BYTES:
                        raise Unreachable("its answer is far too long for a hub's")
                    body += chunk
    except trio.TooSlowError:
        raise Unreachable(f"no answer in {seconds:g} s") from None
    except (httpx2.HTTPError, OSError) as error:
        raise Unreachable(first_cause(error) or type(error).__name__) from None
    return Answer(response.status_code, response.headers, json_fields(body))


async def is_listening(port: int) -> bool:
    with contextlib.suppress(OSError), trio.move_on_after(CLIENT_SECONDS):
        async with await trio.open_tcp_stream("127.0.0.1", port):
            return True
    return False


def json_fields(body: bytes) -> dict[str, Any]:
    """Empty unless the body is a JSON object."""
    with contextlib.suppress(ValueError):
        if isinstance(document := parse_json(body), dict):
            return document
    return {}
