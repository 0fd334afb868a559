"""Mounts the hub, and its previews, at / on this machine's Tailscale name, and nothing else.

Tailscale replaces a handler without a word, turns Funnel on or off for a whole port, and may
exit 0 having done nothing. So each change reads the configuration before it and after it.
"""

import os
import shutil
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, Self

import attrs

from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.base.data import Malformed, parse_json, parsing, structure
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, Finished, Overdue, run
from shadowclone_hub.base.text import choices, one_line
from shadowclone_hub.base.urls import origin_of

# Long enough for the owner to approve Funnel in the admin console.
APPROVAL_SECONDS = 600

_MACOS_APP = "/Applications/Tailscale.app/Contents/MacOS"
HUB_HTTPS = "443"  # the one port that the Claude app calls
PREVIEWS_HTTPS = "8443"  # another that Funnel takes, and so another origin
PARKED = 1  # where a mount leads while no hub listens. No server uses this port.
_OR_A_PROXY = "or use a proxy of your own with `shadowclone-hub expose --url URL`"


class NotInstalled(OwnerError):
    """This machine has no Tailscale."""


@attrs.frozen
class Mounted:
    """What Tailscale serves at this machine's https address."""

    url: str
    https: str  # the port
    root: str | None  # what answers at /
    other_paths: tuple[str, ...]
    public: bool
    taken_by: str | None  # a use of the port that leaves no room for a mount
    key_expiry: datetime | None  # when Tailscale signs this machine out

    @classmethod
    def parse(cls, machine: dict[str, Any], config: dict[str, Any], https: str = HUB_HTTPS) -> Self:
        """Read the `Self` of `tailscale status`, and the JSON of `tailscale serve status`."""
        name = machine["DNSName"].removesuffix(".")
        expiry = machine.get("KeyExpiry")
        url = origin_of(f"https://{name}" if https == HUB_HTTPS else f"https://{name}:{https}")
        address = f"{name}:{https}"
        if url is None:
            raise OwnerError(
                "This machine has no Tailscale name. Turn on MagicDNS in Tailscale's admin console."
            )
        handlers = _at(config, "Web", address, "Handlers") or {}
        root = handlers.get("/")
        taken_by = None
        tcp = _at(config, "TCP", https)
        if tcp and not tcp.get("HTTPS"):
            taken_by = "a TCP or plain HTTP forwarder"
        foreground = config.get("Foreground") or {}
        if any(_at(each, "TCP", https) for each in foreground.values()):
            taken_by = "a `tailscale serve` or `funnel` that is running in a terminal"
        return cls(
            url=url,
            https=https,
            root=None if root is None else str(root.get("Proxy") or "files, text or a redirect"),
            other_paths=tuple(path for path in handlers if path != "/"),
            public=bool(_at(config, "AllowFunnel", address)),
            taken_by=taken_by,
            key_expiry=parse_time(expiry) if expiry else None,
        )

    def leads_to(self, *ports: int) -> bool:
        """Tell whether / is passed to one of these ports on loopback."""
        return any(self.root == _target(port) for port in ports)

    def obstacle(self, own_ports: Collection[int], *, public: bool) -> str | None:
        """Say what of the owner's a mount would replace, publish or hide, if anything."""
        if self.taken_by:
            return f"Port {self.https} of {self.url} is taken by {self.taken_by}."
        if self.root and not self.leads_to(*own_ports):
            return f"{self.url} already serves {one_line(self.root)}, which the hub would replace."
        if self.other_paths and public != self.public:
            harm = "become public" if public else "no longer be public"
            return f"{self.url} also serves {choices(self.other_paths)}, which would {harm}."
        return None


