"""The cap on open connections, and which one gives way to a newcomer."""

import resource
from collections import OrderedDict
from typing import Protocol

MOST_CONNECTIONS = 4096


def connection_cap() -> int:
    """Return how many connections may be open.

    That is half of the files that this process may open. Databases and git need the rest.
    """
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return MOST_CONNECTIONS
    return min(MOST_CONNECTIONS, files // 2)


class Connection(Protocol):
    """An open connection that can be made to give way."""

    def drop(self) -> None:
        """Close it at once."""


class Connections:
    """The open connections, in the order in which they give way.

    Those without a token go first, then signed-in ones that are between requests. In each group the
    oldest goes first. A signed-in call or a node's link is never dropped.
    """

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self._strangers: OrderedDict[Connection, None] = OrderedDict()
        self._resting: OrderedDict[Connection, None] = OrderedDict()
        self._working: set[Connection] = set()

    def admit(self, connection: Connection) -> bool:
        """Add a connection, dropping another if need be. Return False if none can give way."""
        if len(self._strangers) + len(self._resting) + len(self._working) >= self.cap:
            group = self._strangers or self._resting
            if not group:
                return False
            oldest, _ = group.popitem(last=False)
            oldest.drop()
        self._strangers[connection] = None
        return True

    def note_request(self, connection: Connection) -> None:
        """Count a connection as a stranger again, since a proxy passes many callers over one."""
        if self.remove(connection):
            self._strangers[connection] = None

    def note_sign_in(self, connection: Connection) -> None:
        """Keep a connection for as long as its request lasts, since that has a valid token."""
        if self.remove(connection):
            self._working.add(connection)

    def note_idle(self, connection: Connection) -> None:
        """Let a signed-in connection give way again, now that its request has ended."""
        if connection in self._working:
            self._working.remove(connection)
            self._resting[connection] = None

    def remove(self, connection: Connection) -> bool:
        """Forget a connection. Return False if it has been dropped already."""
        known = (
            connection in self._strangers
            or connection in self._resting
            or connection in self._working
        )
        self._strangers.pop(connection, None)
        self._resting.pop(connection, None)
        self._working.discard(connection)
        return known
