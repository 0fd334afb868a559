"""All of sign-in over one database."""

from datetime import datetime

import attrs

from shadowclone_hub.auth.callers import Callers
from shadowclone_hub.auth.clients import Client, Clients
from shadowclone_hub.auth.consents import Consents
from shadowclone_hub.auth.grants import Grants, Reason
from shadowclone_hub.auth.lock import LockableSettings
from shadowclone_hub.auth.lockouts import Lockouts
from shadowclone_hub.auth.nodes import JoinedNodes
from shadowclone_hub.auth.pairing import Pairing
from shadowclone_hub.auth.pools import Pools
from shadowclone_hub.auth.preview_passes import PreviewPasses
from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.settings import HubSettings

_WAYS_IN = (
    "pairing_codes",
    "consents",
    "local_tokens",
    "nodes",
    "pools",
    "pool_codes",
    "preview_passes",
)


@attrs.frozen
class ApprovedClient:
    """A client as the owner is shown it. If it has lost its access, `reason` says why."""

    id: str
    name: str
    redirect_hosts: list[str]
    approved_at: datetime
    last_used_at: datetime | None
    active: bool
    reason: Reason | None


class Authority:
    """The parts of sign-in, wired to one database and one clock."""

    def __init__(self, db: Database, clock: Clock = utc_now) -> None:
        self.db = db
        self.clock = clock
        self.settings = LockableSettings(db, HubSettings)
        self.pairing = Pairing(db, clock)
        self.clients = Clients(db, clock)
        self.grants = Grants(db, clock, self.settings)
        self.lockouts = Lockouts(db, clock, self.grants)
        self.consents = Consents(db, clock, self.clients, self.pairing, self.grants)
        self.pools = Pools(db, clock)
        self.nodes = JoinedNodes(db, clock, self.pairing, self.pools)
        self.callers = Callers(db, self.nodes)
        self.preview_passes = PreviewPasses(db, clock)

    def approved_clients(self) -> list[ApprovedClient]:
        """List the clients that were ever approved, oldest first."""
        with self.db.snapshot():
            return [self._describe(client) for client in self.clients.approved()]

    def sign_out_boards(self) -> list[Client]:
        """Revoke the browsers that are signed in at /board, and return them."""
        settings = self.settings.read()
        origins = (settings.issuer, settings.loopback_url, f"http://localhost:{settings.port}")
        addresses = {f"{origin}/board" for origin in origins}
        with self.db.transaction():
            boards = [
                client
                for client in self.clients.approved()
                if addresses.intersection(client.redirect_uris) and self._describe(client).active
            ]
            for client in boards:
                self.grants.revoke_client(client)
        return boards

    def prune(self) -> None:
        """Delete the wrong tries, forms and tokens that no longer matter."""
        with self.db.transaction():
            self.pairing.prune()
            self.consents.prune()
            self.grants.prune()
            self.preview_passes.prune()

    def end_restored_access(self) -> None:
        """End all access in a restored database, since any may have been revoked meanwhile."""
        with self.db.transaction():
            self.grants.end_all(Reason.RESTORED)
            for table in _WAYS_IN:
                self.db.run(f"DELETE FROM {table}")

    def _describe(self, client: Client) -> ApprovedClient:
        grants = self.grants.of(client)
        reasons = [grant.why_dead(self.settings.read().issuer, self.clock()) for grant in grants]
        active = None in reasons
        return ApprovedClient(
            id=client.id,
            name=client.name,
            redirect_hosts=client.redirect_hosts,
            approved_at=grants[-1].approved_at,
            last_used_at=max(filter(None, (grant.last_used_at for grant in grants)), default=None),
            active=active,
            reason=None if active else reasons[-1],
        )
