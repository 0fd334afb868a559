"""What the owner can set. Only values that were set are stored, one row each."""

import functools
import json
import re
import socket
from enum import StrEnum
from typing import Any, Generic, TypeVar
from urllib.parse import urlsplit

import attrs

from shadowclone_hub.base.data import Malformed, parse_json, structure
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.urls import is_loopback, origin_of

NODE_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,31}")
NODE_NAME_RULE = "up to 32 of a-z, 0-9 and -, starting with a letter or a digit"


class Exposure(StrEnum):
    """How clients reach the hub from outside this machine."""

    FUNNEL = "funnel"
    TAILNET = "tailnet"
    PROXY = "proxy"


@attrs.frozen
class HubSettings:
    """The settings in hub.db, with their defaults."""

    port: int = 4517
    public_url: str | None = None
    exposure: Exposure | None = None
    tailscale_port: int | None = None  # where `expose` pointed Tailscale, which `port` may leave
    locked: bool = False
    allow: tuple[str, ...] = ()
    access_token_minutes: int = 7 * 24 * 60
    origins: tuple[str, ...] = ()
    board: bool = True
    # The last `lock --stop-clones`, and the nodes that had joined by then, by their memberships.
    forget_order: str | None = None
    forget_members: tuple[str, ...] = ()
    preview_port: int | None = None  # as it was last bound
    preview_url: str | None = None
    tailscale_preview_port: int | None = None  # where `expose --previews` pointed Tailscale

    @property
    def loopback_url(self) -> str:
        """The hub's address on its own machine."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def issuer(self) -> str:
        """The address that OAuth names the hub by: the public URL, if there is one."""
        return self.public_url or self.loopback_url

    @property
    def connector_url(self) -> str:
        """The address that the owner gives an MCP client."""
        return f"{self.issuer}/mcp"

    @property
    def board_url(self) -> str:
        """The address of the board, to which its sign-in also returns."""
        return f"{self.issuer}/board"

    @property
    def port_of_previews(self) -> int:
        """The loopback port on which previews were last served, or will be if it is free."""
        return self.preview_port or self.port % 65535 + 1

    @property
    def preview_loopback_url(self) -> str:
        """The previews' address on the hub's own machine."""
        return f"http://127.0.0.1:{self.port_of_previews}"

    @property
    def preview_origin(self) -> str:
        """The one address at which browsers open previews."""
        return self.preview_url or self.preview_loopback_url

    def leads_to_previews(self, url: str) -> bool:
        """Tell whether a URL is on the previews' origin, by any name of their port."""
        origin = origin_of(url)
        if origin is None:
            return False
        parts = urlsplit(origin)
        is_local = is_loopback(parts.hostname) or origin.endswith(f".localhost:{parts.port}")
        return origin == self.preview_url or (is_local and parts.port == self.port_of_previews)


def name_from_host() -> str:
    """Make a node's default name from the machine's host name."""
    first_label = socket.gethostname().lower().partition(".")[0]
    return re.sub(r"[^a-z0-9]+", "-", first_label).strip("-")[:32] or "node"


@attrs.frozen
class NodeSettings:
    """The settings in clones.db, with their defaults."""

    name: str = attrs.Factory(name_from_host)
    max_clones: int = 2
    daily_clones: int = 50
    max_minutes: float = 170
    keep_days: float = 7
    resume: bool = True
    park_minutes: float = 30
    keep_awake: bool = True
    daily_usd: float | None = None
    unattended_quota: float = 80  # percent
    obeyed_forget_order: str | None = None
    is_ending: bool = False  # its `link` was told to end, and no clone starts until that is back


S = TypeVar("S", HubSettings, NodeSettings)


@attrs.frozen
class Settings(Generic[S]):
    """Reads and changes one database's settings."""

    db: Database
    model: type[S]

    def read(self) -> S:
        """Return the values as they are now. Each request asks, so a change counts at once."""
        rows = self.db.rows("SELECT key, value FROM settings")
        model: type = self.model
        try:
            settings: S = _structure(model, tuple(map(tuple, rows)))
        except Malformed:
            raise self.db.damaged("a setting cannot be read") from None
        return settings

    def change(self, **values: object) -> S:
        """Store the given values, and return all the settings."""
        with self.db.transaction():
            for key, value in values.items():
                if key not in attrs.fields_dict(self.model):
                    raise TypeError(f"no setting is named {key}")
                self.db.run("REPLACE INTO settings VALUES (?, ?)", key, json.dumps(value))
            return self.read()


@functools.lru_cache(maxsize=4)
def _structure(model: type, rows: tuple[tuple[str, str], ...]) -> Any:
    return structure({key: parse_json(value) for key, value in rows}, model)
