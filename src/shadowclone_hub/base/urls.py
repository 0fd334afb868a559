"""Addresses that the owner types."""

import ipaddress
import re
from urllib.parse import urlsplit

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, trimmed

_HOST = re.compile(r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|[0-9a-f:.]+")
_LONGEST_HOST = 253 + len(":65535")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str | None) -> bool:
    """Tell whether a host is `localhost` or a loopback address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def origin_of(url: str) -> str | None:
    """Return the one spelling of an http(s) URL's scheme, host and port, or None."""
    try:
        parts = urlsplit(url)
        if len(parts.netloc) > _LONGEST_HOST:  # punycode's time grows with the square
            return None
        host = (parts.hostname or "").removesuffix(".").encode("idna").decode()
        port = parts.port
    except ValueError:
        return None
    if (
        parts.scheme not in _DEFAULT_PORTS
        or "@" in parts.netloc
        or not _HOST.fullmatch(host)
        or host.endswith(".")
    ):
        return None
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return origin if port in (None, _DEFAULT_PORTS[parts.scheme]) else f"{origin}:{port}"


def parse_hub_url(typed: str) -> str:
    """Return the origin in a hub's URL or its connector URL. Plain http is for loopback only."""
    url = trimmed(typed)
    url = url if "://" in url else f"https://{url}"
    origin = origin_of(url)
    if origin is None or not re.fullmatch(r"[^/]+//[^/?#]+(/mcp)?/*", url, re.IGNORECASE):
        without_password = re.sub(r"//.*@", "//", typed)
        raise OwnerError(
            f"{one_line(without_password)} is not a hub's address. "
            "Give one like https://hub.example.com, with no path or password."
        )
    if origin.startswith("http:") and not is_loopback(urlsplit(origin).hostname):
        raise OwnerError(f"{origin} would send tokens unencrypted. Use its https address.")
    return origin
