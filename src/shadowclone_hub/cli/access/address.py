"""What follows when the hub's address or port changes, for `expose` and `serve` alike."""

import attrs
import trio

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.text import choices
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.system.parking import MOVE_SECONDS, Mount, lock_mounts, move_mounts
from shadowclone_hub.system.probe import is_listening
from shadowclone_hub.system.tailscale import PARKED, NotInstalled, Tailscale

_LOCK_SECONDS = MOVE_SECONDS + 5  # longer than a hub holds it


@attrs.frozen
class Address:
    """The hub's public address, and the ways to change it."""

    home: Home
    authority: Authority

    async def use_tailscale(self, exposure: Exposure, previews: bool | None = None) -> None:
        """Have Tailscale publish the hub, to the internet or the tailnet, and save its URL.

        `previews` says whether those are published too. With None, they are if they were.
        """
        with await lock_mounts(self.home, _LOCK_SECONDS):
            await self._mount_both(exposure, previews)
        # A hub that has started or stopped meanwhile could not move them.
        if problem := await move_mounts(self.home, self.authority.settings):
            warn(f"Tailscale may not lead to the hub. {problem}")

    async def use_proxy(self, url: str, preview_url: str | None = None) -> None:
        """Save the URLs of the owner's own proxy, and take the hub off Tailscale."""
        await self._leave_tailscale()
        await self._save(
            public_url=url,
            exposure=Exposure.PROXY,
            tailscale_port=None,
            preview_url=preview_url,
            preview_port=self.authority.settings.read().port_of_previews,
        )

    async def use_loopback(self) -> None:
        """Forget the public URLs, and take the hub off Tailscale."""
        await self._leave_tailscale()
        await self._save(public_url=None, exposure=None, tailscale_port=None)

    def signed_in(self) -> dict[str, str]:
        """Return the name of each client that has access, by its id."""
        return {each.id: each.name for each in self.authority.approved_clients() if each.active}

    def name_the_cut_off(self, before: HubSettings, signed_in: dict[str, str]) -> None:
        """Say who has lost the hub since it had those settings and those clients."""
        now = self.authority.settings.read()
        if now.issuer == before.issuer:
            return
        if lost := signed_in.keys() - self.signed_in().keys():
            warn(
                "The hub's address changed, so these clients must add the connector "
                f"{now.connector_url} and pair again: "
                f"{choices(f'{signed_in[id]} ({id})' for id in lost)}."
            )
        if nodes := self.authority.nodes.members():
            warn(
                f"Nodes keep dialling the address that they joined with: {choices(nodes)}. If it "
                "no longer leads here, run `nodes remove` here, and `leave` and `join` there."
            )

    async def _mount_both(self, exposure: Exposure, previews: bool | None) -> None:
        settings = self.authority.settings.read()
        first = Mount.of_hub(settings)
        second = Mount.of_previews(settings)
        tailscale = Tailscale.find(second.https)  # refuses at once if it is not installed
        public = exposure is Exposure.FUNNEL
        if previews is None:
            previews = second.mounted_port is not None
        await self._refuse_a_stranger(first.port)
        if previews:  # first, so that a refusal has changed nothing
            await tailscale.require_room(second.own_ports, public=public)
        url = await self._mount(first, public=public)
        await self._save(public_url=url, exposure=exposure, tailscale_port=first.port)
        if previews:
            url = await self._mount(second, public=public)
            port = second.port
            await self._save(preview_url=url, preview_port=port, tailscale_preview_port=port)
        else:
            await self._hide_previews()

    async def _mount(self, mount: Mount, *, public: bool) -> str:
        """Make a mount, parked unless the hub listens, and return its URL."""
        target = mount.port if is_held(self.home.listening_lock) else PARKED
        tailscale = Tailscale.find(mount.https)
        return await tailscale.mount(target, mount.own_ports, public=public, show=say)

    async def _refuse_a_stranger(self, port: int) -> None:
        if not is_held(self.home.listening_lock) and await is_listening(port):
            raise OwnerError(
                f"Another program listens on port {port}, which is the hub's. "
                "First start the hub on a free port: `shadowclone-hub serve --port N`."
            )

    async def _leave_tailscale(self) -> None:
        with await lock_mounts(self.home, _LOCK_SECONDS):
            await self._hide_previews()
            await _unmount(Mount.of_hub(self.authority.settings.read()))

    async def _hide_previews(self) -> None:
        await _unmount(Mount.of_previews(self.authority.settings.read()))
        await self._save(preview_url=None, tailscale_preview_port=None)

    async def _save(self, **values: object) -> None:
        await trio.to_thread.run_sync(lambda: self.authority.settings.change(**values))


async def _unmount(mount: Mount) -> None:
    """Remove a mount, if this home has made it."""
    if mount.mounted_port is None:
        return
    try:
        await Tailscale.find(mount.https).unmount(mount.own_ports)
    except NotInstalled:
        warn(
            "Tailscale was not found. If it still runs, remove the hub from it with "
            f"`tailscale serve --https={mount.https} --set-path=/ off`."
        )
