"""`serve_hub` holds a home's lock and the one nursery in which its hub runs."""

import contextlib
import errno
import logging
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NoReturn

import trio

from shadowclone_hub.auth import lockouts
from shadowclone_hub.base.backoff import keep_running
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.doctor.tailscale import watch_tailscale
from shadowclone_hub.hub import Hub
from shadowclone_hub.link.previews import end_previews
from shadowclone_hub.notify.delivery import deliver_pushes
from shadowclone_hub.system.parking import lead_here_while_running
from shadowclone_hub.web.guard import serve_http

__all__ = ["serve_hub"]

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"  # rule 1: there is no way to pass another
_FAREWELL_SECONDS = 2.5
_PRUNE_SECONDS = 600
_PREVIEWS_SHARE = 0.5  # of the hub's cap on connections, and on top of it


async def serve_hub(
    hub: Hub,
    port: int | None = None,
    *,
    task_status: trio.TaskStatus[int] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until cancelled. `task_status` gets the port once it listens.

    `port` defaults to the saved one, 0 takes a free one, and the bound one is saved.
    """
    with _claim(hub.home.serve_lock, hub):
        async with await _listen(hub, port) as listener, await _listen_for_previews(hub) as second:
            hub.fleet.refresh()
            # Held only while the port is ours, so a local program's token goes to no stranger.
            with _claim(hub.home.listening_lock, hub):
                async with trio.open_nursery() as nursery:
                    for what, job in _upkeep(hub).items():
                        nursery.start_soon(keep_running, what, job)
                    nursery.start_soon(serve_http, hub.previews, second, _PREVIEWS_SHARE)
                    await _serve_peers(hub, listener, task_status)


def _upkeep(hub: Hub) -> dict[str, Callable[[], Awaitable[object]]]:
    """Return all that runs beside the server, by its name in the log."""
    db = hub.authority.db
    clock = hub.authority.clock
    return {
        "watching the links": hub.fleet.supervise_links,
        "watching this machine's clones": hub.fleet.watch_own_clones,
        "saving the roster": hub.fleet.keep_roster_saved,
        "fetching other nodes' work": hub.fleet.deliver_own_bundles,
        "the upkeep of clones": hub.machine.tend,
        "sending pushes": lambda: deliver_pushes(hub.home, db, clock),
        "watching Tailscale": lambda: watch_tailscale(hub.authority),
        "watching who may see previews": hub.previews.visits.watch,
        "ending previews at a lock": lambda: _end_previews_when_locked(hub),
        "watching for lock-outs": lambda: _watch_for_lockouts(hub),
        "pruning sign-ins": lambda: _prune(hub),
    }


async def _serve_peers(
    hub: Hub, listener: trio.SocketListener, task_status: trio.TaskStatus[int]
) -> None:
    """Serve HTTP. When cancelled, go on just long enough to part from each peer properly."""
    stopping = trio.Event()
    farewell = trio.CancelScope(shield=True)

    async def serve() -> None:
        with farewell:
            async with hub.app.mcp.running(), trio.open_nursery() as connections:
                connections.start_soon(serve_http, hub.app, listener)
                await stopping.wait()
                await hub.app.mcp.open_calls.end_all()
                await hub.fleet.links.end_all()
                connections.cancel_scope.cancel()
        await hub.fleet.save_roster()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve)
        try:
            await nursery.start(lead_here_while_running, hub.home, hub.authority.settings)
            task_status.started(listener.socket.getsockname()[1])
            await trio.sleep_forever()
        finally:
            farewell.relative_deadline = _FAREWELL_SECONDS
            stopping.set()


def _claim(lock_file: Path, hub: Hub) -> FileLock:
    """Take one of the hub's locks, or say that a hub is already running."""
    lock = FileLock.take(lock_file)
    if lock is None:
        raise OwnerError(
            f"A hub is already running on {hub.home.root}. See `shadowclone-hub status`."
        )
    return lock


async def _listen(hub: Hub, port: int | None) -> trio.SocketListener:
    """Listen on loopback, and save the port that was bound."""
    settings = hub.authority.settings
    saved = settings.read().port
    wanted = saved if port is None else port
    try:
        listener = await _bind(wanted)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise OwnerError(
            f"Port {wanted} cannot be used ({error.strerror}). "
            "Choose another with `shadowclone-hub serve --port N`."
        ) from None
    return await _with_saved_port(hub, listener, "port")


async def _listen_for_previews(hub: Hub) -> trio.SocketListener:
    """Listen on a second port: where a proxy leads, else the hub's plus one, else any."""
    settings = hub.authority.settings.read()
    exposed = [settings.port_of_previews] if settings.preview_url else []
    # Never where Tailscale still leads from the hub's own address.
    usual = [] if settings.port + 1 == settings.tailscale_port else [settings.port + 1]
    for wanted in (*exposed, *usual):
        with contextlib.suppress(OSError, OverflowError):
            listener = await _bind(wanted)
            break
    else:
        listener = await _bind(0)
    return await _with_saved_port(hub, listener, "preview_port")


async def _bind(port: int) -> trio.SocketListener:
    with contextlib.ExitStack() as on_failure:
        listening = on_failure.enter_context(trio.socket.socket())
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        await listening.bind((LOOPBACK, port))
        listening.listen(socket.SOMAXCONN)
        on_failure.pop_all()
    return trio.SocketListener(listening)


async def _with_saved_port(
    hub: Hub, listener: trio.SocketListener, setting: str
) -> trio.SocketListener:
    """Store a listener's port in a setting. If that fails, the listener is closed."""
    settings = hub.authority.settings
    bound = listener.socket.getsockname()[1]
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(listener.socket)
        known = settings.read()
        if bound != (known.port if setting == "port" else known.port_of_previews):
            await trio.to_thread.run_sync(lambda: settings.change(**{setting: bound}))
        on_failure.pop_all()
    return listener


async def _end_previews_when_locked(hub: Hub) -> NoReturn:
    """End this machine's previews at a lock. Other nodes end theirs as they are shut out."""
    with hub.authority.db.notifier.listening() as commits:
        while True:
            with contextlib.suppress(StorageError):  # the gate reports it, and lets no one in
                if hub.authority.settings.read().locked:
                    await end_previews(hub.machine, "The hub was locked.")
            await commits.wait()


async def _watch_for_lockouts(hub: Hub) -> NoReturn:
    while True:
        try:
            await trio.to_thread.run_sync(hub.authority.lockouts.look)
        except StorageError as error:
            log.warning("lock-outs were not looked for: %s", error)
        await trio.sleep(lockouts.LOOK_SECONDS)


async def _prune(hub: Hub) -> NoReturn:
    """Delete expired sign-ins now and then, until cancelled."""
    while True:
        try:
            await trio.to_thread.run_sync(hub.authority.prune)
        except StorageError as error:
            log.warning("expired sign-ins were not pruned: %s", error)
        await trio.sleep(_PRUNE_SECONDS)
