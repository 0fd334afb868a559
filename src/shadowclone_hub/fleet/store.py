"""The copy of the roster that outlasts a restart."""

import attrs

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.data import structure
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Outbox
from shadowclone_hub.fleet.records import NodeRecord, Unsaved
from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.results import Summary


@attrs.frozen
class FleetStore:
    """The tables of `hub.db` that hold the roster."""

    db: Database
    clock: Clock

    def nodes(self) -> list[NodeRecord]:
        """Read the saved nodes, in order of name."""
        return self.db.all(NodeRecord, "SELECT * FROM view_nodes ORDER BY name")

    def clones(self) -> list[Summary]:
        """Read the saved clones of all nodes."""
        rows = self.db.rows("SELECT summary FROM view_clones")
        return [structure(summary, Summary) for (summary,) in rows]

    def load(self) -> Roster:
        """Build a roster from what was saved. Every node in it is offline."""
        with self.db.snapshot():
            return Roster(self.clock, self.nodes(), self.clones())

    def forget_all(self) -> None:
        """Delete the roster, the transfers that were under way, and the pushes that were due."""
        with self.db.transaction():
            for table in ("view_nodes", "view_clones", "tickets"):
                self.db.run(f"DELETE FROM {table}")
            Outbox(self.db).clear()

    def save(self, changes: Unsaved) -> None:
        """Write changes together with their events, so that a restart repeats no push."""
        with self.db.transaction():
            for name, node in changes.nodes.items():
                self.db.run("DELETE FROM view_nodes WHERE name = ?", name)
                if node:
                    self.db.insert("view_nodes", node)
            for key, clone in changes.clones.items():
                self.db.run("DELETE FROM view_clones WHERE node = ? AND id = ?", *key)
                if clone:
                    self.db.run("INSERT INTO view_clones VALUES (?, ?, ?)", *key, clone)
            for event in changes.events:
                Outbox(self.db).add(event)