@attrs.frozen
class Tailscale:
    """Tailscale's command-line program, for one https port."""

    program: str
    https: str = HUB_HTTPS

    @classmethod
    def find(cls, https: str = HUB_HTTPS) -> Self:
        """Find the program on PATH or in the macOS app. Raises `NotInstalled`."""
        program = shutil.which("tailscale") or shutil.which("Tailscale", path=_MACOS_APP)
        if program is None:
            raise NotInstalled(
                "Tailscale is not installed. Get it from https://tailscale.com/download, "
                f"{_OR_A_PROXY}."
            )
        return cls(os.path.abspath(program), https)  # noqa: PTH100 (a symlink's name can matter)

    async def mounted(self) -> Mounted:
        """Ask Tailscale what it serves now. Raises `OwnerError` if it is not connected."""
        try:
            status = await self._json("status", "--json", "--peers=false")
            with parsing():
                state = structure(status["BackendState"], str)
            if state != "Running":
                why = "; its key may have expired" if state == "NeedsLogin" else ""
                raise OwnerError(
                    f"Tailscale is not connected ({one_line(state)}{why}). Run `tailscale up`."
                )
            config = await self._json("serve", "status", "--json")
            with parsing():
                return Mounted.parse(status["Self"], config or {}, self.https)
        except Malformed:
            raise OwnerError(
                f"Tailscale's status cannot be read. Upgrade Tailscale, {_OR_A_PROXY}."
            ) from None

    async def require_room(self, own_ports: Collection[int], *, public: bool) -> Mounted:
        """Return what it serves now, or raise `OwnerError` if a mount would harm any of that."""
        mounted = await self.mounted()
        if mounted.leads_to(PARKED) and PARKED not in own_ports:
            raise OwnerError(
                f"{mounted.url} is kept for the stopped hub of another home. Nothing was changed.\n"
                "Run `shadowclone-hub expose --off` for that home, or if it is gone, "
                f"`tailscale serve --https={self.https} --set-path=/ off`."
            )
        if obstacle := mounted.obstacle(own_ports, public=public):
            raise OwnerError(
                f"{obstacle} Nothing was changed.\n"
                f"Move that to another port (see `tailscale serve status`), {_OR_A_PROXY}."
            )
        return mounted

    async def mount(
        self, port: int, own_ports: Collection[int], *, public: bool, show: Callable[[str], object]
    ) -> str:
        """Lead / to `port`, and return the URL. `show` gets what Tailscale asks of the owner."""
        mounted = await self.require_room(own_ports, public=public)
        if mounted.leads_to(port) and mounted.public == public:
            return mounted.url
        return await self._lead_to(port, public=public, show=show)

    async def move(self, url: str | None, port: int, own_ports: Collection[int]) -> None:
        """Lead the mount at `url` to `port`, unless the owner has removed or replaced it."""
        mounted = await self.mounted()
        if mounted.url != url:  # as while it is signed in to another tailnet
            raise OwnerError(
                f"This machine's address is now {mounted.url}, not {url}. If that is to stay, run "
                "`shadowclone-hub expose`."
            )
        if mounted.leads_to(*own_ports) and not mounted.leads_to(port):
            await self._lead_to(port, public=mounted.public)

    async def _lead_to(
        self, port: int, *, public: bool, show: Callable[[str], object] | None = None
    ) -> str:
        feature = "funnel" if public else "serve"
        not_enabled = OwnerError(
            f"Tailscale did not turn on {feature.title()}. If it showed a link, open that and "
            "approve. Then run this command again."
        )
        try:
            arguments = (feature, "--bg", f"--https={self.https}", _target(port))
            await self._run(*arguments, seconds=APPROVAL_SECONDS, on_line=show)
        except Overdue:
            raise not_enabled from None
        mounted = await self.mounted()
        if not mounted.leads_to(port) or mounted.public != public:
            raise not_enabled
        return mounted.url

    async def unmount(self, own_ports: Collection[int]) -> None:
        """Remove the mount at /, if it leads to one of the hub's own ports."""
        mounted = await self.mounted()
        if not mounted.leads_to(*own_ports):
            return
        # Without --set-path, this would remove every mount on the port.
        await self._run("serve", f"--https={self.https}", "--set-path=/", "off")
        mounted = await self.mounted()
        if mounted.leads_to(*own_ports):
            raise OwnerError(
                f"Tailscale still serves the hub at {mounted.url}. See `tailscale serve status`."
            )

    async def _json(self, *arguments: str) -> Any:
        finished = await self._run(*arguments)
        return parse_json(finished.stdout)

    async def _run(
        self, *arguments: str, seconds: float = 30, on_line: Callable[[str], object] | None = None
    ) -> Finished:
        env = {**os.environ, "TAILSCALE_BE_CLI": "1"}  # else the macOS app opens its window
        finished = await run(
            Command([self.program, *arguments], env), seconds=seconds, on_line=on_line
        )
        if finished.ok:
            return finished
        if "access denied" in finished.stderr.lower():
            raise OwnerError(
                "Tailscale does not let this user change it. "
                "Run `sudo tailscale set --operator=$USER`, and try again."
            )
        if "failed to connect to local" in finished.stderr.lower():
            raise OwnerError(
                "Tailscale is not running. Start it (on Linux, `sudo systemctl start tailscaled`)."
            )
        raise OwnerError(
            f"`tailscale {arguments[0]}` failed: {finished.complaint}. Fix that, {_OR_A_PROXY}."
        )


def _target(port: int) -> str:
    return f"http://127.0.0.1:{port}"


def _at(config: Any, *keys: str) -> Any:
    """Look up nested keys. Tailscale leaves out what is empty, or writes null for it."""
    for key in keys:
        config = (config or {}).get(key)
    return config
