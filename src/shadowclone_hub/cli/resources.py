"""The parts of this home that commands work on, closed when the command ends."""

import os
from typing import TYPE_CHECKING

import click

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.base.settings import NodeSettings, Settings

if TYPE_CHECKING:
    from shadowclone_hub.auth.authority import Authority
    from shadowclone_hub.clones.registry import Registry


def home() -> Home:
    """Return the home that the environment names."""
    return Home.from_environment()


def authority() -> "Authority":
    """Open the hub's records of who may come in. A joined node has none, and is refused."""
    from shadowclone_hub.auth.authority import Authority

    return Authority(click.get_current_context().with_resource(open_hub_database(home())))


def clones_database() -> Database:
    """Open this machine's clones.db."""
    return click.get_current_context().with_resource(open_clones_database(home()))


def registry() -> "Registry":
    """Open this machine's list of repositories and agents."""
    from shadowclone_hub.clones.registry import Registry

    return Registry(clones_database(), os.environ)


def node_settings() -> Settings[NodeSettings]:
    """Open this machine's settings as a node."""
    return Settings(clones_database(), NodeSettings)
