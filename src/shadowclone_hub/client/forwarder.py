"""The `Node` behind `mcp` and the `clone` commands: the hub, or else this machine alone."""

import math
from typing import Protocol

import attrs
import trio

from shadowclone_hub.base.errors import DiskFull
from shadowclone_hub.client.exchange import HubSilent, for_want_of_link, is_stale
from shadowclone_hub.fleet.routes import Routes
from shadowclone_hub.model.calls import (
    AUTO_PREFIX,
    CALL_SECONDS,
    Archive,
    Call,
    Get,
    ListClones,
    Sessions,
    Start,
    Stop,
    Write,
)
from shadowclone_hub.model.node import Node, Report
from shadowclone_hub.model.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.model.results import Result
from shadowclone_hub.model.schedules import target_of
from shadowclone_hub.model.sessions import is_session_id

_HUBS_CHOICE = ""  # the route of a write that names no node
# Past the hub's own deadline, whose answer says more, and still before a client gives up.
_READ_SECONDS = CALL_SECONDS + 3


class _Unlinked(HubSilent):
    """The hub answered, but has no link to this machine."""

    def __init__(self, name: str, *, reached: bool) -> None:
        super().__init__(f"The hub has no link to the node {name}.", reached=reached)


class ThisMachine(Node, Protocol):
    """What the forwarder needs of the machine that it runs on."""

    def report(self) -> Report:
        """Return its state now."""


class FirstRunCheck(Protocol):
    """Guards a `start` that is about to run here without the hub."""

    def __call__(self, call: Start, by: str, /) -> None:
        """Raise `Refusal` if, for all that this machine knows, it has run on another. It blocks."""


@attrs.frozen
class Forwarder:
    """Sends each call to the hub, and turns to this machine if the hub is silent."""

    hub: Node
    machine: ThisMachine
    routes: Routes
    require_first_run: FirstRunCheck

    async def call(self, call: Call, by: str) -> Result:
        """Carry out a call through the hub, or else here if rule 10 allows."""
        try:
            return await self._route(call, by)
        except DiskFull:
            if not isinstance(call, Stop | Archive):
                raise
        # Its route could not be stored, and the clone's own node knows a repeat without one.
        return await self._write(call, call, by, sent_before=False)

    async def _route(self, call: Call, by: str) -> Result:
        """Send a write where it went before, and give a read its deadline."""
        if isinstance(call, Write):
            is_repeat = self.routes.has_sent(call)
            async with self.routes.sending(call, call.node or _HUBS_CHOICE) as earlier:
                if earlier is None:
                    return await self._write(call, call, by, sent_before=False)
                routed = attrs.evolve(call, node=earlier or None)
                if earlier == self._name and not is_repeat:
                    # It has the words of a `start` that named this machine, but names no node
                    # itself. By rule 10 it must not run here while the hub is silent.
                    return await self._write(routed, call, by, sent_before=False)
                return await self._write(routed, routed, by, sent_before=True)
        with trio.move_on_after(_READ_SECONDS):
            return await self._read(call, by)
        raise Refusal(
            Code.LIMIT,
            f"The call took over {CALL_SECONDS} s, the limit. Repeat it with a shorter `wait`.",
        )

    async def _read(self, call: ListClones | Get | Sessions, by: str) -> Result:
        """Ask the hub, or this machine if the hub is silent."""
        began = trio.current_time()
        patience = math.inf
        if isinstance(call, Get) and call.wait and self._is_for_here(call):
            # With this machine's link down, the hub would wait for news that never comes.
            await self.machine.call(Get(id=call.id, wait=call.wait), by)
            call = attrs.evolve(call, wait=0)
            patience = began + CALL_SECONDS
        why = "The hub did not answer in time."
        try:
            with trio.move_on_at(patience):
                return await self._ask_hub(call, by)
        except HubSilent as error:
            why = str(error)
        if isinstance(call, ListClones):
            call = attrs.evolve(call, wait=max(call.wait - (trio.current_time() - began), 0))
        return await self._here(call, by, why)

    @property
    def _name(self) -> str:
        return self.machine.report().name

    async def _write(self, routed: Write, alone: Write, by: str, *, sent_before: bool) -> Result:
        """Send `routed` to the hub. If that is silent, try `alone` on this machine."""
        try:
            return await self._ask_hub(routed, by)
        except HubSilent as error:
            why = str(error)
            may_have_run = sent_before or error.reached
            hub_answered = isinstance(error, _Unlinked)
        call = routed if hub_answered else alone
        # A hub that answers has looked the id up, and an automatic id was made just now.
        may_be_known = not (hub_answered or call.request_id.startswith(AUTO_PREFIX))
        may_be_known = may_be_known and not target_of(call)
        if may_be_known and isinstance(call, Start) and self._is_for_here(call):
            await trio.to_thread.run_sync(self.require_first_run, call, by)
        try:
            return await self._here(call, by, why)
        except Refusal as refusal:
            if may_have_run:
                here = f" Here: {refusal.message}" if self._is_for_here(call) else ""
                raise unknown_outcome(f"{why}{here}", call.request_id) from None
            raise

    async def _ask_hub(self, call: Call, by: str) -> Result:
        """Call the hub. One that fails only for want of this node's link counts as silent."""
        try:
            result = await self.hub.call(call, by)
        except Refusal as refusal:
            if for_want_of_link(call, refusal) and self._is_for_here(call):
                raise _Unlinked(self._name, reached=refusal.code == Code.UNKNOWN_OUTCOME) from None
            raise
        if is_stale(result) and self._is_for_here(call):
            raise _Unlinked(self._name, reached=False)
        return result

    async def _here(self, call: Call, by: str, why: str) -> Result:
        """Carry out a call on this machine alone, if it is for this machine (rule 10).

        The call keeps its request id, so it cannot run both there and here.
        """
        name = self._name
        is_a_session = isinstance(call, Get) and is_session_id(call.id)
        is_for_all = (is_a_session or isinstance(call, ListClones | Sessions)) and call.node is None
        if not (is_for_all or self._is_for_here(call)):
            raise Refusal(
                Code.OFFLINE,
                f"{why} Without it only this machine, {name}, can be reached, so nothing ran. "
                f'To start a clone here, pass node "{name}"; `list` shows the clones here.',
            )
        result = await self.machine.call(attrs.evolve(call, node=None), by)
        warning = f"{why} This covers this machine only, {name}. {result.warning or ''}"
        return attrs.evolve(result, warning=warning.rstrip())

    def _is_for_here(self, call: Call) -> bool:
        id = target_of(call)
        if call.node is not None or id is None:
            return call.node == self._name
        report = self.machine.report()
        return id in report.clones or any(each.id == id for each in report.status.schedules)
