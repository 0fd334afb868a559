"""One run, from `working` to an ended or parked clone. Whatever its job does, the work is saved."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence

import attrs
import trio

from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.disk import keep_reserve, release_reserve, release_reserve_if_full
from shadowclone_hub.base.errors import DiskFull, OwnerError
from shadowclone_hub.clones.jobs import (
    Errand,
    GoBack,
    Interact,
    Merging,
    Recheck,
    Rescue,
    RunCommand,
    SetUp,
    TakeTurns,
)
from shadowclone_hub.clones.pool_rule import require_mode_allowed
from shadowclone_hub.clones.processes import end_processes
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import State
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.filling import FILLED_THE_DISK, Filling
from shadowclone_hub.runner.jobs.command import run_owners_command
from shadowclone_hub.runner.jobs.interactive import follow_conversation, interact
from shadowclone_hub.runner.jobs.merge import merge
from shadowclone_hub.runner.jobs.recheck import recheck, until_sent
from shadowclone_hub.runner.jobs.set_up import set_up_for_preview
from shadowclone_hub.runner.jobs.turns import TurnTaker
from shadowclone_hub.runner.jobs.undo import go_back
from shadowclone_hub.runner.journal import Journal, explain
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.watch import OrderWatch, until_stopped

_FULL_DISK_TRIES = 10
_CAUSE_LENGTH = 900
_BREAKS = {
    State.FAILED: "Its log says why.",
    State.STOPPED: "The owner stopped it.",
    State.INTERRUPTED: "Its runner died (a reboot or a kill).",
    State.WAITING: "A question of its own got no answer in time.",
}

# Each of these would end the run. The first that returns does, and the others are cancelled.
_Rivals = Sequence[Callable[[], Awaitable[Ending]]]


async def run(journal: Journal) -> None:
    """Do the clone's job, save its work, and record how it ended. The caller holds its lock."""
    home = journal.context.home
    saver = Saver(journal)
    filling = Filling.of(home, journal.clone)
    await end_processes(journal.id)  # what a dead runner left must be gone before a new agent
    keep_reserve(home)
    try:
        await filling.is_to_blame()  # its first measure, before anything is written
        ending = await _do_job(journal, saver, filling)
    except* Exception as failures:
        ending = Ending(State.FAILED, explain(first_of(failures)))
    await end_processes(journal.id)
    if ending.state == State.FAILED:
        ending = await _explained_by_the_disk(ending, filling)
    release_reserve_if_full(home)
    is_kept = False
    try:
        if not saver.is_all_saved:
            await saver.save()
    except* Exception as failures:
        ending = _with_failed_save(ending, explain(first_of(failures)))
        is_kept = home.workspace(journal.id).is_dir()
    release_reserve_if_full(home)  # for the other clones
    if isinstance(journal.clone.life.job, Interact | Rescue):  # a terminal may have been killed
        with contextlib.suppress(OSError, OwnerError):  # the clone must end, even on a full disk
            await follow_conversation(journal)
    await _finish(journal, ending, is_kept=is_kept)


async def _do_job(journal: Journal, saver: Saver, filling: Filling) -> Ending:
    life = journal.clone.life
    if life.ending:  # it was called off before it began
        return Ending(life.ending)
    require_mode_allowed(journal.context.home, journal.clone.repository)
    watch = OrderWatch(journal.context, journal.id)
    limits = (lambda: _until_it_fills_the_disk(filling), watch.run)
    rivals: _Rivals
    match life.job:
        case TakeTurns():
            turns = TurnTaker(journal, saver, filling)
            rivals = (turns.run, turns.until_it_fills_the_disk, watch.run)
        case Interact(was_done):
            # The owner talks to the agent themselves, so only their stop ends it early.
            rivals = (
                lambda: interact(journal, saver, was_done=was_done),
                lambda: until_stopped(journal.store, journal.id),
            )
        case Recheck() as job:
            rivals = (
                lambda: recheck(journal, saver, job),
                lambda: until_sent(journal.store, journal.id),
                *limits,
            )
        case RunCommand() as command:
            rivals = (lambda: run_owners_command(journal, saver, command), *limits)
        case Merging() as merging:
            rivals = (lambda: merge(journal, saver, merging), *limits)
        case GoBack() as undo:
            rivals = (lambda: go_back(journal, saver, undo), *limits)
        case SetUp():
            rivals = (lambda: set_up_for_preview(journal, saver), *limits)
        case Rescue():
            raise RuntimeError("a rescue has its ending from the start")
    return await _first_ending(journal, rivals)


async def _first_ending(journal: Journal, rivals: _Rivals) -> Ending:
    endings = []

    async def compete(rival: Callable[[], Awaitable[Ending]]) -> None:
        endings.append(await rival())
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(journal.keep_flushing)
        for rival in rivals:
            nursery.start_soon(compete, rival)
    return endings[0]


async def _until_it_fills_the_disk(filling: Filling) -> Ending:
    await filling.until_to_blame()
    return FILLED_THE_DISK


async def _explained_by_the_disk(failure: Ending, filling: Filling) -> Ending:
    if await filling.is_to_blame():
        return FILLED_THE_DISK
    if filling.was_lately_full:
        cause = f"Something else had filled this node's disk. {failure.cause or ''}".rstrip()
        return attrs.evolve(failure, cause=cause, may_pass=True)
    return failure


def _with_failed_save(ending: Ending, why: str) -> Ending:
    """A stop or an open question stands. Any other ending becomes a failure."""
    earlier = ending.cause if ending.cause != why else None
    state = ending.state if ending.state in (State.STOPPED, State.WAITING) else State.FAILED
    cause = f"{earlier or ''} Its work could not be saved: {why}".lstrip()
    return Ending(state, cause, question=ending.question)


def _tell_if_cut_short(journal: Journal, ending: Ending) -> None:
    """Name what broke off an errand, since a clone that is as it was does not show that."""
    if ending.replaces or ending.by_check or ending.state not in _BREAKS:
        return
    cause = ending.cause or _BREAKS[ending.state]
    if not (ending.cause and cause in (journal.clone.life.reason or "")):  # or that names it
        journal.warn(Warn.CUT_SHORT, f"What was last asked of it did not finish. {cause}")


async def _finish(journal: Journal, ending: Ending, *, is_kept: bool) -> None:
    """Record the ending. On a full disk, give up the reserve and try again."""
    life = journal.clone.life
    if life.ending == State.STOPPED and ending.state != State.STOPPED and not ending.replaces:
        ending = Ending(State.STOPPED)
    if ending.cause:
        ending = attrs.evolve(ending, cause=journal.clean(ending.cause, _CAUSE_LENGTH))
    if not isinstance(life.job, Errand):
        state = "parked" if ending.state == State.WAITING else ending.state
        cause = "Its node was told to end." if ending.state == State.QUEUED else ending.cause
        journal.note("node", f"{state}. {cause or ''}".rstrip())

    def record() -> None:
        journal.flush()
        with journal.store.db.transaction():
            if is_kept:
                with journal.editing() as clone:
                    clone.work.unsaved = "Its workspace is kept, with all its files."
            journal.store.finish(journal.id, ending)
            if isinstance(life.job, Errand):
                _tell_if_cut_short(journal, ending)

    for _ in range(_FULL_DISK_TRIES - 1):
        try:
            return record()
        except DiskFull:
            release_reserve(journal.context.home)
            await trio.sleep(0.5)
    return record()
