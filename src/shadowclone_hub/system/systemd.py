"""A service as a systemd user unit."""

import os

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.system.queries import ask_system
from shadowclone_hub.system.service import Service

_UNIT = """\
# Written by `shadowclone-hub service`, which replaces it. Add to it with `systemctl --user edit`.
[Unit]
Description=shadowclone-hub {job}
StartLimitIntervalSec=0

[Service]
ExecStart=:{command}
{environment}
# Clones are detached children. Stopping this unit must not end them, nor one's end stop it.
KillMode=process
OOMPolicy=continue
{restart}
RestartSec=5

[Install]
WantedBy=default.target
"""
_RESTART_HUB = "Restart=always"
# Not 1, which Python gives for any crash, such as a failed import during an upgrade.
_FINAL_STATUS = os.EX_CONFIG
_RESTART_LINK = f"""\
# {_FINAL_STATUS} means that no restart can help, as when the hub no longer wants this link.
Restart=on-failure
RestartPreventExitStatus={_FINAL_STATUS}"""


@attrs.frozen
class Systemd:
    """The `Manager` on Linux."""

    service: Service

    def definition(self) -> str:
        """Write the unit file."""
        command = self.service.command()
        variables = self.service.file_environment(_FINAL_STATUS)
        if set(command[0]) & set("'\"\\"):  # systemd refuses these in a program's own path
            command.insert(0, "/usr/bin/env")
        return _UNIT.format(
            job=self.service.job,
            command=" ".join(map(_quoted, command)),
            environment="\n".join(
                "Environment=" + _quoted(f"{name}={value}") for name, value in variables.items()
            ),
            restart=_RESTART_LINK if self.service.is_link else _RESTART_HUB,
        )

    async def why_unavailable(self) -> str | None:
        """Return the cause if the user's systemd does not answer."""
        finished = await ask_system("systemctl", "--user", "show-environment")
        return None if finished.ok else finished.complaint

    async def start(self) -> None:
        """Enable and start the unit, and turn on lingering if that needs no password."""
        await _systemctl("daemon-reload")
        await _systemctl("enable", str(self.service.file))  # links it, if systemd looks elsewhere
        await _systemctl("start", self._unit)
        if await self.lacks_lingering():  # some systems let a user fix that without sudo
            await ask_system("loginctl", "--no-ask-password", "enable-linger", str(os.getuid()))

    async def stop(self) -> None:
        """Stop the unit, if systemd knows it."""
        if await self._property("LoadState") != "not-found":
            await _systemctl("stop", self._unit)

    async def remove(self) -> None:
        """Stop and disable the unit, and delete its file."""
        await self.stop()
        await ask_system("systemctl", "--user", "reset-failed", self._unit)
        await ask_system("systemctl", "--user", "disable", self._unit)  # fails if not enabled
        self.service.file.unlink()
        await _systemctl("daemon-reload")

    async def is_running(self) -> bool:
        """Tell whether the unit is active."""
        return await self._property("ActiveState") == "active"

    async def lacks_lingering(self) -> bool:
        """Tell whether the user's services end at logout."""
        finished = await ask_system("loginctl", "show-user", str(os.getuid()), "--property=Linger")
        return finished.text.strip() != "Linger=yes"

    @property
    def _unit(self) -> str:
        return self.service.file.name

    async def _property(self, name: str) -> str:
        return (await _systemctl("show", f"--property={name}", "--value", self._unit)).strip()


async def _systemctl(*arguments: str) -> str:
    finished = await ask_system("systemctl", "--user", *arguments)
    if not finished.ok:
        raise OwnerError(
            f"`systemctl --user {arguments[0]}` failed: {finished.complaint}. "
            "See `journalctl --user -e`."
        )
    return finished.text


def _quoted(word: str) -> str:
    """Quote one word for a unit file.

    `$` needs nothing: `Environment=` never expands it, nor does `ExecStart=` after a colon.
    """
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
