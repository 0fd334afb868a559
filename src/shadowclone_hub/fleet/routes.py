"""Where each write was sent. Only that node knows its request id, so a repeat must go there too."""

import contextlib
import hashlib
import json
import weakref
from collections.abc import AsyncIterator
from datetime import timedelta

import trio

from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.tools.arguments import to_params
from shadowclone_hub.tools.calls import Write
from shadowclone_hub.tools.refusal import Code, Refusal

_LIFETIME = timedelta(hours=24)


class Routes:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock
        self._turns: weakref.WeakValueDictionary[str, trio.Lock] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def sending(self, call: Write, node: str) -> AsyncIterator[str | None]:
        """Give the node that this write went to before. If there is none, record `node` as that
        one, unless the block then raises a refusal which proves that nothing ran."""
        key = hashlib.sha256(json.dumps(to_params(call, ("node",))).encode()).hexdigest()
        # In turn, so that one caller's refusal cannot drop the route under another's success.
        async with self._turns.setdefault(key, trio.Lock()):
            earlier = await trio.to_thread.run_sync(self._find_or_add, key, node)
            try:
                yield earlier
            except Refusal as refusal:
                if earlier is None and refusal.code != Code.UNKNOWN_OUTCOME:
                    await trio.to_thread.run_sync(self._drop, key)
                raise

    def _find_or_add(self, key: str, node: str) -> str | None:
        with self._db.transaction():
            self._db.run("DELETE FROM routes WHERE at <= ?", self._clock() - _LIFETIME)
            earlier: str | None = self._db.value("SELECT node FROM routes WHERE key = ?", key)
            self._db.run("INSERT OR IGNORE INTO routes VALUES (?, ?, ?)", key, node, self._clock())
            return earlier

    def _drop(self, key: str) -> None:
        with contextlib.suppress(StorageError):  # the refusal says more, and a kept route is safe
            self._db.run("DELETE FROM routes WHERE key = ?", key)
