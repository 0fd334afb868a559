"""All open links, and calls over them. The hub never dials: it only answers (rule 9)."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import attrs
import trio

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.fleet.frames import CloseCode, Closing, Socket, ToolFrame
from shadowclone_hub.fleet.link import Allowance, Link, LinkLost
from shadowclone_hub.fleet.view import NodeRecord, View
from shadowclone_hub.tools.arguments import to_params
from shadowclone_hub.tools.calls import Get, Publish, Start, Write
from shadowclone_hub.tools.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.tools.results import Detail, Written
from shadowclone_hub.tools.structured import caveat_in, from_structured

log = logging.getLogger(__name__)

CALL_SECONDS = 15
_TAKEOVER_SECONDS = 0.5
_SENT_AGAIN = "The node's link dropped during this call, so it was sent again. It ran only once."


@attrs.frozen
class Peer:
    """A node that has shown its token."""

    name: str
    membership: str
    is_admitted: Callable[[HubSettings], bool]


class Links:
    def __init__(self, view: View, catch_up: Callable[[], HubSettings]) -> None:
        """`catch_up` brings the view's members up to date, and gives the settings as they are."""
        self._view = view
        self._catch_up = catch_up
        self._open: dict[str, tuple[Peer, Link]] = {}
        self._allowances: defaultdict[str, Allowance] = defaultdict(Allowance)
        self._came_online: dict[str, trio.Event] = {}
        self._serving = 0

    async def serve(self, peer: Peer, socket: Socket) -> Closing:
        """Run a node's link until it ends, and say how to close the socket."""
        name = peer.name
        if name in self._open:
            # A dial that the node gave up on can arrive after its next one, and then hangs up at
            # once. If it took over, the live link would get 4409, and the node would quit.
            await trio.sleep(_TAKEOVER_SECONDS)
        if unwelcome := self._objection(peer, self._catch_up()):
            return unwelcome
        self._end(name, Closing(CloseCode.REPLACED, "a newer link of this node took over"))
        link = Link(name, self._view, self._allowances[name], functools.partial(self._ready, name))
        entry = self._open[name] = (peer, link)
        self._serving += 1
        try:
            return await link.run(socket)
        finally:
            self._serving -= 1
            if self._open.get(name) is entry and link.closing:
                self._end(name, link.closing)

    def end_unwelcome(self, settings: HubSettings) -> None:
        for peer, _ in list(self._open.values()):
            if unwelcome := self._objection(peer, settings):
                self._end(peer.name, unwelcome)

    def forget(self, name: str) -> None:
        """For a node that has left the view."""
        self._end(name, _removed())
        self._allowances.pop(name, None)
        self._wake_callers(name)

    async def end_all(self) -> None:
        while self._serving:
            for name in list(self._open):
                self._end(name, Closing(CloseCode.GOING_AWAY, "the hub is stopping"))
            await trio.sleep(0.05)

    async def call(self, name: str, call: Get | Write, by: str) -> Detail | Written:
        """Ask a node. A write whose link drops is sent again: its request id makes that safe."""
        node = self._view.nodes[name]
        if not node.online:
            raise _offline(node)
        frame_with = functools.partial(ToolFrame, by=by, params=to_params(call, ("node", "wait")))
        resent = False
        with trio.move_on_after(CALL_SECONDS):
            while self._is_member(name, node.membership):
                _, link = self._open.get(name, (None, None))
                if link and link.ready and not link.closing:
                    try:
                        answer = _validated(name, call, await link.ask(frame_with))
                    except LinkLost:
                        resent = isinstance(call, Write)
                    except Refusal as refusal:
                        if resent:  # which says nothing of the first sending
                            raise _no_answer(call, refusal.message) from None
                        raise
                    else:
                        caveat = answer.caveat or (_SENT_AGAIN if resent else None)
                        return attrs.evolve(answer, caveat=caveat)
                elif isinstance(call, Get):
                    break
                else:
                    await self._came_online.setdefault(name, trio.Event()).wait()
        raise _no_answer(call, f"The node {name} did not answer.")

    def _is_member(self, name: str, membership: str) -> bool:
        return name in self._view.nodes and self._view.nodes[name].membership == membership

    def _objection(self, peer: Peer, settings: HubSettings) -> Closing | None:
        if not self._is_member(peer.name, peer.membership):
            return _removed()
        if not peer.is_admitted(settings):
            return Closing(CloseCode.NOT_ALLOWED, "shut out by the hub's lock or allowlist")
        return None

    def _ready(self, name: str) -> None:
        log.info("node %s is online", name)
        self._wake_callers(name)

    def _wake_callers(self, name: str) -> None:
        if name in self._came_online:
            self._came_online.pop(name).set()

    def _end(self, name: str, closing: Closing) -> None:
        if name in self._open:
            peer, link = self._open.pop(name)
            link.close(closing)
            log.info("node %s is offline: %s", name, closing.reason)
            if self._is_member(name, peer.membership):
                self._view.set_offline(name)


def _removed() -> Closing:
    return Closing(CloseCode.NOT_ALLOWED, "this node was removed")


def _offline(node: NodeRecord) -> Refusal:
    seen = f"was last seen at {format_time(node.last_seen)}" if node.last_seen else "never linked"
    return Refusal(
        Code.OFFLINE,
        f"The node {node.name} is offline, so this call ran nothing (an earlier one may have). "
        f"It {seen}. Wake it, or run `shadowclone-hub doctor` on it.",
    )


def _validated(name: str, call: Get | Write, result: Any) -> Detail | Written:
    try:
        outcome = from_structured(call, data := result["structuredContent"])
    except MALFORMED:
        outcome = None
    if isinstance(outcome, Refusal):
        raise outcome
    if not isinstance(outcome, Detail | Written) or not (
        isinstance(call, Start) or outcome.clone.id == call.id
    ):
        raise _no_answer(call, f"The node {name} gave an answer that makes no sense; upgrade it.")
    # Only the node knows why a branch that it pushed has no pull request.
    remark = caveat_in(data) if isinstance(call, Publish) else None
    return attrs.evolve(
        outcome,
        clone=attrs.evolve(outcome.clone, node=name, stale=False),
        caveat=remark and f"The node {name} says: {remark}",
    )


def _no_answer(call: Get | Write, cause: str) -> Refusal:
    if isinstance(call, Get):
        return Refusal(Code.OFFLINE, cause)
    return unknown_outcome(cause, call.request_id)
