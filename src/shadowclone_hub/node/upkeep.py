"""What goes with every call and every change: starting the runners that are due."""

import contextlib
import logging
from collections.abc import Callable, Iterator

import attrs
import trio

from shadowclone_hub.base.environment import PROCESS_TAG, record_environment
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.clones import scheduler
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.variables import variables_to_store

log = logging.getLogger(__name__)


@attrs.define
class Upkeep:
    context: NodeContext
    is_service: bool = False  # this process is the machine's `serve` or `link`

    @property
    def is_served(self) -> bool:
        """Whether a `serve` or a `link` runs on this machine, and so its triggers."""
        home = self.context.home
        return self.is_service or is_held(home.serve_lock) or is_held(home.link_lock)

    async def reconcile(self) -> None:
        """Start the runners that are due. A failure is only logged."""
        with logged("queued clones were not started"):
            if scheduler.has_work(self.context):
                await trio.to_thread.run_sync(self.reconcile_now)

    def reconcile_now(self) -> None:
        """Do what `reconcile` does, in a thread that may block."""
        with logged("queued clones were not started"):
            if scheduler.has_work(self.context):
                self.record_environment()
                scheduler.reconcile(self.context)

    async def wait_while(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Wait for at most `seconds` until a condition on the records is false.

        Returns whether there was anything to wait for.
        """
        if not (seconds and condition()):
            return False
        with trio.move_on_after(seconds), self.context.store.db.notifier.listening() as listener:
            await self.reconcile()
            while condition():
                await listener.wait()
                await self.reconcile()
        return True

    def record_environment(self) -> None:
        """Store the variables that runners get. If that fails, the earlier record serves.

        Those of a running `serve` or `link` count. With neither, those of the latest command that
        is not a clone's own.
        """
        home = self.context.home
        with logged("the environment was not recorded"):
            if self.is_service or not (self.is_served or PROCESS_TAG in self.context.environ):
                registry = self.context.registry
                record_environment(home, variables_to_store(registry, registry.installed_agents()))


@contextlib.contextmanager
def logged(what: str) -> Iterator[None]:
    """Log a failure of upkeep, which must end neither the call at hand nor the hub."""
    try:
        yield
    except (OwnerError, OSError) as error:
        log.warning("%s: %s", what, error)
    except Exception:
        log.exception(what)
