"""Which hosts an app's page may reach through the browser, as headers that say so. No I/O.

A page can send out whatever its clone can read, so it gets the hosts that the clone has.
"""

import re
from typing import Self
from urllib.parse import urlsplit

import attrs

from shadowclone_hub.base.data import Malformed, parse_json, parsing
from shadowclone_hub.sandbox.hosts import is_allowed, normal_host
from shadowclone_hub.web.previews import REFUSED_PATH

# Ordinary pages load fonts and libraries from these, and no stranger can publish on them.
LIBRARY_HOSTS = (
    *("fonts.googleapis.com", "fonts.gstatic.com", "ajax.googleapis.com"),
    *("code.jquery.com", "cdn.tailwindcss.com"),
)
_NAMEABLE = re.compile(r"(\*\.)?[a-z0-9.-]+")  # in a policy, which has no way to name others
_OF_THE_PAGE = "data: blob: mediastream: 'unsafe-inline' 'unsafe-eval'"
# A browser parses the policies of each of a page's many modules, so theirs are short. Should one
# come from the cache as a page, it can do nothing.
_OF_A_SCRIPT = [
    (b"content-security-policy", b"sandbox; default-src 'none'"),
    (b"vary", b"sec-fetch-dest"),
]
# A browser skips tabs and leading controls in an address, and reads a backslash as a slash.
_ABSOLUTE = re.compile(r"[\x00- ]*([a-z][a-z0-9+.\t-]*:|[/\\]\t*[/\\])", re.IGNORECASE)
_PLAIN_HTTPS = re.compile(r"https://([a-z0-9.-]+)(:\d+)?([/?#]|$)", re.IGNORECASE)


@attrs.frozen
class Reach:
    """What the pages of one app may reach beside `origin`, which is their own."""

    origin: str
    hosts: tuple[str, ...] | None  # None for any, since nothing confines the app itself
    is_for_script: bool = False  # the answer runs in a page, under that page's policies

    @classmethod
    def of(cls, origin: str, allowed: tuple[str, ...] | None, destination: str | None) -> Self:
        """Take the hosts that a node has named. They stay text, and so cannot add to a policy."""
        if allowed is None:
            return cls(origin, None)
        hosts = (*LIBRARY_HOSTS, *filter(_NAMEABLE.fullmatch, allowed))
        return cls(origin, hosts, is_for_script=destination == "script")

    def headers(self) -> list[tuple[bytes, bytes]]:
        """Return the policies. None allows plain HTTP, which leads to the browser's own network."""
        if self.is_for_script:
            return _OF_A_SCRIPT
        places = ["*:*"] if self.hosts is None else [f"{host}:*" for host in self.hosts]
        pages = " ".join(f"https://{place}" for place in places)
        own_socket = self.origin.replace("http", "ws", 1)  # which older browsers miss in 'self'
        sockets = " ".join((own_socket, pages.replace("https:", "wss:")))
        policy = (
            f"default-src 'self' {pages} {sockets} {_OF_THE_PAGE}; form-action 'self' {pages}; "
            f"frame-ancestors 'self'; report-uri {REFUSED_PATH}"
        )
        headers = [(b"content-security-policy", policy.encode())]
        if self.hosts is not None:  # this one also covers links, WebRTC and prefetching
            patterns = " ".join(f'"https://{place}"' for place in places)
            allowlist = f"(response-origin {patterns});redirects=allow"
            headers.append((b"connection-allowlist", allowlist.encode()))
            headers.append((b"x-dns-prefetch-control", b"off"))  # for browsers that lack that
        return headers

    def allows_redirect(self, location: str) -> bool:
        """Say whether an answer may send the browser there, which no policy would stop."""
        if self.hosts is None or not _ABSOLUTE.match(location):
            return True
        if re.match(rf"{re.escape(self.origin)}([/?#]|$)", location):
            return True
        found = _PLAIN_HTTPS.match(location)
        return found is not None and is_allowed(found[1].lower(), self.hosts)


def refused_host(report: bytes) -> str | None:
    """Return the host in a browser's report, if allowing that host would have helped."""
    try:
        with parsing():
            address = urlsplit(parse_json(report)["csp-report"]["blocked-uri"])
            is_secure = address.scheme in ("https", "wss")
            return normal_host(address.hostname or "") if is_secure else None
    except Malformed:
        return None
