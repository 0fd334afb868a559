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
from shadowclone_hub.system.probe import is_listening
from shadowclone_hub.system.tailscale import NotInstalled, Tailscale


@attrs.frozen
class Address:
    """The hub's public address, and the ways to change it."""

    home: Home
    authority: Authority

    async def use_tailscale(self, exposure: Exposure) -> None:
        """Have Tailscale publish the hub, to the internet or the tailnet, and save its URL."""
        settings = self.authority.settings.read()
        tailscale = Tailscale.find()
        if not is_held(self.home.listening_lock) and await is_listening(settings.port):
            raise OwnerError(
                f"Another program listens on port {settings.port}, and Tailscale would publish "
                "it. First start the hub on a free port: `shadowclone-hub serve --port N`."
            )
        public = exposure is Exposure.FUNNEL
        url = await tailscale.mount(settings.port, _own_ports(settings), public=public, show=say)
        await self._save(url, exposure, settings.port)

    async def use_proxy(self, url: str) -> None:
        """Save the URL of the owner's own proxy, and take the hub off Tailscale."""
        await self._leave_tailscale()
        await self._save(url, Exposure.PROXY, None)

    async def use_loopback(self) -> None:
        """Forget the public URL, and take the hub off Tailscale."""
        await self._leave_tailscale()
        await self._save(None, None, None)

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

    async def _leave_tailscale(self) -> None:
        settings = self.authority.settings.read()
        if settings.tailscale_port is None:
            return
        try:
            await Tailscale.find().unmount(_own_ports(settings))
        except NotInstalled:
            warn(
                "Tailscale was not found. If it still runs, remove the hub from it with "
                "`tailscale serve --https=443 --set-path=/ off`."
            )

    async def _save(self, url: str | None, exposure: Exposure | None, port: int | None) -> None:
        await trio.to_thread.run_sync(
            lambda: self.authority.settings.change(
                public_url=url, exposure=exposure, tailscale_port=port
            )
        )


def _own_ports(settings: HubSettings) -> set[int]:
    """Return the ports whose mounts in Tailscale are the hub's own."""
    return {settings.port, settings.tailscale_port or settings.port}
