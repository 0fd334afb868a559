"""What the roster holds of each node, and the changes that its store still lacks."""

from collections import deque
from datetime import datetime

import attrs

from shadowclone_hub.base.outbox import MOST_EVENTS, Event
from shadowclone_hub.link.protocol import why_refused
from shadowclone_hub.model.results import NodeStatus, Summary

CloneKey = tuple[str, str]  # the node's name and the clone's id


@attrs.frozen
class NodeRecord:
    """What the hub knows of one node, apart from its clones."""

    name: str
    # Tells a node from an earlier one of the same name.
    membership: str
    status: NodeStatus | None = None
    online: bool = False
    last_seen: datetime | None = None
    absence_reported: bool = False
    # What its last link spoke, if the hub refused it for that.
    refused_protocol: int | None = None
    owed_pauses: tuple[str, ...] = ()  # its schedules whose maker has lost its access

    @property
    def why_refused(self) -> str | None:
        """What to tell the owner, if the hub refuses this node's release."""
        if self.refused_protocol is None:
            return None
        return why_refused(self.name, self.refused_protocol)

    @property
    def takes_work(self) -> bool:
        """Whether a `start` can run there now."""
        return self.online and not (self.status and self.status.is_ending)

    @property
    def repositories(self) -> tuple[str, ...]:
        """The names of the repositories that it last reported."""
        return self.status.repositories if self.status else ()


@attrs.frozen
class Unsaved:
    """Changes that the store does not have yet. None stands for a removal."""

    nodes: dict[str, NodeRecord | None] = attrs.Factory(dict)
    clones: dict[CloneKey, Summary | None] = attrs.Factory(dict)
    events: deque[Event] = attrs.Factory(lambda: deque(maxlen=MOST_EVENTS))

    def __bool__(self) -> bool:
        return bool(self.nodes or self.clones or self.events)

    def then(self, later: "Unsaved") -> "Unsaved":
        """Combine these changes with later ones, which win."""
        return Unsaved(
            self.nodes | later.nodes, self.clones | later.clones, self.events + later.events
        )
