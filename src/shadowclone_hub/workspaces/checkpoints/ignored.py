"""Removing the ignored files and folders that a command has added, which a checkpoint leaves."""

from pathlib import PurePosixPath

from shadowclone_hub.git.command import nul_separated
from shadowclone_hub.workspaces.workspace import Workspace, in_one_sandbox


async def ignored_paths(ws: Workspace) -> set[PurePosixPath]:
    """List the ignored files, with a folder that holds no others in place of its content."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    return set(map(PurePosixPath, await ws.git().paths("ls-files", *options)))


@in_one_sandbox
async def remove_new_ignored(ws: Workspace, earlier: set[PurePosixPath]) -> None:
    """Remove what is ignored and new, but nothing from a folder that was ignored before.

    A package that was half taken back would be worse than one that stays.
    """
    around = {folder for path in earlier for folder in path.parents}
    new = [
        str(ws.path / path)
        for path in await ignored_paths(ws) - earlier - around
        if earlier.isdisjoint(path.parents)
    ]
    if new:
        await ws.run("xargs", "-0", "rm", "-rf", "--", stdin=nul_separated(new))
