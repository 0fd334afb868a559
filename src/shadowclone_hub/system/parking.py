"""Keeps Tailscale from publishing whatever takes the ports of a hub that has stopped.

While no hub listens, its mounts are *parked*: they lead to a port on which nothing listens. They
are not removed, since Tailscale may then take the name out of DNS, and a restart would leave the
hub dark for minutes. A hub parks them as it stops. If that fails, or it is killed, a shell that
waited on a pipe runs this file: `python -m shadowclone_hub.system.parking HOME`.
"""

import contextlib
import logging
import math
import os
import sys
import time
from pathlib import Path
from typing import NoReturn, Self

import attrs
import trio

from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.lock_waits import lock_when_free
from shadowclone_hub.base.locks import FileLock, is_held
from shadowclone_hub.base.programs import Command, started
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.system.tailscale import (
    APPROVAL_SECONDS,
    HUB_HTTPS,
    PARKED,
    PREVIEWS_HTTPS,
    Tailscale,
)

log = logging.getLogger(__name__)

MOVE_SECONDS = 20
LOOK_SECONDS = 60
_PARK_SECONDS = 3  # within what `serve` has to stop
_STOP_SECONDS = 5  # more than `serve` has
_RETRY_SECONDS = (1, 30)
_LOCK_POLL_SECONDS = 0.05
# It runs its arguments if its input ends with no line, and outlives whoever started it.
_UNLESS_DISMISSED = 'exec 3<&0; (read -r line <&3 || exec "$@") >/dev/null 2>&1 &'


@attrs.frozen
class Mount:
    """One of the two mounts, the hub's or its previews', as the settings describe it."""

    https: str
    url: str | None
    port: int  # where it belongs while the hub listens
    mounted_port: int | None  # where it was last led, or None if this home has no such mount
    setting: str  # the name under which `mounted_port` is stored

    @classmethod
    def of_hub(cls, settings: HubSettings) -> Self:
        """Return the mount of the hub's own address."""
        mounted_port = settings.tailscale_port
        return cls(HUB_HTTPS, settings.public_url, settings.port, mounted_port, "tailscale_port")

    @classmethod
    def of_previews(cls, settings: HubSettings) -> Self:
        """Return the mount of the previews' address."""
        return cls(
            PREVIEWS_HTTPS,
            settings.preview_url,
            settings.port_of_previews,
            settings.tailscale_preview_port,
            "tailscale_preview_port",
        )

    @property
    def own_ports(self) -> set[int]:
        """Where it may lead and be this home's. A parked one may be another home's."""
        if self.mounted_port is None:
            return {self.port}
        return {self.port, self.mounted_port, PARKED}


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
            await _keep_leading(home, settings, task_status)
        finally:
            with trio.CancelScope(shield=True):
                if problem := await move_mounts(home, settings, is_stopping=True):
                    log.warning("Tailscale may still publish the hub's port. %s", problem)
                else:
                    with contextlib.suppress(trio.BrokenResourceError):
                        await shell.stdin.send_all(b"\n")


async def _keep_leading(
    home: Home, settings: Settings[HubSettings], task_status: trio.TaskStatus[None]
) -> NoReturn:
    """Lead the mounts here, and look again now and then, so that none stays parked.

    Tailscale may come up after the hub, or be on another tailnet for a while.
    """
    backoff = Backoff(*_RETRY_SECONDS)
    has_warned = False
    while True:
        problem = await move_mounts(home, settings)
        if problem and not has_warned:
            log.warning("Tailscale may not lead to the hub. %s", problem)
        has_warned = problem is not None
        task_status.started()
        task_status = trio.TASK_STATUS_IGNORED
        if problem is None:
            backoff.reset()
        await trio.sleep(backoff.next_pause() if problem else LOOK_SECONDS)


async def lock_mounts(home: Home, seconds: float) -> FileLock:
    """Take the lock for changing the mounts, since each change rests on an earlier look at them."""
    with trio.move_on_after(seconds):
        return await lock_when_free(home.lock_file("mounts"), _LOCK_POLL_SECONDS)
    raise OwnerError(
        "Another `shadowclone-hub expose` is changing Tailscale, and may wait for your approval. "
        "Finish or end that, and try again."
    )


async def move_mounts(
    home: Home, settings: Settings[HubSettings], *, is_stopping: bool = False
) -> str | None:
    """Lead the mounts to the hub if it listens, or else park them. Returns why that failed."""
    with trio.move_on_after(_PARK_SECONDS if is_stopping else MOVE_SECONDS):
        try:
            # The parker of a killed hub must not undo what the next hub has done.
            with await lock_mounts(home, math.inf):
                await _move(settings, park=is_stopping or not is_held(home.listening_lock))
        except (OwnerError, OSError) as error:
            return str(error)
        except Exception:  # a fault in upkeep must not end the hub
            log.exception("Tailscale's mounts were not moved")
            return "The log has the cause."
        return None
    return "Tailscale did not answer."


async def _move(settings: Settings[HubSettings], *, park: bool) -> None:
    """Move each mount that `expose` has made. A failure with one does not spare the other."""
    now = settings.read()
    failures = []
    for mount in (Mount.of_hub(now), Mount.of_previews(now)):
        if mount.mounted_port is None:
            continue
        target = PARKED if park else mount.port
        try:
            await Tailscale.find(mount.https).move(mount.url, target, mount.own_ports)
        except OwnerError as error:
            failures.append(error)
        else:
            if mount.mounted_port != mount.port:
                await _store(settings, mount.setting, mount.port)
    if failures:
        raise failures[0]


async def _store(settings: Settings[HubSettings], setting: str, port: int) -> None:
    await trio.to_thread.run_sync(lambda: settings.change(**{setting: port}))


def _is_mounted(settings: Settings[HubSettings]) -> bool:
    try:
        return settings.read().tailscale_port is not None
    except Exception:  # the gate reports it, and it must not end the hub
        return False


def _wait_until_free(lock: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while is_held(lock) and time.monotonic() < deadline:
        time.sleep(_LOCK_POLL_SECONDS)


def _park_after_a_kill(home: Home) -> None:
    # A hub that failed to park may not have ended yet. One that listens for longer is the next.
    _wait_until_free(home.listening_lock, _STOP_SECONDS)
    _wait_until_free(home.lock_file("mounts"), 2 * APPROVAL_SECONDS)  # `expose` mounts twice
    if home.hub_database.exists():
        with open_hub_database(home) as db:
            trio.run(move_mounts, home, Settings(db, HubSettings))


if __name__ == "__main__":
    _park_after_a_kill(Home(sys.argv[1]))
