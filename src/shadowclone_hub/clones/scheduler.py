"""`reconcile`: the one place that starts runners. Any process may call it, at any time.

A clone's own lock and one transaction decide each start, so callers never wait for each other.
"""

import contextlib
import logging
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO

from shadowclone_hub.base.causes import explain_os_error
from shadowclone_hub.base.disk import is_low_on_disk
from shadowclone_hub.base.environment import RUNNER_TAG
from shadowclone_hub.base.home import Home, private
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.base.upgrade import RUNNER_MODULE
from shadowclone_hub.clones import sources, states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.states import Effect, Event
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State
from shadowclone_hub.sandbox import with_memory_cap

log = logging.getLogger(__name__)

MOST_LOG_BYTES = 1024 * 1024
_RUNNER_FILE = Path(__file__).parents[1] / "runner" / "__main__.py"

# This process's children, kept until they have ended so that none lingers as a zombie.
_runners: set[subprocess.Popen[bytes]] = set()


def reconcile(context: NodeContext) -> None:
    """Have dead clones saved, and start queued ones while there are slots."""
    store = context.store
    if _sources_settled(store):
        with store.db.transaction():
            for clone, source in _sources_settled(store):
                _end_wait_for_source(context, clone, source)
    if not (_RUNNER_FILE.exists() and Path(sys.executable).exists()):
        return  # the package is being reinstalled, and the clones can wait for it
    for id in _dead(context):
        _start_runner(context, id, lambda _: states.RunnerGone(store.settings().resume))
    for id in _launchable(context):
        _start_runner(
            context, id, lambda id: states.Launched() if id in _launchable(context) else None
        )


def has_work(context: NodeContext) -> bool:
    """Whether `reconcile` would do anything. It only reads, so it can run on trio's loop."""
    _runners.difference_update([each for each in list(_runners) if each.poll() is not None])
    return bool(_sources_settled(context.store) or _dead(context) or _launchable(context))


def _sources_settled(store: Store) -> list[tuple[Clone, Clone | None]]:
    """Clones whose source on this machine is done or gone, each with that source."""
    waiting = (
        (clone, store.find(clone.source.id))
        for clone in store.awaiting_source()
        if clone.source and clone.source.origin is None
    )
    return [(clone, src) for clone, src in waiting if src is None or src.state == State.DONE]


def _end_wait_for_source(context: NodeContext, clone: Clone, source: Clone | None) -> None:
    assert clone.source
    if source is None:
        context.store.apply(clone.id, states.SourceLost(f"{clone.source.id} is gone."))
    else:
        context.store.update(clone.id, **sources.pin(context, clone, source))
        context.store.apply(clone.id, states.SourceReady())


def _dead(context: NodeContext) -> list[str]:
    live = [id for id, state in context.store.active() if state != State.QUEUED]
    return [id for id in live if not _shows_life(context.lock_of(id))]


def _shows_life(lock: Path) -> bool:
    try:
        return is_held(lock)
    except OSError:  # taking it will fail too, and that is logged
        return False


def _launchable(context: NodeContext) -> list[str]:
    store, active = context.store, context.store.active()
    queued = [id for id, state in active if state == State.QUEUED]
    if not queued or is_low_on_disk(context.home):
        return []
    free = store.settings().max_clones - sum(state == State.WORKING for _, state in active)
    # One that was parked and is answered goes on above the limit, as it would have unparked.
    answered = [id for id in queued if store.questions(id)]
    chosen = answered + [id for id in queued if id not in answered][: max(free, 0)]
    return [id for id in chosen if not _had_false_start(store, store.clone(id))]


def _had_false_start(store: Store, clone: Clone) -> bool:
    now = store.clock()
    return clone.resume_at is not None and now < clone.resume_at <= now + states.AFTER_FALSE_START


def _start_runner(context: NodeContext, id: str, event_for: Callable[[str], Event | None]) -> None:
    """It inherits the lock, so there is no moment in which it lives and looks dead."""
    try:
        lock = FileLock.take(context.lock_of(id))
    except OSError as error:  # the other clones still start
        log.warning("the clone %s was not started: %s", id, explain_os_error(error))
        return
    if lock is None:
        return  # whoever holds it reconciles when done
    with lock:
        with context.store.db.transaction():
            event = event_for(id)
            effect = context.store.apply(id, event) if event else Effect.NONE
        if Effect.START_RUNNER in effect:
            with _error_log(context.home) as errors:
                arguments = (str(context.home.root), id, str(lock.descriptor))
                argv = [sys.executable, "-P", "-m", RUNNER_MODULE, *arguments]
                runner = subprocess.Popen(
                    with_memory_cap(argv, context.environ),
                    env={**context.environ, **RUNNER_TAG},
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=errors,
                    stderr=errors,
                    pass_fds=[lock.descriptor],
                    start_new_session=True,
                )
            _runners.add(runner)


def _error_log(home: Home) -> IO[bytes]:
    file = home.logs / "runners.log"
    with contextlib.suppress(OSError):
        if file.stat().st_size > MOST_LOG_BYTES:
            file.replace(file.with_name("runners.log.1"))
    return open(file, "ab", opener=private)
