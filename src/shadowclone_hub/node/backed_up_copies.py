"""A backup's bundles of the copies of URLs, whose clones' branches exist nowhere else.

Each holds the whole history, so that it needs nothing of an origin that may have changed or gone.
"""

import os
from pathlib import Path

from shadowclone_hub.base.home import Home
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.git.own_copy import OwnCopy

_SUFFIX = ".bundle"


def bundles_folder(home: Home) -> Path:
    """Return where the bundles lie in a backup, and in a home until they are taken in."""
    return home.state / "bundles"


async def make_bundles(home: Home, folder: Path) -> None:
    """Write into `folder` a bundle of each copy that has refs of its own."""
    for head in sorted(home.own_copies.glob("*/*/HEAD")):
        copy = OwnCopy(head.parent, os.environ)
        if await copy.has_own_refs():
            bundle = folder / f"{copy.path.relative_to(home.own_copies)}{_SUFFIX}"
            bundle.parent.mkdir(exist_ok=True)
            await copy.write_bundle(bundle)


async def take_in_bundles(home: Home) -> None:
    """Give each copy the refs that it lacks of its restored bundle, and remove those."""
    folder = bundles_folder(home)
    for bundle in sorted(folder.glob(f"*/*{_SUFFIX}")):
        path = home.own_copies / bundle.relative_to(folder).with_suffix("")
        await OwnCopy(path, os.environ).take_in(bundle)
    await remove_folder(folder)
