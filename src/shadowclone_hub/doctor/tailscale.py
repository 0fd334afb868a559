"""The ways in which Tailscale stops leading to the hub, for `doctor` and for a running hub."""

import logging
from datetime import datetime, timedelta
from typing import NoReturn
from urllib.parse import urlsplit

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.text import one_line
from shadowclone_hub.doctor.findings import Note
from shadowclone_hub.system.probe import METADATA, Unreachable, ask, public_addresses
from shadowclone_hub.system.tailscale import PARKED, PREVIEWS_HTTPS, Mounted, Tailscale

log = logging.getLogger(__name__)

WATCH_SECONDS = 600
# `doctor` warns from the first of these on, and a running hub pushes once at each.
KEY_WARNINGS = (timedelta(days=30), timedelta(days=7), timedelta(days=1))
RESTART_TAILSCALE = (
    "A new name can take 10 minutes. After that, restart Tailscale "
    "(on Linux, `sudo systemctl restart tailscaled`)."
)
# One failure may be a restart, or a machine that has just woken.
_FAILURES_BEFORE_A_PUSH = 2
_ADDRESSES_TRIED = 2


def uses_tailscale(settings: HubSettings) -> bool:
    """Tell whether clients reach the hub through Tailscale."""
    return settings.exposure in (Exposure.FUNNEL, Exposure.TAILNET)


async def check_tailscale(settings: HubSettings, now: datetime, running: bool) -> str | Note:
    """Check that Tailscale leads to the hub, and that its key does not expire soon."""
    mounted = await _mount_of_the_hub(settings, running)
    if mounted.key_expiry and mounted.key_expiry - now <= KEY_WARNINGS[0]:
        return Note(_key_warning(mounted.key_expiry))
    feature = "Funnel" if mounted.public else "Serve"
    if mounted.leads_to(PARKED):
        return f"{feature} leads nowhere until the hub starts"
    return f"{feature} leads to {mounted.root}"


async def check_mount_of_previews(settings: HubSettings, running: bool) -> None:
    """Raise `OwnerError` unless Tailscale leads to the previews, for the hub's own callers."""
    mounted = await Tailscale.find(PREVIEWS_HTTPS).mounted()
    _require_mount(mounted, settings, settings.preview_url, settings.port_of_previews, running)


async def check_funnel(url: str) -> str | Note:
    """Check that a request from the internet gets through Funnel.

    A Funnel can stop passing requests while its status, and the tailnet, show nothing amiss.
    """
    try:
        addresses = await public_addresses(url)
    except Unreachable as cause:
        return Note(
            f"The public resolver does not answer ({cause}), so Funnel was not tried. "
            f"Open {url} on a phone with Tailscale off."
        )
    problem = f"the internet has no address for {urlsplit(url).hostname}"
    for address in addresses[:_ADDRESSES_TRIED]:
        try:
            await ask(url + METADATA, at=address)  # any answer will do: TLS ends on this machine
        except Unreachable as cause:
            problem = str(cause)
        else:
            return f"passes requests from the internet, at {address}"
    raise OwnerError(f"Funnel passes no request to {url} ({problem}). {RESTART_TAILSCALE}")


async def watch_tailscale(authority: Authority) -> NoReturn:
    """Warn the owner, by a push and in the log, when the hub has gone dark or soon will."""
    watch = TailscaleWatch(authority)
    while True:
        await trio.sleep(WATCH_SECONDS)
        try:
            await watch.look()
        except Exception:  # a warning is not worth the hub
            log.exception("Tailscale was not checked")


@attrs.define
class TailscaleWatch:
    """Remembers what the owner was warned of, so that each warning comes once."""

    authority: Authority
    failures: int = 0
    key_warnings_due: int = 0

    async def look(self) -> None:
        """Check Tailscale once, and warn the owner of what is new."""
        settings = self.authority.settings.read()
        if not uses_tailscale(settings):
            return
        try:
            mounted = await _mount_of_the_hub(settings, running=True)
            await self._warn_of_expiry(mounted.key_expiry)
            if mounted.public:
                await check_funnel(mounted.url)
        except OwnerError as error:
            if self.failures + 1 == _FAILURES_BEFORE_A_PUSH:
                await self._warn(f"Clients may not reach the hub. {error}")
            self.failures += 1
        else:
            if self.failures >= _FAILURES_BEFORE_A_PUSH:
                log.info("Tailscale leads to the hub again")
            self.failures = 0

    async def _warn_of_expiry(self, expiry: datetime | None) -> None:
        now = self.authority.clock()
        due = sum(expiry - now <= each for each in KEY_WARNINGS) if expiry else 0
        if expiry and due > self.key_warnings_due:
            await self._warn(_key_warning(expiry))
        self.key_warnings_due = due

    async def _warn(self, text: str) -> None:
        log.warning("%s", text)
        event = Event(EventKind.HUB_WARNING, {"text": text}, self.authority.clock())
        await trio.to_thread.run_sync(Outbox(self.authority.db).add, event)


async def _mount_of_the_hub(settings: HubSettings, running: bool) -> Mounted:
    """Return what Tailscale serves, or raise `OwnerError` if that is not this hub as set."""
    mounted = await Tailscale.find().mounted()
    _require_mount(mounted, settings, settings.public_url, settings.port, running)
    return mounted


def _require_mount(
    mounted: Mounted, settings: HubSettings, url: str | None, port: int, running: bool
) -> None:
    public = settings.exposure is Exposure.FUNNEL
    if mounted.url != url:
        problem = f"This machine's address is now {mounted.url}, not {url}."
    elif not (mounted.leads_to(port) or (mounted.leads_to(PARKED) and not running)):
        problem = f"{mounted.url} leads to {one_line(mounted.root or 'nothing')}, not to the hub."
    elif mounted.public != public:
        problem = "Funnel is off." if public else "Funnel is on, so the hub is on the internet."
    else:
        return
    command = "expose" if public else "expose --tailnet"
    raise OwnerError(f"{problem} Run `shadowclone-hub {command}`.")


def _key_warning(expiry: datetime) -> str:
    return (
        f"This machine's Tailscale key expires on {expiry:%Y-%m-%d at %H:%M} UTC, and the hub then "
        "goes dark. Choose Disable key expiry for it under Machines in Tailscale's admin console."
    )
