"""The hub's record of each `start` with `from`. Only an open ticket lets a bundle through.

A ticket's id is no secret: it works only for the node that it was issued for.
"""

import contextlib
import secrets
from collections.abc import AsyncIterator
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.fleet.records import NodeRecord
from shadowclone_hub.fleet.routes import LIFETIME, request_key
from shadowclone_hub.fleet.sources import SourceLocation
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Start
from shadowclone_hub.model.refusal import Code, Refusal

UNUSED_DAYS = 30
_USE_PRECISION = timedelta(days=1)


@attrs.frozen(kw_only=True)
class Ticket:
    """Lets one target fetch one source's bundle."""

    id: str = attrs.Factory(lambda: secrets.token_hex(16))
    request: str
    source: SourceLocation
    target: str  # that node's membership
    open: bool
    issued_at: datetime
    used_at: datetime

    @property
    def origin(self) -> Origin:
        """What the target is told of the source."""
        return Origin(
            ticket=self.id,
            node=self.source.node,
            id=self.source.id,
            unfinished=self.source.unfinished,
            for_review=self.source.for_review,
            repository=self.source.repository,
            agent=self.source.agent,
        )


@attrs.frozen
class Tickets:
    """The table of tickets in `hub.db`."""

    db: Database
    clock: Clock

    def earlier(self, call: Start) -> Ticket | None:
        """Return the ticket that this call got before, if it did.

        A repeat must name the same source, though `last` or its agent has changed since.
        """
        sql = "SELECT * FROM tickets WHERE request = ? AND issued_at > ? ORDER BY issued_at DESC"
        return self.db.one(Ticket, sql, request_key(call), self.clock() - LIFETIME)

    @contextlib.asynccontextmanager
    async def issuing(
        self, call: Start, source: SourceLocation, target: NodeRecord
    ) -> AsyncIterator[Ticket]:
        """Give the call's earlier ticket, or else a new one.

        A new one is withdrawn if the block raises a refusal which proves that nothing ran.
        """
        if earlier := self.earlier(call):
            yield earlier
            return
        now = self.clock()
        ticket = Ticket(
            request=request_key(call),
            source=source,
            target=target.membership,
            open=source.node != target.name,
            issued_at=now,
            used_at=now,
        )
        await trio.to_thread.run_sync(self._add, ticket)
        try:
            yield ticket
        except Refusal as refusal:
            if refusal.code != Code.UNKNOWN_OUTCOME:
                await self._try("DELETE FROM tickets WHERE id = ?", ticket.id)
            raise

    def held_by(self, membership: str, id: str) -> Ticket | None:
        """Return the ticket with this id, if it is open and was issued for this target."""
        sql = "SELECT * FROM tickets WHERE id = ? AND target = ? AND open AND used_at > ?"
        return self.db.one(Ticket, sql, id, membership, self._expiry())

    async def note_use(self, ticket: Ticket) -> None:
        """Put off a ticket's expiry."""
        now = self.clock()
        if abs(now - ticket.used_at) >= _USE_PRECISION:
            await self._try("UPDATE tickets SET used_at = ? WHERE id = ?", now, ticket.id)

    async def close(self, ticket: Ticket) -> None:
        """Let no more through on a ticket."""
        await self._try("UPDATE tickets SET open = 0 WHERE id = ?", ticket.id)

    def _add(self, ticket: Ticket) -> None:
        with self.db.transaction():
            self.db.run("DELETE FROM tickets WHERE used_at <= ?", self._expiry())
            self.db.insert("tickets", ticket)

    def _expiry(self) -> datetime:
        return self.clock() - timedelta(days=UNUSED_DAYS)

    async def _try(self, sql: str, *parameters: object) -> None:
        """Run a statement that no call should fail for. A ticket that is left expires."""
        with contextlib.suppress(StorageError):
            await trio.to_thread.run_sync(self.db.run, sql, *parameters)
