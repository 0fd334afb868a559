"""Keeps `merged` and `conflicts` true in `list`, where nobody asks about one clone.

A look costs a few `stat` calls for each base. git runs only once a base's ref has been written.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import digest
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.wakeups import until_slow_poll
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.standing import look_again
from shadowclone_hub.git.command import repository_git
from shadowclone_hub.git.repository import spellings
from shadowclone_hub.node.upkeep import logged
from shadowclone_hub.workspaces.comparing import twins_of

_LOOK_SECONDS = 20  # of a `list` that has no service behind it
_OPEN_WORK = """
    SELECT json_extract(repository, '$.path'), json_extract(base, '$.ref'), group_concat(id)
    FROM clones WHERE NOT archived AND NOT merged AND json_extract(ledger, '$.saved') NOT NULL
    GROUP BY 1, 2
"""


@attrs.frozen
class MovedBases:
    context: NodeContext
    _git_folders: dict[str, Path] = attrs.field(factory=dict, init=False)

    async def watch(self) -> NoReturn:
        """Keep looking, until cancelled."""
        while True:
            await self._look()
            await trio.sleep(until_slow_poll())

    async def look_briefly(self) -> None:
        with trio.move_on_after(_LOOK_SECONDS):
            await self._look()

    async def _look(self) -> None:
        with logged("the clones' bases were not looked at"):
            for path, ref, ids in self.context.store.db.rows(_OPEN_WORK):
                with contextlib.suppress(OwnerError, OSError):  # the repository may be gone
                    await self._look_at(path, ref, ids.split(","))

    async def _look_at(self, path: str, ref: str, ids: list[str]) -> None:
        """Bring these clones' standing up to date, if their base has moved since the last look."""
        context = self.context
        if not Path(path).is_dir():  # not in a thread, which would wake an idle node more often
            return
        if path not in self._git_folders:
            self._git_folders[path] = await repository_git(path, context.environ).common_folder()
        stamp = repr(list(_stamps(self._git_folders[path], ref)))
        note = context.home.repository_folder(path) / "bases" / digest(ref)
        if note.exists() and note.read_text() == stamp:
            return
        for id in ids:
            if clone := context.store.find(id):
                await look_again(context, clone, ask_github=False)
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(note, stamp)


def _stamps(git_folder: Path, ref: str) -> Iterator[tuple[str, int, int]]:
    """Identify the files that may hold a base's refs. git replaces such a file to change it."""
    for name in ("packed-refs", "reftable/tables.list", *spellings(ref), *twins_of(ref)):
        with contextlib.suppress(OSError, ValueError):
            facts = (git_folder / name).stat()
            yield name, facts.st_ino, facts.st_mtime_ns
