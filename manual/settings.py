"""Describes each key of `config set`."""

from collections.abc import Iterator

from manual.markdown import prose, table
from shadowclone_hub.base.settings import HubSettings, NodeSettings
from shadowclone_hub.cli.hub.config import KEYS, worded


def part() -> Iterator[str]:
    """Give the settings of each machine, and then those of the hub."""
    for heading, defaults in (
        ("On each machine", NodeSettings(name="(from the host name)")),
        ("On the hub", HubSettings()),
    ):
        rows = [
            (f"`{name}`", worded(getattr(defaults, name.replace("-", "_"))), prose(key.meaning))
            for name, key in KEYS.items()
            if key.of_hub == isinstance(defaults, HubSettings)
        ]
        yield f"## {heading}"
        yield table(("Key", "Default", "Meaning"), rows)
