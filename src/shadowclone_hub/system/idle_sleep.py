"""The setting that puts an idle machine to sleep."""

import re
import sys

import attrs

from shadowclone_hub.system.queries import ask_system

_GNOME_POWER = "org.gnome.settings-daemon.plugins.power"


@attrs.frozen
class IdleSleep:
    """After how many idle minutes the machine sleeps."""

    minutes: float
    off_switch: str  # the command that turns it off


async def idle_sleep() -> IdleSleep | None:
    """Ask macOS or GNOME when this machine sleeps on mains power. None if neither says so."""
    return await _on_macos() if sys.platform == "darwin" else await _on_gnome()


async def _on_macos() -> IdleSleep | None:
    settings = (await ask_system("pmset", "-g", "custom")).text
    on_mains = settings.partition("AC Power:")[2]
    found = re.search(r"^ *sleep +(\d+)", on_mains, re.MULTILINE)
    minutes = int(found[1]) if found else 0
    return IdleSleep(minutes, "sudo pmset -c sleep 0") if minutes else None


async def _on_gnome() -> IdleSleep | None:
    settings = (await ask_system("gsettings", "list-recursively", _GNOME_POWER)).text
    found = re.search(r"sleep-inactive-ac-timeout (\d+)", settings)
    sleeps = re.search(r"sleep-inactive-ac-type '(suspend|hibernate)'", settings)
    minutes = int(found[1]) / 60 if found and sleeps else 0
    off_switch = f"gsettings set {_GNOME_POWER} sleep-inactive-ac-type nothing"
    return IdleSleep(minutes, off_switch) if minutes else None
