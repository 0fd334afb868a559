"""Keeps Tailscale from publishing whatever takes the ports of a hub that has stopped.

While no hub listens, its mounts are *parked*: they lead to a port on which nothing listens. They
are not removed, since Tailscale may then take the name out of DNS, and a restart would leave the
hub dark for minutes. A hub parks them as it stops. If that fails, or it is killed, a shell that
waited on a pipe runs this file: `python -m shadowclone_hub.system.parking HOME`.
"""

import contextlib
import logging
import os
import sys
from typing import NoReturn

import trio

from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.base.programs import Command, started
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.system.tailscale import HUB_HTTPS, PARKED, PREVIEWS_HTTPS, Tailscale

log = logging.getLogger(__name__)

MOVE_SECONDS = 20
_PARK_SECONDS = 3  # within what `serve` has to stop
_RETRY_SECONDS = (1, 30)
_LOCK_POLL_SECONDS = 0.05
# It runs its arguments if its input ends with no line, and outlives whoever started it.
_UNLESS_DISMISSED = 'exec 3<&0; (read -r line <&3 || exec "$@") >/dev/null 2>&1 &'


async def lead_here_while_running(
    home: Home,
    settings: Settings[HubSettings],
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> NoReturn:
    """Lead the mounts to this hub, and park them when it ends. It has started after one try."""
    if not _is_mounted(settings):
        task_status.started()
        task_status = trio.TASK_STATUS_IGNORED
        with settings.db.notifier.listening() as commits:
            while not _is_mounted(settings):
                await commits.wait()
    parker = [sys.executable, "-P", "-m", __name__, str(home.root)]
    command = Command(["/bin/sh", "-c", _UNLESS_DISMISSED, "sh", *parker], os.environ)
    async with started(command) as shell:
        try:
            await shell.wait()
            problem = await move_mounts(home, settings)
            if problem:
                log.warning("Tailscale does not lead to the hub yet. %s", problem)
            task_status.started()
            backoff = Backoff(*_RETRY_SECONDS)
            while problem:  # at boot, Tailscale may come up after the hub
                await trio.sleep(backoff.next_pause())
                problem = await move_mounts(home, settings)
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                if problem := await move_mounts(home, settings, is_stopping=True):
                    log.warning("Tailscale may still publish the hub's port. %s", problem)
                else:
                    with contextlib.suppress(trio.BrokenResourceError):
                        await shell.stdin.send_all(b"\n")


async def move_mounts(
    home: Home, settings: Settings[HubSettings], *, is_stopping: bool = False
) -> str | None:
    """Lead the mounts to the hub if it listens, or else park them. Returns why that failed."""
    with trio.move_on_after(_PARK_SECONDS if is_stopping else MOVE_SECONDS):
        try:
            # The parker of a killed hub must not undo what the next hub has done.
            while (lock := FileLock.take(home.lock_file("mounts"), patience=0)) is None:
                await trio.sleep(_LOCK_POLL_SECONDS)
            with lock:
                await _move(settings, park=is_stopping or not is_held(home.listening_lock))
        except (OwnerError, OSError) as error:
            return str(error)
        return None
    return "Tailscale did not answer."


async def _move(settings: Settings[HubSettings], *, park: bool) -> None:
    """Move each mount that `expose` has made. A failure with one does not spare the other."""
    now = settings.read()
    mounts = (
        (HUB_HTTPS, now.public_url, now.port, "tailscale_port"),
        (PREVIEWS_HTTPS, now.preview_url, now.port_of_previews, "tailscale_preview_port"),
    )
    failures = []
    for https, url, port, setting in mounts:
        earlier = getattr(now, setting)
        if earlier is None:
            continue
        try:
            await Tailscale.find(https).move(url, PARKED if park else port, {port, earlier})
        except OwnerError as error:
            failures.append(error)
        else:
            if earlier != port:
                await _store(settings, setting, port)
    if failures:
        raise failures[0]


async def _store(settings: Settings[HubSettings], setting: str, port: int) -> None:
    await trio.to_thread.run_sync(lambda: settings.change(**{setting: port}))


def _is_mounted(settings: Settings[HubSettings]) -> bool:
    try:
        return settings.read().tailscale_port is not None
    except StorageError:  # the gate reports it
        return False


def _park_after_a_kill(home: Home) -> None:
    if home.hub_database.exists():
        with open_hub_database(home) as db:
            trio.run(move_mounts, home, Settings(db, HubSettings))


if __name__ == "__main__":
    _park_after_a_kill(Home(sys.argv[1]))
