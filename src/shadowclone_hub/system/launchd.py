"""A service as a launchd agent."""

import os
import plistlib

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.system.queries import ask_system
from shadowclone_hub.system.service import Service

_STOP_SECONDS = 30
_NO_SUCH_SERVICE = 113
_FINAL_STATUS = 0  # launchd tells only zero from the rest


@attrs.frozen
class Launchd:
    """The `Manager` on macOS."""

    service: Service

    def definition(self) -> str:
        """Write the agent's property list."""
        agent = {
            "Label": self.service.name,
            "ProgramArguments": self.service.command(),
            "EnvironmentVariables": self.service.file_environment(_FINAL_STATUS),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False} if self.service.is_link else True,
            "AbandonProcessGroup": True,  # clones outlive it
            "ProcessType": "Interactive",  # else clones get a throttled CPU and disk
        }
        return plistlib.dumps(agent).decode()

    async def why_unavailable(self) -> str | None:
        """Return the cause if there is no desktop session to run in."""
        finished = await ask_system("launchctl", "print", _domain())
        return None if finished.ok else finished.complaint

    async def start(self) -> None:
        """Enable the agent and load it."""
        await _launchctl("enable", self._target)
        await _launchctl("bootstrap", _domain(), str(self.service.file))

    async def stop(self) -> None:
        """Unload the agent, and wait until it has gone."""
        await ask_system("launchctl", "bootout", self._target)  # fails if it is not loaded
        # `bootout` returns early, and `bootstrap` fails until the agent has gone.
        with trio.move_on_after(_STOP_SECONDS):
            while await self._state() is not None:
                await trio.sleep(0.2)
            return
        raise OwnerError(f"The service did not stop. See `launchctl print {self._target}`.")

    async def remove(self) -> None:
        """Unload the agent, and delete its file."""
        await self.stop()
        self.service.file.unlink()

    async def is_running(self) -> bool:
        """Tell whether the agent has a live process."""
        return b"state = running" in (await self._state() or b"")

    async def lacks_lingering(self) -> bool:
        """Return False, since launchd has no lingering: an agent runs only during a login."""
        return False

    @property
    def _target(self) -> str:
        return f"{_domain()}/{self.service.name}"

    async def _state(self) -> bytes | None:
        """Return what `launchctl print` says of the agent, or None if it is not loaded."""
        finished = await ask_system("launchctl", "print", self._target)
        return finished.answer("`launchctl print`", no=_NO_SUCH_SERVICE)


def _domain() -> str:
    """Name the desktop session, which is where agents can open their logins in the keychain."""
    return f"gui/{os.getuid()}"


async def _launchctl(*arguments: str) -> None:
    finished = await ask_system("launchctl", *arguments)
    if not finished.ok:
        raise OwnerError(
            f"`launchctl {arguments[0]}` failed: {finished.complaint}. "
            "Allow it under Login Items in System Settings, and try again."
        )
