"""The setting that puts an idle machine to sleep."""

import re
import sys

import attrs

from shadowclone_hub.system.queries import ask_system

_GNOME_POWER = "org.gnome.settings-daemon.plugins.power"


@attrs.frozen
class IdleSleep:
    minutes: float
    off_switch: str  # the command that turns it off


async def idle_sleep() -> IdleSleep | None:
    """When macOS or GNOME puts this machine to sleep on mains power, if either says so."""
    if sys.platform == "darwin":
        on_mains = (await ask_system("pmset", "-g", "custom")).text.partition("AC Power:")[2]
        found = re.search(r"^ *sleep +(\d+)", on_mains, re.MULTILINE)
        minutes, off_switch = int(found[1]) if found else 0.0, "sudo pmset -c sleep 0"
    else:
        power = (await ask_system("gsettings", "list-recursively", _GNOME_POWER)).text
        found = re.search(r"sleep-inactive-ac-timeout (\d+)", power)
        sleeps = re.search(r"sleep-inactive-ac-type '(suspend|hibernate)'", power)
        minutes = int(found[1]) / 60 if found and sleeps else 0
        off_switch = f"gsettings set {_GNOME_POWER} sleep-inactive-ac-type nothing"
    return IdleSleep(minutes, off_switch) if minutes else None
