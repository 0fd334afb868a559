"""A clone that met a limit, a passing error or a reboot goes on when its time has come."""

import attrs
import trio

from shadowclone_hub.base.clock import LEAST_STEP_BACK
from shadowclone_hub.clones import states
from shadowclone_hub.clones.store import Store


@attrs.frozen
class Resuming:
    store: Store

    def watched(self) -> list[str]:
        now = self.store.clock()
        is_off = not self.store.settings().resume  # then their times are cleared at once
        due = [id for id, at in self.store.resuming().items() if at <= now or is_off]
        return due + self.store.resuming_but_ended_after(now + LEAST_STEP_BACK)

    async def act(self, id: str) -> None:
        await trio.to_thread.run_sync(self._resume, id)

    def _resume(self, id: str) -> None:
        with self.store.db.transaction():
            if states.allows(self.store.clone(id), states.ResumeDue):
                self.store.apply(id, states.ResumeDue(self.store.settings().resume))
