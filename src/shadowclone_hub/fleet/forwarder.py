"""The `Node` behind `mcp` and the `clone` commands: the hub, or else this machine alone."""

import attrs
import trio

from shadowclone_hub.fleet.hub_client import HubSilent
from shadowclone_hub.tools.calls import Call, Get, ListClones, Start, Write
from shadowclone_hub.tools.node import Machine, Node
from shadowclone_hub.tools.refusal import Code, Refusal, unknown_outcome
from shadowclone_hub.tools.results import Detail, Result


@attrs.frozen
class Forwarder:
    hub: Node
    machine: Machine

    async def call(self, call: Call, by: str) -> Result:
        began, name = trio.current_time(), self.machine.report().name
        link_down = f"The hub has no link to the node {name}."
        try:
            result = await self.hub.call(call, by)
            if not (
                isinstance(result, Detail) and result.clone.stale and result.clone.node == name
            ):
                return result
            silence = HubSilent(link_down, reached=False)
        except HubSilent as error:
            silence = error
        except Refusal as refusal:
            if not self._may_do_better(call, refusal):
                raise
            silence = HubSilent(link_down, reached=refusal.code == Code.UNKNOWN_OUTCOME)
        if isinstance(call, Get):
            call = attrs.evolve(call, wait=max(0, call.wait - (trio.current_time() - began)))
        try:
            return await self._here(call, by, str(silence))
        except Refusal as refusal:
            if silence.reached and isinstance(call, Write):
                here = f" Here: {refusal.message}" if self._is_for_here(call) else ""
                raise unknown_outcome(f"{silence}{here}", call.request_id) from None
            raise

    async def _here(self, call: Call, by: str, why: str) -> Result:
        """Rule 10. The call keeps its request id, so it cannot run both there and here."""
        name = self.machine.report().name
        if not (self._is_for_here(call) or (isinstance(call, ListClones) and call.node is None)):
            raise Refusal(
                Code.OFFLINE,
                f"{why} Without it only this machine, {name}, can be reached, so nothing ran. "
                f'To start a clone here, pass node "{name}"; `list` shows the clones here.',
            )
        result = await self.machine.call(attrs.evolve(call, node=None), by)
        return attrs.evolve(result, caveat=f"{why} This covers this machine only, {name}.")

    def _is_for_here(self, call: Call) -> bool:
        report = self.machine.report()
        if call.node is not None or isinstance(call, Start | ListClones):
            return call.node == report.name
        return call.id in report.clones

    def _may_do_better(self, call: Call, refusal: Refusal) -> bool:
        """Whether the hub failed only for want of this very node's link."""
        if refusal.code == Code.NOT_FOUND:
            unheard_of = not isinstance(call, Start | ListClones) and call.node is None
            return unheard_of and self._is_for_here(call)
        return refusal.code in (Code.OFFLINE, Code.UNKNOWN_OUTCOME) and self._is_for_here(call)
