"""Where a browser may be sent with an authorization code."""

import re
from collections.abc import Iterable
from urllib.parse import SplitResult, urlencode, urlsplit

from shadowclone_hub.base.urls import is_loopback, origin_of

# Browsers read a backslash as a slash, so it could make them see another host than we do.
_PLAIN_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[\w.~:/?\[\]@!$&'()*+,;=%|-]{1,2000}", re.ASCII)
# Schemes that a browser handles itself, or that would carry the code unencrypted.
_NO_APP = {
    "javascript",
    "vbscript",
    "data",
    "file",
    "blob",
    "filesystem",
    "about",
    "view-source",
    "jar",
    "intent",
    "ftp",
    "ws",
    "wss",
    "mailto",
    "sms",
    "tel",
}


def is_usable(uri: str) -> bool:
    """Tell whether a URI is https, loopback http on any port, or of an app's own scheme."""
    parts = _split(uri)
    if parts is None:
        return False
    if parts.scheme in ("http", "https"):
        return origin_of(uri) is not None and (parts.scheme == "https" or _on_loopback(parts))
    return parts.scheme not in _NO_APP


def is_registered(uri: str, registered: Iterable[str]) -> bool:
    """Tell whether a URI is one of a client's. On loopback, any port will do."""
    return is_usable(uri) and any(
        are_equal(uri, each) or _same_local(uri, each) for each in registered
    )


def are_equal(one: str, other: str) -> bool:
    """Tell whether two redirect URIs are the same.

    Two spellings of one http(s) URL are equal (RFC 3986, 6.2). An app's must be exact.
    """
    if not (is_usable(one) and is_usable(other)):
        return False
    a = urlsplit(one)
    b = urlsplit(other)
    same_origin = a.hostname == b.hostname and origin_of(one) == origin_of(other)
    return one == other or (a.scheme in ("http", "https") and same_origin and _same_target(a, b))


def destination(uri: str) -> str:
    """Name the place that a URI leads to, as the consent page shows it."""
    parts = urlsplit(uri)
    if parts.scheme in ("http", "https"):
        return parts.hostname or ""
    return f"{parts.scheme}://{parts.netloc}"


def is_local_program(uri: str) -> bool:
    """Tell whether a URI leads to a program on the visitor's device, and not to a website."""
    parts = urlsplit(uri)
    return parts.scheme != "https" or is_loopback(parts.hostname)


def with_query(uri: str, **parameters: str | None) -> str:
    """Add the parameters that are not None to the query of a URI."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return uri + ("&" if "?" in uri else "?") + query


def _split(uri: str) -> SplitResult | None:
    """Parse a URI, or return None unless it is plain and has no user name."""
    if not _PLAIN_URI.fullmatch(uri):  # first, because `urlsplit` is slow on some other text
        return None
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    return None if "@" in parts.netloc else parts


def _on_loopback(parts: SplitResult) -> bool:
    return parts.scheme == "http" and is_loopback(parts.hostname)


def _same_local(one: str, other: str) -> bool:
    """Tell whether two loopback URIs differ at most in port and host.

    A local program gets another port each time, and may spell its host another way.
    """
    a = urlsplit(one)
    b = urlsplit(other)
    return _on_loopback(a) and _on_loopback(b) and _same_target(a, b)


def _same_target(a: SplitResult, b: SplitResult) -> bool:
    return (a.path or "/", a.query) == (b.path or "/", b.query)
