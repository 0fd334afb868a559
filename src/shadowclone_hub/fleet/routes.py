"""Where each write was sent. Only that node remembers the write, so a repeat must go there too."""

import contextlib
import hashlib
import json
import sqlite3
import weakref
from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta

import attrs
import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.fleet.pools import PoolIndex
from shadowclone_hub.model.arguments import to_params
from shadowclone_hub.model.calls import AUTO_PREFIX, Start, Write
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.schedules import target_of

LIFETIME = timedelta(hours=24)
# A node takes the same words for a repeat for 2 minutes from when it ran them, which may be a
# whole call's time after they were sent.
SAME_WORDS = timedelta(minutes=3)


@attrs.frozen
class _Added:
    """A route that was just stored, with the rows that it replaced, so that it can be undone."""

    key: str
    node: str
    at: datetime
    replaced: list[sqlite3.Row]


def request_key(call: Write) -> str:
    """Return a hash of a write's id and words, whichever node it names."""
    return _key(call, "node")


def node_of(route: str) -> str:
    """Return the node's name in a route. That of a pool's member goes on with `@MEMBERSHIP`."""
    return route.partition("@")[0]


class Routes:
    """Remembers for a day which node each write went to.

    A route is stored under the whole request. That of a `start` is also stored under its request id
    alone and under its words alone, since a node knows a repeat by either. Its words are stored
    again for the pool that it went to, which a `start` that names that pool looks up.
    """

    def __init__(
        self, db: Database, clock: Clock, pools: Callable[[], PoolIndex] = PoolIndex
    ) -> None:
        self._db = db
        self._pools = pools
        self._clock = clock
        self._turns: weakref.WeakValueDictionary[str, trio.Lock] = weakref.WeakValueDictionary()

    def has_sent(self, call: Write) -> bool:
        """Return whether this very request, with the same id and the same words, has a route."""
        return self.sent_to(call) is not None

    def sent_to(self, call: Write) -> str | None:
        """Return the node that this very request went to."""
        return self._node(request_key(call), LIFETIME)

    def earlier(self, call: Write) -> str | None:
        """Return the node that this write went to before, if it did."""
        found = self._node(request_key(call), LIFETIME)
        if found is None and self._is_placed(call):
            found = self._node(_id_key(call), LIFETIME)
        if found is None and self._is_known_by_words(call):
            return self._node(_words_key(call, call.node), SAME_WORDS)
        return found

    @contextlib.asynccontextmanager
    async def sending(self, call: Write, node: str) -> AsyncIterator[str | None]:
        """Give the node that this write went to before, or None.

        If there is none, `node` is recorded as that one, unless the block then raises a refusal
        which proves that nothing ran.
        """
        # In turn, so that one caller's refusal cannot drop the route under another's success.
        async with contextlib.AsyncExitStack() as turns:
            by_words = [_words_key(call)] if self._is_known_by_words(call) else []
            for key in [request_key(call), *by_words]:
                await turns.enter_async_context(self._turns.setdefault(key, trio.Lock()))
            earlier, added = await trio.to_thread.run_sync(self._find_or_add, call, node)
            try:
                yield earlier
            except Refusal as refusal:
                if added and refusal.code != Code.UNKNOWN_OUTCOME:
                    await trio.to_thread.run_sync(self._undo, added)
                raise

    def _is_placed(self, call: Write) -> bool:
        """Return whether the hub chooses its node. Only then may a like request's route decide."""
        return target_of(call) is None and (call.node is None or call.node in self._pools().members)

    def _is_known_by_words(self, call: Write) -> bool:
        return self._is_placed(call) and call.request_id.startswith(AUTO_PREFIX)

    def _node(self, key: str, lifetime: timedelta) -> str | None:
        sql = "SELECT node FROM routes WHERE key = ? AND at > ?"
        node: str | None = self._db.value(sql, key, self._clock() - lifetime)
        return node

    def _find_or_add(self, call: Write, node: str) -> tuple[str | None, list[_Added]]:
        """Return the write's earlier node, and the routes that were stored for it now."""
        with self._db.transaction():
            now = self._clock()
            self._db.run("DELETE FROM routes WHERE at <= ?", now - LIFETIME)
            earlier = self.earlier(call)
            if self.has_sent(call):
                return earlier, []
            added = []
            went = node if earlier is None else earlier
            more = [_id_key(call), _words_key(call)] if isinstance(call, Start) else []
            if more and (pool := self._pools().of(node_of(went))):
                more.append(_words_key(call, pool))
            for key in [request_key(call), *more]:
                # After the clock has stepped back, a route's age is unknown. It counts from now.
                sql = "SELECT node, min(at, ?) FROM routes WHERE key = ?"
                added.append(_Added(key, went, now, self._db.rows(sql, now, key)))
                self._db.run("REPLACE INTO routes VALUES (?, ?, ?)", key, went, now)
            return earlier, added

    def _undo(self, added: list[_Added]) -> None:
        # The refusal says more than this error would, and a kept route is safe.
        with contextlib.suppress(StorageError), self._db.transaction():
            for each in added:
                # Not if another `start` with the same words or id has replaced it since.
                sql = "DELETE FROM routes WHERE key = ? AND node = ? AND at = ?"
                self._db.run(sql, each.key, each.node, each.at)
                for row in each.replaced:
                    self._db.run("INSERT OR IGNORE INTO routes VALUES (?, ?, ?)", each.key, *row)


def _id_key(call: Write) -> str:
    return _digest(call.request_id)


def _words_key(call: Write, pool: str | None = None) -> str:
    words = _key(call, "node", "request_id")
    return _digest([words, pool]) if pool else words


def _key(call: Write, *without: str) -> str:
    return _digest(to_params(call, (*without, "confirm")))


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()
