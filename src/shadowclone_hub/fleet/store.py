"""The fleet's tables: the view's copy, and where each `start` was sent."""

from datetime import timedelta

import attrs

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.data import converter
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.outbox import Outbox
from shadowclone_hub.fleet.view import NodeRecord, Unsaved, View
from shadowclone_hub.tools.results import Summary

_ROUTE_LIFETIME = timedelta(hours=24)


@attrs.frozen
class FleetStore:
    db: Database
    clock: Clock

    def nodes(self) -> list[NodeRecord]:
        return self.db.all(NodeRecord, "SELECT * FROM view_nodes ORDER BY name")

    def clones(self) -> list[Summary]:
        rows = self.db.rows("SELECT summary FROM view_clones")
        return [converter.structure(summary, Summary) for (summary,) in rows]

    def load(self) -> View:
        with self.db.snapshot():
            return View(self.clock, self.nodes(), self.clones())

    def save(self, changes: Unsaved) -> None:
        """Events commit with the changes behind them, so a restart repeats no push."""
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

    def route_of(self, request_id: str) -> str | None:
        query = "SELECT node FROM start_routes WHERE request_id = ? AND at > ?"
        node: str | None = self.db.value(query, request_id, self.clock() - _ROUTE_LIFETIME)
        return node

    def add_route(self, request_id: str, node: str) -> None:
        """Only the node that got a start knows its request id, so a repeat must go there too."""
        with self.db.transaction():
            self.db.run("DELETE FROM start_routes WHERE at <= ?", self.clock() - _ROUTE_LIFETIME)
            self.db.run(
                "REPLACE INTO start_routes VALUES (?, ?, ?)", request_id, node, self.clock()
            )

    def remove_route(self, request_id: str) -> None:
        self.db.run("DELETE FROM start_routes WHERE request_id = ?", request_id)
