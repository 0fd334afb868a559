"""No backup holds the copy of a URL, so a restore fetches each one that this home lacks."""

import functools
import os

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import choices
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.clones.store import Store
from shadowclone_hub.git.own_copy import OwnCopy
from shadowclone_hub.git.urls import parse_git_url


def fetch_missing_copies() -> None:
    """Make each missing copy anew, and name the clones whose branches were lost with it."""
    registry = resources.registry()
    store = Store(registry.db)
    paths = {each.url: each.path for each in registry.repositories() if each.url}
    for text, path in paths.items():
        url = parse_git_url(text)
        copy = OwnCopy.of(url, resources.home().own_copies, os.environ)
        if copy.path.exists():
            continue
        if lost := [id for id in store.of_repository(path) if store.clone(id).branch]:
            warn(
                f"The branches of {choices(lost)} were in the copy of {text}, which is gone. "
                "Only work that was published can be had again, from origin."
            )
        say(f"Fetching {text}")
        try:
            trio.run(copy.make_current, url)
        except OwnerError as error:
            trio.run(functools.partial(copy.give_up, has_clones=False))
            warn(f"{error} Then run `shadowclone-hub repo add {text}`, with any password in it.")
