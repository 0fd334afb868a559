"""What the service managers have in common."""

from typing import Protocol

from shadowclone_hub.system.launchd import Launchd
from shadowclone_hub.system.service import Service
from shadowclone_hub.system.systemd import Systemd


class Manager(Protocol):
    """The program that runs a background service: systemd or launchd."""

    def definition(self) -> str:
        """Write the text of the service's file."""

    async def why_unavailable(self) -> str | None:
        """Return the cause if the manager does not answer in this shell."""

    async def start(self) -> None:
        """Start the service from its file, now and from now on."""

    async def stop(self) -> None:
        """Stop the service and wait until it has ended. It need not be running."""

    async def remove(self) -> None:
        """Stop the service for good, and delete its file."""

    async def is_running(self) -> bool:
        """Tell whether the manager has the service running."""

    async def lacks_lingering(self) -> bool:
        """Tell whether logging out ends the service, for want of `loginctl enable-linger`."""


def manager_of(service: Service) -> Manager:
    """Return the manager that runs this service on this machine."""
    return Launchd(service) if service.file.suffix == ".plist" else Systemd(service)
