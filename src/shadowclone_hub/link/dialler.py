"""Keeps a node's link open: dials the hub, and dials again for ever."""

import logging
import math
import random
from typing import NoReturn

import trio

from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.causes import first_of
from shadowclone_hub.base.clock import Clock, utc_now
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.wakeups import SLOW_POLL_SECONDS, until_slow_poll
from shadowclone_hub.link.frames import Dial, HubLocked, ShutOut
from shadowclone_hub.link.previews import end_previews, preview_handlers
from shadowclone_hub.link.responder import Responder
from shadowclone_hub.link.schedules import note_dial
from shadowclone_hub.link.stream_server import StreamServer
from shadowclone_hub.link.transfers import transfer_handlers
from shadowclone_hub.model.node import Machine

log = logging.getLogger(__name__)

FIRST_DELAY_SECONDS = 2
LAST_DELAY_SECONDS = 60
# A link that lasted this long was a good one, so the delays begin again.
_STEADY_SECONDS = 10
_SLEEP_SECONDS = 10
# Every other look falls on the slow poll, and so costs no wake-up of its own.
_LOOK_SECONDS = SLOW_POLL_SECONDS / 2


async def keep_linked(machine: Machine, dial: Dial, clock: Clock = utc_now) -> None:
    """Keep a link to the hub open, and serve its calls and streams.

    It ends only when `dial` or its socket raises `OwnerError`: the hub no longer wants this link.
    """
    async with trio.open_nursery() as channels, trio.open_nursery() as calls:
        handlers = transfer_handlers(machine) | preview_handlers(machine)
        streams = StreamServer(dial, handlers, channels)
        while True:
            async with trio.open_nursery() as awake:
                awake.start_soon(_redial, machine, dial, calls, streams)
                await _until_woken(clock)
                awake.cancel_scope.cancel()
            log.info("this machine woke up; dialling again")


async def _redial(
    machine: Machine, dial: Dial, calls: trio.Nursery, streams: StreamServer
) -> NoReturn:
    """Run one link after another, with a pause between them that grows while they fail."""
    backoff = Backoff(FIRST_DELAY_SECONDS, LAST_DELAY_SECONDS)
    logged = None
    while True:
        linked_at = math.inf
        try:
            async with dial() as socket:
                linked_at = trio.current_time()
                logged = None
                note_dial(machine, is_locked=False)
                await Responder(machine, socket, calls, streams).run()
        except* OwnerError:
            raise
        except* Exception as errors:
            cause = _describe(first_of(errors))
            if cause != logged:
                log.warning("the link is down (%s); dialling until it is back", cause)
            logged = cause
            note_dial(machine, is_locked=errors.subgroup(HubLocked) is not None)
            # They outlast a drop that the next dial mends.
            if linked_at == math.inf or errors.subgroup(ShutOut):
                await end_previews(machine, "The hub was locked, or its node could not reach it.")
        if trio.current_time() - linked_at >= _STEADY_SECONDS:
            backoff.reset()
        ceiling = backoff.next_pause()
        await trio.sleep(random.uniform(ceiling / 2, ceiling))


async def _until_woken(clock: Clock) -> None:
    """Return when the machine wakes from sleep, which trio's clock does not count."""
    slept = 0.0
    while slept < _SLEEP_SECONDS:
        wall = clock()
        awake = trio.current_time()
        await trio.sleep(until_slow_poll() % _LOOK_SECONDS or _LOOK_SECONDS)
        slept = (clock() - wall).total_seconds() - (trio.current_time() - awake)


def _describe(error: BaseException) -> str:
    return str(error) or type(error).__name__
