"""Merging two commits with no checkout, and with no program of anyone's."""

import re
import tempfile
from pathlib import Path

from shadowclone_hub.git.command import Git, GitError
from shadowclone_hub.git.folder_files import write_file
from shadowclone_hub.git.repository import is_partial

_PLAIN_DRIVER = "git merge-file %A %O %B"


async def conflicting_files(owner: Git, ours: str, theirs: str, scratch: Path) -> list[str]:
    """List the files in which two commits conflict, as far as git can tell. It leaves no trace."""
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as objects:
        write_file(Path(objects, "info/alternates"), f"{await owner.common_folder()}/objects\n")
        merged = await merged_tree(owner.given(GIT_OBJECT_DIRECTORY=objects), ours, theirs)
    return merged[1] if merged else []


async def merged_tree(git: Git, ours: str, theirs: str) -> tuple[str, list[str]] | None:
    """Return the merge's tree with the files that conflict, or None if git cannot merge here."""
    settings = await git.settings()
    # A driver or a filter may be a script of the checkout, which may be on a clone's commits.
    drivers = {key: _PLAIN_DRIVER for key in settings if re.fullmatch(r"merge\..+\.driver", key)}
    if any("=" in key for key in drivers):
        return None  # `git -c` cannot name that one
    plain = git.configured(drivers | {"merge.renormalize": "false"})
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    try:
        merged = await plain("merge-tree", *options, ours, theirs, also_ok=1)
    except GitError as error:
        is_old_or_unrelated = re.search("usage:|unknown rev|unrelated", error.said)
        if is_old_or_unrelated or (error.said and is_partial(settings)):
            return None
        raise
    tree, *conflicts = merged.rstrip("\0").split("\0")
    return tree, conflicts
