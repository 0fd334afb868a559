"""`reconcile`: the one place that starts runners. Any process may call it, at any time.

A clone's own lock and one transaction decide each start, so callers never wait for each other.
"""

import itertools
import logging
import sys
from collections.abc import Callable
from pathlib import Path

from shadowclone_hub.base.causes import explain_os_error
from shadowclone_hub.base.disk import LOW_DISK, is_low_on_disk
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.clones import sources, states
from shadowclone_hub.clones.budget import why_over_budget
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.jobs import SetUp, TakeTurns
from shadowclone_hub.clones.launcher import reap
from shadowclone_hub.clones.passing import has_passed, why_never_passes
from shadowclone_hub.clones.previews import Previews
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.states import Effect, Event
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State

log = logging.getLogger(__name__)

_RUNNER_FILE = Path(__file__).parents[1] / "runner" / "__main__.py"


def reconcile(context: NodeContext) -> None:
    """Have dead clones saved, and start queued ones while there are slots."""
    store = context.store
    if _waits_that_are_over(store):
        with store.db.transaction():
            for id, source_id in _waits_that_are_over(store):
                _end_wait_for_source(context, id, source_id)
    if not (_RUNNER_FILE.exists() and Path(sys.executable).exists()):
        return  # the package is being reinstalled, and the clones can wait for it
    for id in _dead(context):
        _start_runner(context, id, lambda _: states.RunnerGone(store.settings().resume))
    for id in _launchable(context):
        _start_runner(
            context, id, lambda id: states.Launched() if id in _launchable(context) else None
        )


def has_work(context: NodeContext) -> bool:
    """Say whether `reconcile` would do anything. It only reads, so it can run on trio's loop."""
    reap()
    return bool(_waits_that_are_over(context.store) or _dead(context) or _launchable(context))


def why_queued(context: NodeContext, *, for_turn: bool = True) -> str:
    """Name what keeps this node from starting a queued clone."""
    if context.store.settings().is_ending:
        return "Its node was told to end. It goes on when `link` runs there again."
    if is_low_on_disk(context.home):
        return f"It waits for disk space. {LOW_DISK} It starts once the owner frees some."
    if for_turn and (cause := why_over_budget(context.store)):
        return f"{cause} It starts once that is no longer so."
    if _free_slots(context.store) == 0:
        return "It waits for a free slot. The setting max-clones says how many there are."
    return "It is about to start."


def why_agent_is_missing(context: NodeContext, clone: Clone) -> str | None:
    """Say so if a clone's next turn waits for its agent's program."""
    if not isinstance(clone.life.job, TakeTurns):
        return None
    wanted = clone.request.pending_settings.agent or clone.agent.name
    agent = context.registry.find_agent(wanted)
    if agent is None or agent.program(context.environ):
        return None  # one that the owner has removed fails the clone
    return (
        f"It waits for its agent, since {agent.command[0]} is not on this node's PATH. The owner "
        "installs it, or restarts `serve`, `link` or `service` from a shell that has it. A `send` "
        "with another `agent` also lets it go on."
    )


def _waits_that_are_over(store: Store) -> list[tuple[str, str]]:
    """Return each clone whose local source has passed or never will, and the source's id."""
    over = []
    for clone in store.awaiting_source():
        wanted = clone.request.source
        if wanted is None or wanted.origin is not None:
            continue
        source = store.find(wanted.id)
        if not source or has_passed(source, store.turns) or why_never_passes(source, store.turns):
            over.append((clone.id, wanted.id))
    return over


def _end_wait_for_source(context: NodeContext, id: str, source_id: str) -> None:
    store = context.store
    source = store.find(source_id)
    if source is None:
        store.apply(id, states.SourceLost(f"{source_id} is gone."))
        return
    if cause := why_never_passes(source, store.turns):
        store.apply(id, states.SourceLost(cause))
        return
    with store.editing(id) as clone:
        sources.pin(context, clone, source)
    store.apply(id, states.SourceReady())


def _dead(context: NodeContext) -> list[str]:
    """Return the clones that should have a runner, and whose lock nobody holds."""
    running = [id for id, state in context.store.active() if state != State.QUEUED]
    return [id for id in running if not _shows_life(context.home.clone_lock(id))]


def _shows_life(lock: Path) -> bool:
    try:
        return is_held(lock)
    except OSError:  # taking it will fail too, and that is logged
        return False


def _free_slots(store: Store) -> int:
    working = sum(state == State.WORKING for _, state in store.active())
    return max(store.settings().max_clones - working, 0)


def _launchable(context: NodeContext) -> list[str]:
    """Return the queued clones that may start now."""
    store = context.store
    queued = [id for id, state in store.active() if state == State.QUEUED]
    if not queued or store.settings().is_ending or is_low_on_disk(context.home):
        return []
    # One that was parked and is answered goes on above the limit, as it would have unparked.
    exempt = [id for id in queued if store.questions(id) or _readies_a_preview(store, id)]
    others = [id for id in queued if id not in exempt]
    if why_over_budget(store):  # the one gate for resumes, chains and following
        others = [id for id in others if not isinstance(store.clone(id).life.job, TakeTurns)]

    def has_agent(id: str) -> bool:
        return why_agent_is_missing(context, store.clone(id)) is None

    in_slots = itertools.islice(filter(has_agent, others), _free_slots(store))
    chosen = [*filter(has_agent, exempt), *in_slots]
    return [id for id in chosen if not _had_false_start(store, id)]


def _readies_a_preview(store: Store, id: str) -> bool:
    """A preview needs no slot, and a node has few of those."""
    has_preview = Previews(store.db).is_live(id)
    return has_preview and isinstance(store.clone(id).life.job, SetUp)


def _had_false_start(store: Store, id: str) -> bool:
    """Its last runner died before it began, a moment ago, so the next one waits a little."""
    now = store.clock()
    resume_at = store.clone(id).life.resume_at
    return resume_at is not None and now < resume_at <= now + states.AFTER_FALSE_START


def _start_runner(context: NodeContext, id: str, event_for: Callable[[str], Event | None]) -> None:
    """Take a clone's lock, apply the event that is due then, and start a runner if it says so."""
    try:
        lock = FileLock.take(context.home.clone_lock(id))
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
            # So a node whose clones are all parked has no process beside its own.
            idle_seconds = context.store.settings().park_minutes * 60
            context.launcher.launch(context.home, id, lock, context.environ, idle_seconds)
