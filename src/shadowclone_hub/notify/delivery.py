"""Turns the outbox's events into pushes, one at a time and in order."""

import logging
from datetime import timedelta
from typing import NoReturn

import trio

from shadowclone_hub.auth.grants import Grants
from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.clock import Clock
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.outbox import Event, Outbox
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.notify.settings import read_push_settings, settings_notifier, settings_version
from shadowclone_hub.notify.wording import compose
from shadowclone_hub.system import ntfy

log = logging.getLogger(__name__)

# Once its burst is spent, ntfy allows one request in 5 seconds.
_FIRST_PAUSE = 5
_LONGEST_PAUSE = 300
_QUOTA_PAUSE = 3600
_TOO_OLD = timedelta(days=1)


async def check_pushes(home: Home) -> str | None:
    """Name the server that would take a push now, or None while pushes are off.

    Raises `OwnerError` with the cause and the remedy. Sends nothing and spends no quota.
    """
    settings = read_push_settings(home)
    if settings is None:
        return None
    await ntfy.probe(settings.topic)
    return settings.topic.server


async def deliver_pushes(home: Home, db: Database, clock: Clock) -> NoReturn:
    """Push each event of the outbox as it comes, for ever."""
    outbox = Outbox(db)
    handled = None  # so that an event is not pushed again while it cannot be removed
    with db.notifier.listening() as commits:
        while True:
            try:
                while event := outbox.oldest():
                    if not home.notify_file.exists():
                        await trio.to_thread.run_sync(outbox.clear)
                        break
                    if event != handled:
                        await _deliver(event, home, db, clock)
                        handled = event
                    with trio.CancelScope(shield=True):
                        await trio.to_thread.run_sync(outbox.remove, event)
            except StorageError as error:
                log.warning("pushes are held up: %s", error)
                await trio.sleep(_FIRST_PAUSE)
            else:
                await commits.wait()


async def _deliver(event: Event, home: Home, db: Database, clock: Clock) -> None:
    """Try until the push is taken, rejected, too old or no longer wanted."""
    backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)
    while clock() - event.at < _TOO_OLD:
        pause = backoff.next_pause()
        version = settings_version(home)
        board = _board_in_use(db, clock)
        try:
            if settings := read_push_settings(home):
                await ntfy.send(settings.topic, compose(event, text=settings.text, board=board))
            return
        except ntfy.Rejected as error:
            log.warning("a push was dropped: %s", error)
            return
        except OwnerError as error:
            seconds = _QUOTA_PAUSE if isinstance(error, ntfy.QuotaSpent) else pause
            log.warning("a push is tried again in %d s: %s", seconds, error)
        with trio.move_on_after(seconds), settings_notifier(home).listening() as changes:
            while settings_version(home) == version:
                await changes.wait()
    log.warning("a push was dropped: it could not be sent within a day")


def _board_in_use(db: Database, clock: Clock) -> str | None:
    """Return the board's address, if it is on and a browser is signed in there."""
    grants = Grants(db, clock, Settings(db, HubSettings))
    settings = grants.settings.read()
    is_in_use = settings.board and grants.is_signed_in_at(settings.board_url)
    return settings.board_url if is_in_use else None
