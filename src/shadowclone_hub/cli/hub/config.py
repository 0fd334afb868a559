"""`config`: the settings that have no command of their own."""

import math
import re
from collections.abc import Callable
from typing import Any

import attrs
import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.settings import NODE_NAME, NODE_NAME_RULE, Settings
from shadowclone_hub.base.text import choices, one_line, trimmed
from shadowclone_hub.base.urls import origin_of
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import print_table, say, warn

_ON = ("on", "true", "yes", "1")
_OFF = ("off", "false", "no", "0")


def _number(least: float, most: int, *, whole: bool) -> Callable[[str], float]:
    """Make a parser for a number in this range."""

    def parse(text: str) -> float:
        """Return the number, or raise `ValueError` with what is wanted."""
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not least <= number <= most or (whole and not number.is_integer()):
            noun = "whole number" if whole else "number"
            raise ValueError(f"a {noun} from {least:g} to {most}")
        return int(number) if number.is_integer() else number

    return parse


def _dollars(text: str) -> float | None:
    if text.lower() in ("", "none", "(none)", "off"):
        return None
    try:
        return _number(0, 1_000_000, whole=False)(text.removeprefix("$"))
    except ValueError:
        raise ValueError("dollars, such as 20, or none") from None


def _percent(text: str) -> float:
    return _number(0, 100, whole=False)(text.removesuffix("%"))


def _on_or_off(text: str) -> bool:
    if text.lower() not in (*_ON, *_OFF):
        raise ValueError("on or off")
    return text.lower() in _ON


def _name(text: str) -> str:
    """Parse a new name for this machine, and refuse one that it cannot take."""
    name = text.lower()
    if not NODE_NAME.fullmatch(name):
        raise ValueError(NODE_NAME_RULE)
    if resources.home().link_file.exists():
        raise OwnerError("A joined node keeps its name. Run `leave`, and `join` again with --name.")
    if resources.home().hub_database.exists() and resources.authority().nodes.is_taken(name):
        raise OwnerError(f"A joined node or a pool is named {name} already. Choose another name.")
    return name


def _origins(text: str) -> tuple[str, ...]:
    """Parse a list of web origins and apps' origins."""
    origins = []
    for word in text.lower().replace(",", " ").split():
        app = re.fullmatch(r"(?!https?:)[a-z][a-z0-9+.-]*://[a-z0-9.-]+", word.rstrip("/"))
        origin = app[0] if app else origin_of(word if "://" in word else f"https://{word}")
        if origin is None:
            raise ValueError('origins such as https://app.example.com, or "" for none')
        origins.append(origin)
    return tuple(dict.fromkeys(origins))


@attrs.frozen
class _Key:
    """One setting. `parse` raises `ValueError` with words for what it wants."""

    meaning: str
    parse: Callable[[str], object]
    of_hub: bool = False

    def settings(self) -> Settings[Any]:
        """Open the settings that hold it: the hub's or the node's."""
        return resources.authority().settings if self.of_hub else resources.node_settings()


KEYS = {
    "name": _Key("This machine's name as a node", _name),
    "max-clones": _Key("Clones that work at once", _number(1, 1000, whole=True)),
    "daily-clones": _Key("Clones started in any 24 hours", _number(0, 100_000, whole=True)),
    "daily-usd": _Key("Cost of 24 hours past which no turn begins; Codex reports none", _dollars),
    "unattended-quota": _Key("Percent of an agent's quota past which schedules wait", _percent),
    "max-minutes": _Key("Minutes of work in one run", _number(0.01, 100_000, whole=False)),
    "keep-days": _Key("Days that an ended clone's workspace stays", _number(0, 3650, whole=False)),
    "resume": _Key("Go on after a reboot, a limit or a passing error", _on_or_off),
    "park-minutes": _Key(
        "Minutes before a waiting clone's processes end", _number(0, 100_000, whole=False)
    ),
    "keep-awake": _Key("Keep this machine awake while a clone works", _on_or_off),
    "board": _Key("Offer the board in chats, and at /board", _on_or_off, of_hub=True),
    "access-token-minutes": _Key(
        "Minutes that an access token lasts", _number(1, 30 * 24 * 60, whole=True), of_hub=True
    ),
    "origins": _Key("More web origins that may call /mcp", _origins, of_hub=True),
}
# The fields of `NodeSettings` that a config file may set.
NODE_KEYS = [
    name.replace("-", "_") for name, key in KEYS.items() if not key.of_hub and name != "name"
]


def parse_setting(name: str, value: str) -> object:
    """Parse a setting's typed value, or refuse it and say what it may be."""
    try:
        return KEYS[name.replace("_", "-")].parse(trimmed(value))
    except ValueError as wanted:
        raise OwnerError(f"{name} cannot be {one_line(value) or 'empty'}. Give {wanted}.") from None


def _shown(name: str) -> str:
    """Word a setting's present value."""
    return worded(getattr(KEYS[name].settings().read(), name.replace("-", "_")))


def worded(value: object) -> str:
    """Word a value as `config` shows it."""
    if value is None:
        return "(none)"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ", ".join(value) or "(none)"
    return f"{value:g}" if isinstance(value, float) else str(value)


@click.group(invoke_without_command=True)
@click.pass_context
def config(context: click.Context) -> None:
    """Show or change this machine's settings."""
    if context.invoked_subcommand is None:
        joined = resources.home().link_file.exists()
        keys = {name: key for name, key in KEYS.items() if not (joined and key.of_hub)}
        rows = ((name, _shown(name), key.meaning) for name, key in keys.items())
        print_table(("KEY", "VALUE", "MEANING"), rows)


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key", shell_complete=lambda _, __, start: [k for k in KEYS if k.startswith(start)])
@click.argument("value")
def set_(key: str, value: str) -> None:
    """Change a setting. A running hub obeys at once.

    \b
      shadowclone-hub config set max-clones 4
    """
    name = trimmed(key).lower().replace("_", "-")
    if name not in KEYS:
        raise OwnerError(f"No setting is named {one_line(key)}. The keys: {choices(KEYS)}.")
    parsed = parse_setting(name, value)
    KEYS[name].settings().change(**{name.replace("-", "_"): parsed})
    say(f"{name} = {_shown(name)}")
    if name == "daily-usd" and parsed is not None:
        warn(
            "That does not limit Codex, or any other agent that reports no cost. Bound those with "
            "daily-clones, max-minutes and unattended-quota, or with a limit at their vendor."
        )
    if name == "board" and not parsed:  # or an open tab would work on, and none could sign out
        for client in resources.authority().sign_out_boards():
            say(f"Revoked {client.name} ({client.id}). Any schedule that it made is paused.")
