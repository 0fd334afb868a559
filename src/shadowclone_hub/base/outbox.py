"""Events to tell the owner of.

Each is stored in the transaction that caused it, so a restart neither loses nor repeats one.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

import attrs

from shadowclone_hub.base.database import Database

# Bounds the table while pushes cannot be delivered; the oldest events go first.
MOST_EVENTS = 1000


class EventKind(StrEnum):
    """What happened. The comments name the facts that each kind carries."""

    CLONE_CHANGED = "clone_changed"  # id, node, state, title, question, pull_request, resume_at
    RACE_ENDED = "race_ended"  # id (of the best), node, title, results
    NODE_ABSENT = "node_absent"  # node, clones
    CLIENT_APPROVED = "client_approved"  # client, client_id, source
    NODE_APPROVED = "node_approved"  # node, source
    TOKEN_REUSED = "token_reused"  # client, client_id
    GRANT_ENDED = "grant_ended"  # client, client_id, cause
    NEVER_REFRESHES = "never_refreshes"  # client, client_id, cause
    SCHEDULE_MADE = "schedule_made"  # id, node, title, by, next_at, verb (made or resumed)
    SCHEDULE_HELD_UP = "schedule_held_up"  # id, node, title, held_up, last_clone
    CI_BLOCKED = "ci_blocked"  # as for a clone that has changed
    HUB_WARNING = "hub_warning"  # text


@attrs.frozen
class Event:
    """Something that the owner gets a push about."""

    kind: EventKind
    facts: Mapping[str, str]
    at: datetime
    id: int | None = None


@attrs.frozen
class Outbox:
    """The queue of events that have not been pushed yet."""

    db: Database

    def add(self, event: Event) -> None:
        """Queue an event, and drop the oldest if there are too many."""
        with self.db.transaction():
            self.db.insert("outbox", event)
            self.db.run("DELETE FROM outbox WHERE id <= last_insert_rowid() - ?", MOST_EVENTS)

    def oldest(self) -> Event | None:
        """Return the next event to push, which stays queued."""
        return self.db.one(Event, "SELECT * FROM outbox ORDER BY id LIMIT 1")

    def remove(self, event: Event) -> None:
        """Forget an event that has been handled."""
        self.db.run("DELETE FROM outbox WHERE id = ?", event.id)

    def clear(self) -> None:
        """Forget every event."""
        self.db.run("DELETE FROM outbox")
