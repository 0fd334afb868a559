"""The ASGI application on the previews' port: who gets in, and the stream that they get."""

import json
import math
from collections import defaultdict

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.preview_passes import PreviewPass
from shadowclone_hub.base.data import Malformed
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.urls import origin_of
from shadowclone_hub.fleet.fleet import Fleet
from shadowclone_hub.link.messages import receive_message, send_message
from shadowclone_hub.link.streams import Purpose
from shadowclone_hub.model.previews import PreviewAnswer, PreviewOrder, PreviewState
from shadowclone_hub.web.asgi import (
    VISITOR,
    Receive,
    Reply,
    Scope,
    Send,
    Visitor,
    header,
    note_sign_in,
)
from shadowclone_hub.web.bodies import OTHER_BODY_BYTES, read_body
from shadowclone_hub.web.gate import Gate
from shadowclone_hub.web.pages import for_visitor
from shadowclone_hub.web.previews import (
    ENTRY_PATH,
    LEAVE_PATH,
    OWN_PATHS,
    REFUSED_PATH,
    REPLACED_PATH,
    WHOAMI_PATH,
    WORKER_PATH,
    notices,
)
from shadowclone_hub.web.previews.entry import ENTRY_PAGE, WORKER, enter, our_cookies
from shadowclone_hub.web.previews.proxy import pass_request
from shadowclone_hub.web.previews.reach import Reach, refused_host
from shadowclone_hub.web.previews.sockets import pass_websocket
from shadowclone_hub.web.previews.visits import Visit, Visits
from shadowclone_hub.web.throttle import Throttle

# At once, for each node. The rest of its streams stay free for transfers.
MOST_REQUESTS = 18
MOST_WEBSOCKETS = 10
QUEUE_SECONDS = 60
_NODE_SECONDS = 30
_POLICY_VIOLATION = 1008
_ON_OUR_ANSWERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # with none, a browser hides the origin of our own form
    "X-Content-Type-Options": "nosniff",
    # In a frame with no policy, the app's page would be rid of its own.
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
}
_FIXED_PAGES = {WORKER_PATH: WORKER, REPLACED_PATH: notices.REPLACED}


@attrs.frozen
class _Room:
    """How many more requests and WebSockets one node may be sent."""

    requests: trio.Semaphore = attrs.Factory(lambda: trio.Semaphore(MOST_REQUESTS))
    websockets: trio.Semaphore = attrs.Factory(lambda: trio.Semaphore(MOST_WEBSOCKETS))


