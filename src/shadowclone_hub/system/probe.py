"""Asks an address what a client would ask it before signing in. No token is ever sent."""

import contextlib
import ssl
from ipaddress import IPv4Address
from typing import Any

import attrs
import httpx2
import trio

from shadowclone_hub.base.causes import first_cause, first_of
from shadowclone_hub.base.certificates import tls_context
from shadowclone_hub.base.data import Malformed, parse_json, parsing

METADATA = "/.well-known/oauth-authorization-server"
# What the Claude app allows a sign-in request.
CLIENT_SECONDS = 10

PUBLIC_RESOLVER = "https://dns.google/resolve"

_MOST_BYTES = 64 * 1024
# DNS's own numbers.
_NO_ERROR = 0
_NO_SUCH_NAME = 3
_TYPE_A = 1


class Unreachable(Exception):
    """No answer came. The message is the cause."""

    def __init__(self, cause: str, *, bad_certificate: bool = False) -> None:
        super().__init__(cause)
        self.bad_certificate = bad_certificate


@attrs.frozen
class Response:
    """What an address answered."""

    status: int
    headers: httpx2.Headers
    fields: dict[str, Any]  # empty unless the body is a short JSON object


async def ask(
    url: str,
    *,
    method: str = "GET",
    headers: dict[str, str] | None = None,
    seconds: float = CLIENT_SECONDS,
    at: str | None = None,
) -> Response:
    """Make one request, and return any answer. Raises `Unreachable` if none comes.

    `at` is the address to connect to, in place of the one that the URL's host has here.
    """
    target = httpx2.URL(url)
    headers = dict(headers or {})
    extensions = {}
    if at:
        headers["Host"] = target.netloc.decode()
        extensions["sni_hostname"] = target.host
        target = target.copy_with(host=at)
    # Loading the certificates takes longer than a whole request on loopback.
    verify = await tls_context() if url.startswith("https:") else False
    try:
        with trio.fail_after(seconds):
            async with (
                httpx2.AsyncClient(verify=verify, timeout=None, trust_env=False) as client,
                client.stream(method, target, headers=headers, extensions=extensions) as response,
            ):
                return Response(response.status_code, response.headers, await read_fields(response))
    except trio.TooSlowError:
        raise Unreachable(f"no answer in {seconds:g} s") from None
    except (httpx2.HTTPError, OSError) as error:
        cause = first_cause(error) or type(error).__name__
        raise Unreachable(cause, bad_certificate=_is_bad_certificate(error)) from None


def _is_bad_certificate(error: BaseException) -> bool:
    """Tell whether a chain of errors began with a certificate that was not trusted."""
    error = first_of(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return True
    earlier = error.__cause__ or error.__context__
    return earlier is not None and _is_bad_certificate(earlier)


async def public_addresses(url: str) -> list[str]:
    """Look up the IPv4 addresses that the world has for a URL's host.

    This machine's own resolver leads a Tailscale name through the tailnet, past Funnel.
    """
    found = await ask(f"{PUBLIC_RESOLVER}?name={httpx2.URL(url).host}&type=A")
    with contextlib.suppress(Malformed), parsing():
        if found.fields["Status"] in (_NO_ERROR, _NO_SUCH_NAME):
            records = found.fields.get("Answer", ())
            return [str(IPv4Address(each["data"])) for each in records if each["type"] == _TYPE_A]
    raise Unreachable("its answer cannot be read")


async def is_listening(port: int) -> bool:
    """Tell whether any program takes connections on this port of loopback."""
    with contextlib.suppress(OSError), trio.move_on_after(CLIENT_SECONDS):
        async with await trio.open_tcp_stream("127.0.0.1", port):
            return True
    return False


async def read_fields(response: httpx2.Response) -> dict[str, Any]:
    """Read a body that is a short JSON object. Any other gives no fields."""
    body = b""
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _MOST_BYTES:
            return {}
    try:
        document = parse_json(body)
    except Malformed:
        return {}
    return document if isinstance(document, dict) else {}
