"""Ends the calls in progress whose caller may no longer make them."""

import contextlib
from collections.abc import Iterator
from datetime import datetime

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.sources import is_allowed
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.web.asgi import Message, Reply, Send, Visitor
from shadowclone_hub.web.gate import LOCKED

_POLL_SECONDS = 0.25
# Tells the forwarder that, unlike after a refusal at the door, a write may have run.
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
class OpenCall:
    visitor: Visitor
    began_at: datetime
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    _answering: bool = False
    _ending: Reply | None = None

    def sending(self, send: Send) -> Send:
        async def send_answer(message: Message) -> None:
            if self._ending is None:
                self._answering = True
                await send(message)

        return send_answer

    def end(self, reply: Reply) -> None:
        if not self._answering:
            self._ending = reply
            self.scope.cancel()

    def cut_short(self) -> Reply | None:
        return self._ending


class OpenCalls:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._calls: set[OpenCall] = set()

    @contextlib.contextmanager
    def track(self, visitor: Visitor, began_at: datetime) -> Iterator[OpenCall]:
        call = OpenCall(visitor, began_at)
        self._calls.add(call)
        try:
            with call.scope:
                yield call
        finally:
            self._calls.remove(call)

    async def watch(self) -> None:
        while True:
            await trio.sleep(_POLL_SECONDS)
            with contextlib.suppress(StorageError):
                for call in self._calls:
                    if refusal := self._refusal(call):
                        call.end(refusal)

    async def end_all(self) -> None:
        while self._calls:
            for call in self._calls:
                call.end(_STOPPING)
            await trio.sleep(0.01)

    def _refusal(self, call: OpenCall) -> Reply | None:
        settings, callers = self._authority.settings.read(), self._authority.callers
        token = call.visitor.token
        if settings.locked:
            return _LOCKED
        if token is None or not callers.identify(token, settings.issuer, call.began_at):
            return _REVOKED
        if is_allowed(call.visitor.address, settings.allow) or callers.local(token, call.began_at):
            return None
        return _FORBIDDEN