class PreviewDoor:
    """Serves each browser the one preview that its cookie is for."""

    def __init__(self, authority: Authority, fleet: Fleet) -> None:
        self._authority = authority
        self._fleet = fleet
        self._gate = Gate(authority, Throttle(authority.clock, per_minute=1))
        self._throttle = Throttle(authority.clock)
        self._rooms: defaultdict[str, _Room] = defaultdict(_Room)
        self.visits = Visits(authority)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            reply = await self._route(scope, receive, send)
        except StorageError:
            reply = notices.NO_DATABASE
        if reply:
            reply = for_visitor(scope, reply)
            reply = attrs.evolve(reply, headers={**_ON_OUR_ANSWERS, **reply.headers})
            await reply.send(scope, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> Reply | None:
        """Pass a request on to its app, or return the reply that takes the app's place."""
        if refusal := self._refusal(scope):
            return refusal
        if scope["path"] == ENTRY_PATH:
            return await self._enter(scope, receive)
        if scope["path"] == WHOAMI_PATH:
            return _whoami(scope)
        if scope["path"].startswith(OWN_PATHS) and not (_is_report(scope) or _is_leave(scope)):
            return _FIXED_PAGES.get(scope["path"], notices.OWN_PATH)
        found = self._pass_of(scope)
        if found is None:
            return notices.NO_COOKIE
        note_sign_in(scope)
        cookie, pass_ = found
        browser = self.visits.browser_of(cookie)
        if _is_leave(scope):
            form = await read_body(scope, receive, OTHER_BODY_BYTES)
            return form if isinstance(form, Reply) else browser.leave.take_answer(form)
        visit = Visit(scope, receive, send, cookie, pass_, browser)
        reply = None
        with self.visits.while_allowed(visit):
            reply = await self._when_there_is_room(visit)
        if not visit.cancel_scope.cancelled_caught:
            return None if visit.is_answered else reply
        if not visit.is_answered:
            return self._refusal(scope) or notices.NO_COOKIE
        if scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        return None

    def _refusal(self, scope: Scope) -> Reply | None:
        """Return the reply for a request that no cookie would let in."""
        visitor = self._gate.admit(scope)
        if not isinstance(visitor, Visitor):
            return visitor
        scope[VISITOR] = visitor
        if scope.get("method") in ("CONNECT", "TRACE") or not scope["raw_path"].startswith(b"/"):
            return notices.BAD_REQUEST
        if _is_for_a_service_worker(scope) and scope["path"] != WORKER_PATH:
            return notices.NO_SERVICE_WORKER
        return notices.FOREIGN if _is_foreign(scope, visitor.settings.preview_origin) else None

    async def _enter(self, scope: Scope, receive: Receive) -> Reply:
        if scope["type"] != "http":
            return notices.BAD_REQUEST
        if scope["method"] != "POST":
            return ENTRY_PAGE
        if refusal := self._throttle.refusal(Visitor.of(scope).source):
            return refusal
        form = await read_body(scope, receive, OTHER_BODY_BYTES)
        if isinstance(form, Reply):
            return form
        # Again, or a body could be held back until after `lock` or `allow`.
        return self._refusal(scope) or await enter(self._authority, self.visits, scope, form)

    def _pass_of(self, scope: Scope) -> tuple[Secret, PreviewPass] | None:
        issuer = Visitor.of(scope).settings.issuer
        for cookie in our_cookies(scope):
            if found := self._authority.preview_passes.find(cookie, issuer, is_cookie=True):
                return cookie, found
        return None

    async def _when_there_is_room(self, visit: Visit) -> Reply | None:
        """Pass a visit on in its turn. A WebSocket might wait for ever, and so is refused."""
        room = self._rooms[visit.pass_.node]
        if visit.scope["type"] == "websocket":
            places = room.websockets
            if not places.value:
                return notices.busy(f"The limit is {MOST_WEBSOCKETS} WebSockets on one node.")
        else:
            places = room.requests
        with trio.move_on_after(QUEUE_SECONDS) as waiting:
            async with places:
                waiting.deadline = math.inf
                return await self._over_a_stream(visit)
        return notices.busy(
            f"Its node has had {MOST_REQUESTS} requests open for {QUEUE_SECONDS} s."
        )

    async def _over_a_stream(self, visit: Visit) -> Reply | None:
        """Ask the preview's node for a connection to the app, and pass the visit on over it."""
        pass_ = visit.pass_
        refused = None
        if _is_report(visit.scope):
            report = await read_body(visit.scope, visit.receive, OTHER_BODY_BYTES)
            refused = None if isinstance(report, Reply) else refused_host(report)
            if refused is None:
                return Reply(204)
        order = PreviewOrder(pass_.clone_id, pass_.preview_id, refused)
        reply: Reply | None = None
        try:
            with trio.fail_after(_NODE_SECONDS) as patience:
                async with self._fleet.open_stream(pass_.node, Purpose.PREVIEW) as stream:
                    await send_message(stream, order)
                    answer = await receive_message(stream, PreviewAnswer)
                    status = answer.status
                    patience.deadline = math.inf
                    if refused:
                        reply = Reply(204)
                    elif status.state != PreviewState.RUNNING:
                        reply = notices.about(status)
                    elif answer.guards_secrets and not visit.browser.leave.is_given:
                        reply = visit.browser.leave.question(visit.scope)
                    elif visit.scope["type"] == "websocket":
                        reply = await pass_websocket(visit, stream, status.port)
                    else:
                        destination = header(visit.scope, b"sec-fetch-dest")
                        reach = Reach.of(visit.origin, answer.hosts, destination)
                        reply = await pass_request(visit, stream, status.port, reach)
        except* (trio.BrokenResourceError, trio.TooSlowError, Malformed):
            reply = reply or notices.offline(pass_.node)
        return reply


def _is_report(scope: Scope) -> bool:
    return (scope.get("method"), scope["path"]) == ("POST", REFUSED_PATH)


def _is_leave(scope: Scope) -> bool:
    return (scope.get("method"), scope["path"]) == ("POST", LEAVE_PATH)


def _is_for_a_service_worker(scope: Scope) -> bool:
    destination = header(scope, b"sec-fetch-dest")
    return bool(header(scope, b"service-worker")) or destination == "serviceworker"


def _whoami(scope: Scope) -> Reply:
    """Say how a request has arrived, so that `doctor` can check the proxy."""
    visitor = Visitor.of(scope)
    facts = {
        "previews": visitor.settings.preview_origin,
        "address": str(visitor.address),
        "forwarded": header(scope, b"x-forwarded-for") is not None,
    }
    return Reply(200, json.dumps(facts).encode(), {"Content-Type": "application/json"})


def _is_foreign(scope: Scope, own_origin: str) -> bool:
    """Say whether another site's page made this request, other than by leading the browser here.

    SameSite does not stop one on another port of this host, or another name of its domain.
    """
    site = header(scope, b"sec-fetch-site")
    origin = header(scope, b"origin")
    if origin == "null":  # as the app's own forms say if it sends no referrers
        return site != "same-origin"
    if origin is not None:
        return origin_of(origin) != own_origin
    is_led_here = scope.get("method") == "GET" and header(scope, b"sec-fetch-dest") == "document"
    return site in ("same-site", "cross-site") and not is_led_here
