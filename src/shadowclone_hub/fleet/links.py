"""All open links, and calls over them. The hub never dials: it only answers (rule 9)."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import attrs
import trio

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import HubSettings
from shadowclone_hub.fleet.answers import LinkLost, no_answer, read_answer
from shadowclone_hub.fleet.contact import Contact, Peer
from shadowclone_hub.fleet.link import Link
from shadowclone_hub.fleet.pauses import Pauses
from shadowclone_hub.fleet.records import NodeRecord
from shadowclone_hub.fleet.relay import Relay
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.fleet.streams import Invitation
from shadowclone_hub.link.frames import (
    CloseCode,
    Closing,
    ForgetFrame,
    OtherProtocol,
    PauseFrame,
    Socket,
    ToolFrame,
)
from shadowclone_hub.link.nudge import Nudge
from shadowclone_hub.link.streams import Purpose
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import CALL_SECONDS, Get, Sessions, Write
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Result

log = logging.getLogger(__name__)

_TAKEOVER_SECONDS = 0.5
_SENT_AGAIN = "The node's link dropped during this call, so it was sent again. It ran only once."


class Links:
    """The link of each node that has one."""

    def __init__(
        self, roster: Roster, relay: Relay, catch_up: Callable[[], HubSettings], pauses: Pauses
    ) -> None:
        """`catch_up` brings the roster's members up to date, and gives the settings as they are."""
        self._roster = roster
        self._relay = relay
        self._catch_up = catch_up
        self._pauses = pauses
        self._forget_order: str | None = None  # the last that the open links were given
        self._open: dict[str, tuple[Peer, Link]] = {}
        self._contacts: defaultdict[str, Contact] = defaultdict(Contact)
        self._serving = 0
        self._came_or_went = Nudge()

    async def serve(self, peer: Peer, socket: Socket) -> Closing:
        """Run a node's link until it ends, and say how to close the socket."""
        name = peer.name
        if name in self._open:
            # A dial that the node gave up on can arrive after its next one, and then hangs up at
            # once. If it took over, the live link would get 4409, and the node would quit.
            await trio.sleep(_TAKEOVER_SECONDS)
        settings = self._catch_up()
        if unwelcome := self._objection(peer, settings):
            return unwelcome
        order = settings.forget_order if peer.membership in settings.forget_members else None
        self._end(name, Closing(CloseCode.REPLACED, "a newer link of this node took over"))
        on_ready = functools.partial(self._ready, name)
        link = Link(name, self._roster, self._relay, self._contacts[name], on_ready)
        if order:
            link.order(ForgetFrame(order))
        if name in self._roster.schedules:
            link.order(PauseFrame(self._pauses.due_on(name)))
        entry = (peer, link)
        self._open[name] = entry
        self._serving += 1
        self._came_or_went.give()
        try:
            return await link.run(socket)
        finally:
            self._serving -= 1
            self._came_or_went.give()
            if self._open.get(name) is entry and link.closing:
                self._end(name, link.closing)

    def end_unwelcome(self, settings: HubSettings) -> None:
        """End the links and the streams of the nodes that were removed or are now shut out."""
        for peer, link in list(self._open.values()):
            link.streams.end_unwelcome(settings)
            if unwelcome := self._objection(peer, settings):
                self._end(peer.name, unwelcome)

    def give_orders(self, settings: HubSettings) -> None:
        """Pass a new `lock --stop-clones`, and the pauses that are due, to the open links."""
        if settings.forget_order and settings.forget_order != self._forget_order:
            self._forget_order = settings.forget_order
            members = set(settings.forget_members)
            for peer, link in self._open.values():
                if peer.membership in members:
                    link.order(ForgetFrame(settings.forget_order))
        for name, ids in self._pauses.due().items():
            if ready := self._ready_link(name):
                ready.order(PauseFrame(ids))

    def forget(self, name: str) -> None:
        """End the link of a node that has left the roster, and wake the calls that wait for it."""
        self._end(name, _removed())
        if name in self._contacts:
            self._contacts.pop(name).wake_callers()

    async def end_all(self) -> None:
        """End every link, and wait until none is being served."""
        while self._serving:
            for name in list(self._open):
                self._end(name, Closing(CloseCode.GOING_AWAY, "the hub is stopping"))
            await self._came_or_went.wait()

    async def call(
        self,
        name: str,
        call: Get | Sessions | Write,
        by: str,
        deadline: float,
        origin: Origin | None = None,
    ) -> Result:
        """Ask a node. A write whose link drops is sent again: its request id makes that safe."""
        node = self._roster.known(name)
        contact = self._contacts[name]
        if not node.online:
            raise _offline(node)
        params = to_params(call, ("node", "wait"))
        frame_with = functools.partial(ToolFrame, by=by, params=params, origin=origin)
        resent = False
        with contact.patience(deadline):
            while self._roster.has(name, node.membership):
                if link := self._ready_link(name):
                    try:
                        answer = read_answer(name, call, await link.answers.ask(frame_with))
                    except LinkLost:
                        resent = isinstance(call, Write)
                    except Refusal as refusal:
                        if resent:  # the first sending may have run all the same
                            raise no_answer(call, refusal.message) from None
                        raise
                    else:
                        warnings = (answer.warning, _SENT_AGAIN if resent else None)
                        return attrs.evolve(
                            answer, warning=" ".join(filter(None, warnings)) or None
                        )
                elif isinstance(call, Write):
                    await self.until_online(name)
                else:
                    break
        late = f" within the call's {CALL_SECONDS} s" if trio.current_time() >= deadline else ""
        raise no_answer(call, f"The node {name} did not answer{late}.")

    def open_stream(
        self, name: str, purpose: Purpose
    ) -> AbstractAsyncContextManager[trio.abc.HalfCloseableStream]:
        """Open a stream to a joined node, or raise `trio.BrokenResourceError`."""
        link = self._ready_link(name)
        if link is None:
            raise trio.BrokenResourceError(f"the node {name} is offline")
        return link.streams.open(purpose)

    def redeem(self, peer: Peer, ticket: Secret) -> Invitation | None:
        """Spend a stream's ticket. None unless it is unused, and was sent on this node's link."""
        link = self._ready_link(peer.name)
        return link.streams.redeem(ticket) if link else None

    async def serve_streams(self, peer: Peer, invitation: Invitation, socket: Socket) -> Closing:
        """Run a WebSocket that a node dialled for streams, and say how to close it at its end."""
        if unwelcome := self._objection(peer, self._catch_up()):
            return unwelcome
        await invitation.accept(peer, socket)
        return Closing(CloseCode.GOING_AWAY, "the hub has no more use for it")

    async def until_online(self, name: str) -> None:
        """Return when the node next links, or is removed."""
        await self._contacts[name].came_online.wait()

    def _ready_link(self, name: str) -> Link | None:
        _, link = self._open.get(name, (None, None))
        return link if link and link.ready and not link.closing else None

    def _objection(self, peer: Peer, settings: HubSettings) -> Closing | None:
        """Return why a peer may not be connected, or None if it may."""
        if not self._roster.has(peer.name, peer.membership):
            return _removed()
        if not peer.is_admitted(settings):
            return Closing(CloseCode.NOT_ALLOWED, "shut out by the hub's lock or allowlist")
        return None

    def _ready(self, name: str) -> None:
        log.info("node %s is online", name)
        self._contacts[name].wake_callers()

    def _end(self, name: str, closing: Closing) -> None:
        if name in self._open:
            peer, link = self._open.pop(name)
            link.close(closing)
            log.info("node %s is offline: %s", name, closing.reason)
            if self._roster.has(name, peer.membership):
                self._roster.set_offline(name)
                if isinstance(closing, OtherProtocol):
                    self._roster.set_refused(name, closing.protocol)


def _removed() -> Closing:
    return Closing(CloseCode.NOT_ALLOWED, "this node was removed")


def _offline(node: NodeRecord) -> Refusal:
    """Make the refusal for a call to a node that is offline."""
    if node.why_refused:
        message = f"This call ran nothing (an earlier one may have). {node.why_refused}"
        return Refusal(Code.OFFLINE, message)
    seen = f"was last seen at {format_time(node.last_seen)}" if node.last_seen else "never linked"
    return Refusal(
        Code.OFFLINE,
        f"The node {node.name} is offline, so this call ran nothing (an earlier one may have). "
        f"It {seen}. Wake it, or run `shadowclone-hub doctor` on it.",
    )
