"""A restore makes each copy of a URL that this home lacks, from the backup and from origin."""

import functools
import os

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.cli import resources
from shadowclone_hub.cli.output import say, warn
from shadowclone_hub.git.own_copy import OwnCopy
from shadowclone_hub.git.urls import parse_git_url
from shadowclone_hub.node.backed_up_copies import take_in_bundles


def fetch_missing_copies() -> None:
    """Make each missing copy anew, and give every copy the branches that the backup has of it."""
    trio.run(take_in_bundles, resources.home())
    for text in sorted({each.url for each in resources.registry().repositories() if each.url}):
        url = parse_git_url(text)
        copy = OwnCopy.of(url, resources.home().own_copies, os.environ)
        if trio.run(copy.knows_its_url):
            continue
        say(f"Fetching {text}")
        try:
            cause = trio.run(copy.make_current, url)
        except OwnerError as error:
            trio.run(functools.partial(copy.give_up, has_clones=False))
            cause = str(error)
        if cause:
            warn(f"{cause} Then run `shadowclone-hub repo add {text}`, with any password in it.")
