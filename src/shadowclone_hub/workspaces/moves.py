"""Finding the new files that are only deleted ones under another name."""

import os
import stat
from collections import Counter
from pathlib import Path

import trio

from shadowclone_hub.git.command import GITLINK, Git, lines


async def moved_files(git: Git, head: str, deleted: list[str], new: list[str]) -> set[str]:
    """Return those of the `new` files whose content `head` has in a `deleted` one."""
    gone = set(deleted)
    blobs: Counter[str] = Counter()
    sizes = set()
    for line in await git.paths("ls-tree", "-r", "--long", head):
        facts, _, path = line.partition("\t")
        mode, _, blob, size = facts.split()
        if path in gone and mode != GITLINK:
            blobs[blob] += 1
            sizes.add(size)
    names = {Path(path).name for path in gone}

    def could_be_moved(path: str) -> bool:
        """Spare reading the others. Under LFS or a change of line ends only the name tells."""
        file = git.folder / path
        try:
            facts = file.lstat()
        except OSError:
            return False
        is_alike = str(facts.st_size) in sizes or file.name in names
        return is_alike and stat.S_ISREG(facts.st_mode) and os.access(file, os.R_OK)

    paths = await trio.to_thread.run_sync(lambda: list(filter(could_be_moved, new)))
    hashes = await git("hash-object", "--stdin-paths", stdin=lines(map(_quoted, paths)))
    moved = set()
    for path, blob in zip(paths, hashes.split(), strict=True):
        if blobs[blob]:
            blobs[blob] -= 1
            moved.add(path)
    return moved


def _quoted(path: str) -> str:
    """Quote a path as git reads it from a line."""
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
