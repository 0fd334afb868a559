"""Rule 11: all that the token of a pool's member reaches.

Its calls never enter the `Fleet`, so they meet no route, ticket, placement or other node. Each goes
back over the member's own link, or is answered from a roster that holds that member alone.
"""

import logging

import attrs
import trio

from shadowclone_hub.fleet.links import Links
from shadowclone_hub.fleet.listing import list_clones
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model import calls
from shadowclone_hub.model.calls import CALL_SECONDS, Call, Get, ListClones
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import BUSY, Listing, Result, Summary

log = logging.getLogger(__name__)

# An operation is closed to members until it is named here.
OPEN_TO_MEMBERS = (
    calls.ListClones,
    calls.Get,
    calls.Sessions,
    calls.Start,
    calls.Schedule,
    calls.Send,
    calls.Answer,
    calls.Stop,
    calls.Preview,
    calls.Publish,
    calls.Merge,
    calls.Run,
    calls.Undo,
    calls.Archive,
    calls.Attach,
)


@attrs.frozen
class MembersView:
    """The hub as one member sees it: a `Node` with no other machine."""

    _roster: Roster
    _links: Links
    name: str
    membership: str

    async def call(self, call: Call, by: str) -> Result:
        """Carry out a call on the member itself, or refuse it."""
        if type(call) not in OPEN_TO_MEMBERS:
            raise Refusal(Code.INVALID, f"A pool's member may not call `{call.operation}`.")
        if call.node not in (None, self.name):
            # The same words whether that node exists or not.
            message = f"{self.name} is a pool's member, and reaches no node but itself."
            raise Refusal(Code.NOT_FOUND, message)
        self._require_membership()
        if isinstance(call, ListClones):
            return await self._list(call)
        deadline = trio.current_time() + CALL_SECONDS
        if isinstance(call, Get) and call.wait:
            with trio.move_on_after(call.wait):
                await self._roster.wait_while(self.name, call.id, lambda clone: clone.state in BUSY)
            self._require_membership()
        result = await self._links.call(self.name, call, by, deadline)
        if isinstance(call, calls.Write):
            log.info("%s: %s on itself", by, call.operation)
        return result

    async def _list(self, call: ListClones) -> Listing:
        """Answer from a copy of its part of the roster, which is kept current for a `wait`."""
        own = self._roster.part_of(self.name)

        def follow(old: Summary | None, new: Summary | None) -> None:
            if new and new.node == self.name and self._roster.has(self.name, self.membership):
                own.update(self.name, None, [new], [])
            elif old and old.node == self.name:
                own.update(self.name, None, [], [old.id])

        with self._roster.observed_by(follow):
            return await list_clones(own, call, self.name)

    def _require_membership(self) -> None:
        """Refuse a member whose name has passed to another since its token was checked."""
        if not self._roster.has(self.name, self.membership):
            raise Refusal(Code.NOT_FOUND, f"The hub no longer knows this node, {self.name}.")
