"""Ends the calls in progress whose caller may no longer make them."""

import logging
from datetime import datetime

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.sources import is_allowed
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.web.asgi import App, Message, Receive, Reply, Scope, Send, Visitor
from shadowclone_hub.web.gate import LOCKED

log = logging.getLogger(__name__)

# The least time between two looks, since every commit to hub.db asks for one.
_REST_SECONDS = 0.1
# Tells the forwarder that, unlike after a refusal at the gate, a write may have run.
_BEGUN = {"Shadowclone-Call": "begun"}
_LOCKED = Reply.error(423, "locked", LOCKED, _BEGUN)
_FORBIDDEN = Reply.error(403, "forbidden", "Your address left the allowlist.", _BEGUN)
_REVOKED = Reply.error(
    401,
    "invalid_token",
    "The token was revoked.",
    {"WWW-Authenticate": 'Bearer error="invalid_token"', **_BEGUN},
)
_STOPPING = Reply.error(503, "stopping", "The hub is stopping. Repeat the call.", _BEGUN)


@attrs.define(eq=False)
class _OpenCall:
    """A call in progress. It gets one answer: its own, or the `ending` that came first."""

    visitor: Visitor
    began_at: datetime
    _send: Send
    cancel_scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    ending: Reply | None = None
    _answering: bool = False

    async def answer(self, message: Message) -> None:
        if self.ending is None:
            self._answering = True
            await self._send(message)

    def cut_short(self, reply: Reply) -> None:
        """Cancel the call and have `reply` sent instead, unless its own answer has begun."""
        if not self._answering:
            self.ending = reply
            self.cancel_scope.cancel()


class OpenCalls:
    """The calls to /mcp that are in progress."""

    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._calls: set[_OpenCall] = set()
        self._stopping = False
        self._all_ended = trio.Event()

    async def run(
        self, app: App, scope: Scope, receive: Receive, send: Send, began_at: datetime
    ) -> None:
        """Let `app` answer a call. If the call is ended first, answer in its place."""
        call = _OpenCall(Visitor.of(scope), began_at, send)
        self._calls.add(call)
        if self._stopping:
            call.cut_short(_STOPPING)
        try:
            with call.cancel_scope:
                await app(scope, receive, call.answer)
            if call.ending:
                await call.ending.send(scope, send)
        finally:
            self._calls.remove(call)
            if self._stopping and not self._calls:
                self._all_ended.set()

    async def watch(self) -> None:
        """After each change to hub.db, end the calls that are no longer allowed."""
        with self._authority.db.notifier.listening() as changes:
            while True:
                await changes.wait()
                try:
                    for call in self._calls:
                        if refusal := self._refusal(call):
                            call.cut_short(refusal)
                except StorageError:
                    pass  # the gate reports it, and lets no new call in
                except Exception:
                    log.exception("the open calls were not checked")
                if self._calls:
                    await trio.sleep(_REST_SECONDS)

    async def end_all(self) -> None:
        """End each call, and any new one, since the hub is stopping. Wait for them all."""
        self._stopping = True
        for call in self._calls:
            call.cut_short(_STOPPING)
        if self._calls:
            await self._all_ended.wait()

    def _refusal(self, call: _OpenCall) -> Reply | None:
        """Return the answer that ends a call, if its caller has lost access."""
        settings = self._authority.settings.read()
        callers = self._authority.callers
        token = call.visitor.token
        if settings.locked:
            return _LOCKED
        if token is None or not callers.identify(token, settings.issuer, call.began_at):
            return _REVOKED
        if is_allowed(call.visitor.address, settings.allow) or callers.local(token, call.began_at):
            return None
        return _FORBIDDEN
