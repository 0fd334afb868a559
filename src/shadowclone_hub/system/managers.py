"""What the service managers have in common."""

from typing import Protocol

from shadowclone_hub.system.launchd import Launchd
from shadowclone_hub.system.service import Service
from shadowclone_hub.system.systemd import Systemd


class Manager(Protocol):
    def definition(self) -> str:
        """The text of the service's file."""

    async def why_unavailable(self) -> str | None: ...

    async def start(self) -> None:
        """Start it from its file, now and from now on."""

    async def stop(self) -> None:
        """Return once it has ended, or at once if it is not running."""

    async def remove(self) -> None: ...

    async def is_running(self) -> bool: ...

    async def lacks_lingering(self) -> bool:
        """Whether logging out ends it, for want of `loginctl enable-linger`."""


def manager_of(service: Service) -> Manager:
    return Launchd(service) if service.file.suffix == ".plist" else Systemd(service)
