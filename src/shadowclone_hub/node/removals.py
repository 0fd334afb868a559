"""Removing a clone's large folders after the call that gave them up has been answered.

Such a folder is renamed first, so its place is free at once, and a removal that was cut short is
finished later.
"""

import contextlib
import secrets
from pathlib import Path
from typing import NoReturn

import attrs
import trio

from shadowclone_hub.base.home import GIVEN_UP, Home
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.node.upkeep import Upkeep, logged


def give_up_folders(home: Home, id: str) -> None:
    """Mark a clone's large folders for removal. The caller holds the clone's lock.

    One that cannot be renamed stays where it is, for the caller to remove.
    """
    _give_up(home.workspace(id))
    _give_up(home.sandbox_folder(id))
    if not home.workspace(id).exists():  # which needs its side folder to the last
        _give_up(home.objects(id))  # `run` keeps a copy of the dependencies there


def _give_up(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rename(folder.with_name(f"{folder.name}.{secrets.token_hex(4)}{GIVEN_UP}"))


async def remove_given_up(home: Home) -> None:
    """Remove every folder that was given up. A failure is only logged."""
    places: list[Path] = [home.work, home.sandbox_folder("id").parent, home.objects("id").parent]
    for folder in [each for place in places for each in place.glob(f"*{GIVEN_UP}")]:
        with logged(f"{folder} was not removed"):
            await remove_folder(folder)


@attrs.define
class Removals:
    """Decides when the folders that were given up go."""

    upkeep: Upkeep
    _due: trio.Event = attrs.field(factory=trio.Event, init=False)

    async def soon(self) -> None:
        """Have `run` remove them, or remove them now if this process ends with its call."""
        if self.upkeep.is_service:
            self._due.set()
        else:
            await remove_given_up(self.upkeep.context.home)

    async def run(self) -> NoReturn:
        """Remove them whenever `soon` asks for that."""
        while True:
            await self._due.wait()
            self._due = trio.Event()
            await remove_given_up(self.upkeep.context.home)
            await self.upkeep.reconcile()  # a clone may have waited for disk space
