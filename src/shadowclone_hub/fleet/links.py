"""All open links, and calls over them. The hub never dials: it only answers (rule 9)."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable

import attrs
import trio

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import MALFORMED
from shadowclone_hub.fleet.frames import CloseCode, Closing, Socket, ToolFrame
from shadowclone_hub.fleet.link import Allowance, Link, LinkLost
from shadowclone_hub.fleet.view import NodeRecord, View
from shadowclone_hub.tools.arguments import to_params
from shadowclone_hub.tools.calls import Get, Start, Write
from shadowclone_hub.tools.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.tools.results import Detail, Written
from shadowclone_hub.tools.structured import from_structured

log = logging.getLogger(__name__)

CALL_SECONDS = 15
_REMOVED = (CloseCode.NOT_ALLOWED, "this node was removed")


@attrs.frozen
class _Open:
    link: Link
    membership: str
    still_admitted: Callable[[], bool]


class Links:
    def __init__(self, view: View, refresh: Callable[[], None]) -> None:
        self._view = view
        self._refresh = refresh
        self._open: dict[str, _Open] = {}
        self._allowances: defaultdict[str, Allowance] = defaultdict(Allowance)
        self._came_online: dict[str, trio.Event] = {}
        self._serving = 0

    async def serve(
        self, name: str, membership: str, socket: Socket, still_admitted: Callable[[], bool]
    ) -> Closing:
        """Run a node's link until it ends, and say how to close the socket."""
        self._refresh()
        if not self._is_member(name, membership):
            return Closing(*_REMOVED)
        self._end(name, Closing(CloseCode.REPLACED, "a newer link of this node took over"))
        link = Link(name, self._view, self._allowances[name], functools.partial(self._ready, name))
        entry = self._open[name] = _Open(link, membership, still_admitted)
        self._serving += 1
        try:
            return await link.run(socket)
        finally:
            self._serving -= 1
            if self._open.get(name) is entry and link.closing:
                self._end(name, link.closing)

    def end_removed(self) -> None:
        for name, entry in list(self._open.items()):
            if not self._is_member(name, entry.membership):
                self._end(name, Closing(*_REMOVED))

    def end_unadmitted(self) -> None:
        for name, entry in list(self._open.items()):
            if not entry.still_admitted():
                self._end(name, Closing(CloseCode.NOT_ALLOWED, "locked out by the hub's owner"))

    async def end_all(self) -> None:
        while self._serving:
            for name in list(self._open):
                self._end(name, Closing(CloseCode.GOING_AWAY, "the hub is stopping"))
            await trio.sleep(0.05)

    async def call(self, name: str, call: Get | Write, by: str) -> Detail | Written:
        """Ask a node. A write whose link drops is sent again: its request id makes that safe."""
        node = self._view.nodes[name]
        if not node.online:
            raise offline(node)
        frame_with = functools.partial(ToolFrame, by=by, params=to_params(call, ("node", "wait")))
        with trio.move_on_after(CALL_SECONDS):
            while self._is_member(name, node.membership):
                entry = self._open.get(name)
                if entry and entry.link.ready and not entry.link.closing:
                    try:
                        return _validated(name, call, await entry.link.ask(frame_with))
                    except LinkLost:
                        continue
                if isinstance(call, Get):
                    break
                await self._came_online.setdefault(name, trio.Event()).wait()
        raise _no_answer(call, f"The node {name} did not answer in time.")

    def _is_member(self, name: str, membership: str) -> bool:
        return name in self._view.nodes and self._view.nodes[name].membership == membership

    def _ready(self, name: str) -> None:
        log.info("node %s is online", name)
        if callers := self._came_online.pop(name, None):
            callers.set()

    def _end(self, name: str, closing: Closing) -> None:
        if entry := self._open.pop(name, None):
            entry.link.close(closing)
            log.info("node %s is offline: %s", name, closing.reason)
            if self._is_member(name, entry.membership):
                self._view.set_offline(name)


def offline(node: NodeRecord) -> Refusal:
    seen = f"was last seen at {format_time(node.last_seen)}" if node.last_seen else "never linked"
    return Refusal(
        Code.OFFLINE,
        f"The node {node.name} is offline, so this call ran nothing. It {seen}. "
        "Wake it, or run `shadowclone-hub doctor` on it.",
    )


def _validated(name: str, call: Get | Write, result: object) -> Detail | Written:
    try:
        outcome = from_structured(call, result["structuredContent"])  # type: ignore[index]
    except MALFORMED:
        outcome = None
    if isinstance(outcome, Refusal):
        raise outcome
    if isinstance(outcome, Detail | Written) and (
        isinstance(call, Start) or outcome.clone.id == call.id
    ):
        return attrs.evolve(outcome, clone=attrs.evolve(outcome.clone, node=name, stale=False))
    raise _no_answer(call, f"The node {name} gave an answer that makes no sense; upgrade it.")


def _no_answer(call: Get | Write, cause: str) -> Refusal:
    if isinstance(call, Get):
        return Refusal(Code.OFFLINE, cause)
    return unknown_outcome(cause, call.request_id)
