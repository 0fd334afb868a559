"""The requests to previews that are in progress, and their end when a browser loses access."""

import contextlib
from collections import OrderedDict
from collections.abc import Iterator

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.preview_passes import PreviewPass
from shadowclone_hub.auth.sources import is_allowed
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.web.asgi import Message, Receive, Scope, Send, Visitor
from shadowclone_hub.web.previews import headers
from shadowclone_hub.web.previews.headers import AppCookies, Headers
from shadowclone_hub.web.previews.leave import Leave

# The least time between two looks, since every commit to hub.db asks for one.
_REST_SECONDS = 0.1
_MOST_BROWSERS = 100


@attrs.frozen
class Browser:
    """What is known of the browser that holds one cookie."""

    app_cookies: AppCookies = attrs.Factory(AppCookies)
    leave: Leave = attrs.Factory(Leave)


@attrs.define(eq=False)
class Visit:
    """One request or WebSocket of a browser that has a valid cookie."""

    scope: Scope
    receive: Receive
    _send: Send
    cookie: Secret
    pass_: PreviewPass
    browser: Browser
    cancel_scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    is_answered: bool = False  # so it is too late for a page of ours

    @property
    def target(self) -> bytes:
        """The path and the query, as the browser sent them."""
        query: bytes = self.scope["query_string"]
        path: bytes = self.scope["raw_path"]
        return path + b"?" + query if query else path

    async def send(self, message: Message) -> None:
        """Send the browser a part of the app's answer."""
        self.is_answered = True
        await self._send(message)

    def headers_for_the_app(self, port: int) -> Headers:
        """Return the request's headers, as the app on this port gets them."""
        cookies = self.browser.app_cookies
        return headers.for_the_app(self.scope["headers"], self.origin, port, cookies)

    @property
    def origin(self) -> str:
        """The origin at which the browser sees the app."""
        return Visitor.of(self.scope).settings.preview_origin


class Visits:
    """All visits that are in progress, and the browsers that made the latest."""

    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._open: set[Visit] = set()
        self._browsers: OrderedDict[str, Browser] = OrderedDict()

    def browser_of(self, cookie: Secret) -> Browser:
        """Return the record of the browser that holds this cookie."""
        browser = self._browsers.pop(cookie.digest, None) or Browser()
        self._browsers[cookie.digest] = browser
        if len(self._browsers) > _MOST_BROWSERS:
            self._browsers.popitem(last=False)
        return browser

    @contextlib.contextmanager
    def while_allowed(self, visit: Visit) -> Iterator[None]:
        """Run the block, and cancel it if the visit's browser loses access."""
        self._open.add(visit)
        try:
            with visit.cancel_scope:
                yield
        finally:
            self._open.remove(visit)

    async def watch(self) -> None:
        """After each change to hub.db, end the visits that are no longer allowed."""
        with self._authority.db.notifier.listening() as changes:
            while True:
                await changes.wait()
                for visit in self._open:
                    if not self._is_allowed(visit):
                        visit.cancel_scope.cancel()
                if self._open:
                    await trio.sleep(_REST_SECONDS)

    def _is_allowed(self, visit: Visit) -> bool:
        with contextlib.suppress(StorageError):
            settings = self._authority.settings.read()
            address = Visitor.of(visit.scope).address
            if is_allowed(address, settings.allow) and not settings.locked:
                passes = self._authority.preview_passes
                return passes.find(visit.cookie, settings.issuer, is_cookie=True) is not None
        return False
