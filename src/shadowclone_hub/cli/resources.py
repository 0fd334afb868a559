"""The parts of this home that commands work on, closed when the command ends."""

import os

import click

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.schema import open_clones_database, open_hub_database
from shadowclone_hub.base.settings import NodeSettings, Settings
from shadowclone_hub.clones.registry import Registry


def home() -> Home:
    return Home.from_environment()


def authority() -> Authority:
    return Authority(click.get_current_context().with_resource(open_hub_database(home())))


def clones_database() -> Database:
    return click.get_current_context().with_resource(open_clones_database(home()))


def registry() -> Registry:
    return Registry(clones_database(), os.environ)


def node_settings() -> Settings[NodeSettings]:
    return Settings(clones_database(), NodeSettings)
