"""The headers that pass between a browser and an app, which sees itself at `localhost`. No I/O."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator

from shadowclone_hub.web.previews.reach import Reach

Headers = list[tuple[bytes, bytes]]

OUR_COOKIE = "shadowclone-preview"
_MOST_COOKIES = 500
_OF_ONE_CONNECTION = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect"}
_OF_ONE_CONNECTION |= {b"transfer-encoding", b"http2-settings"}
# What proxies say of the real address and of the owner. Frameworks refuse a public host there.
_NOT_FOR_THE_APP = re.compile(
    rb"host|cookie|forwarded|via|x-real-ip|true-client-ip|alt-used|cdn-loop"
    rb"|(x-forwarded|x-original|x-auth-request|remote|proxy|tailscale|cf|sec-websocket)-.*"
)
# These would outlast the preview, reach the hub's name on other ports, steer the owner's proxy,
# have the browser report to any host, or take the place of a policy of ours.
_NOT_FOR_THE_BROWSER = re.compile(
    rb"date|strict-transport-security|alt-svc|clear-site-data|nel|report-to|public-key-pins.*"
    rb"|x-sendfile|surrogate-control|.*cdn-cache-control|(x-accel|proxy|sec-websocket)-.*"
    rb"|shadowclone-.*|reporting-endpoints|connection-allowlist.*|cross-origin-opener-policy.*"
)
_FOR_SHARED_CACHES = re.compile(rb"public|private|s-maxage=.*", re.IGNORECASE)
_REPORTING = re.compile(rb"report-(uri|to)\s[^;,]*", re.IGNORECASE)


class AppCookies:
    """The cookies that one app has set in one browser.

    All ports of a host share cookies, so a browser also sends those of the owner's other servers.
    A name would not tell them apart, so this keeps a hash of each name with its value.
    """

    def __init__(self) -> None:
        self._known: OrderedDict[bytes, None] = OrderedDict()

    def take(self, set_cookie: bytes) -> bytes | None:
        """Note a Set-Cookie header. Returns it for this host alone, or None if it is ours."""
        pair, *attributes = (part.strip() for part in set_cookie.split(b";"))
        if OUR_COOKIE.encode() in pair.lower():
            return None
        self._known[_digest(pair)] = None
        self._known.move_to_end(_digest(pair))
        if len(self._known) > _MOST_COOKIES:
            self._known.popitem(last=False)
        kept = (each for each in attributes if _name_of(each).lower() != b"domain")
        return b"; ".join((pair, *kept))

    def among(self, pairs: Iterable[bytes]) -> list[bytes]:
        """Return those of a request's cookies that the app has set."""
        own = [pair for pair in pairs if _digest(pair) in self._known]
        for pair in own:
            self._known.move_to_end(_digest(pair))
        return own


def cookies_in(headers: Headers) -> Iterator[bytes]:
    """Yield each NAME=VALUE of a request's cookies."""
    for name, value in headers:
        if name == b"cookie":
            yield from (pair.strip() for pair in value.split(b";"))


def for_the_app(headers: Headers, origin: str, port: int, cookies: AppCookies) -> Headers:
    """Rewrite the headers of a request that came to `origin`. Host and the framing are left out."""
    local = b"http://localhost:%d" % port
    ours = origin.encode() + b"/"
    rewritten = []
    for name, value in _end_to_end(headers):
        if name == b"origin":  # the door has refused every other
            rewritten.append((name, local))
        elif name == b"referer":
            if value.startswith(ours):
                rewritten.append((name, local + b"/" + value.removeprefix(ours)))
        elif not _NOT_FOR_THE_APP.fullmatch(name.replace(b"_", b"-")):
            rewritten.append((name, value))
    if own := cookies.among(cookies_in(headers)):
        rewritten.append((b"cookie", b"; ".join(own)))
    return rewritten


def for_the_browser(headers: Headers, reach: Reach, port: int, cookies: AppCookies) -> Headers:
    """Rewrite the headers of an app's answer, and add the policies that hold for its page."""
    local = re.compile(
        rb"^(https?:)?//(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):%d(?=[/?#]|$)" % port,
        re.IGNORECASE,
    )
    caching = [b"private"]  # a cache at the owner's proxy would serve it with no cookie
    rewritten = []
    for name, value in _end_to_end(headers):
        if name in (b"location", b"content-location"):
            rewritten.append((name, local.sub(reach.origin.encode(), value)))
        elif name.startswith(b"content-security-policy"):  # which holds beside ours
            rewritten.append((name, _REPORTING.sub(b"", value).strip()))
        elif name == b"set-cookie":
            if cookie := cookies.take(value):
                rewritten.append((name, cookie))
        elif name == b"cache-control":
            caching += (each for each in _listed(value) if not _FOR_SHARED_CACHES.fullmatch(each))
        elif not _NOT_FOR_THE_BROWSER.fullmatch(name):
            rewritten.append((name, value))
    return [
        *rewritten,
        (b"cache-control", b", ".join(caching)),
        *reach.headers(),
        # Our own pages lack this, so the app's gets no handle on one, nor on the ticket in it.
        (b"cross-origin-opener-policy", b"same-origin"),
        (b"x-robots-tag", b"noindex"),
    ]


def is_chunked(headers: Headers) -> bool:
    """Say whether a message's body comes in chunks. h11 takes no other transfer coding."""
    return any(name == b"transfer-encoding" for name, _ in headers)


def _end_to_end(headers: Headers) -> Headers:
    """Leave out the headers that are about one connection."""
    dropped = {*_OF_ONE_CONNECTION}
    for name, value in headers:
        if name == b"connection":
            dropped.update(_listed(value.lower()))
    dropped.discard(b"content-length")
    if is_chunked(headers):
        dropped.add(b"content-length")  # with both, a body could pass for a second message
    return [(name, value) for name, value in headers if name not in dropped]


def _listed(value: bytes) -> list[bytes]:
    return [each.strip() for each in value.split(b",") if each.strip()]


def _name_of(pair: bytes) -> bytes:
    return pair.partition(b"=")[0].strip()


def _digest(pair: bytes) -> bytes:
    return hashlib.sha256(_name_of(pair) + b"=" + pair.partition(b"=")[2].strip()).digest()
