"""Listing what git ignores in a workspace, without reading a folder like node_modules."""

from collections.abc import Callable
from pathlib import Path

import trio

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.workspaces.installed import is_by_product, is_installed
from shadowclone_hub.workspaces.workspace import Workspace

IGNORED = ("ls-files", "--others", "--ignored", "--exclude-standard")
_MOST_FOLDERS = 500  # that are named to git one by one


async def ignored_tops(ws: Workspace, inside: str = "") -> list[str]:
    """List the ignored paths. A folder with only ignored files is one path, and ends in a slash."""
    return await ws.git(inside).paths(*IGNORED, "--directory")


async def ignored_files(
    ws: Workspace,
    tops: list[str],
    is_a_tools: Callable[[Path, str], bool] = is_installed,
    inside: str = "",
) -> list[str]:
    """List the files at or under `tops`, but for included ones and those of tools.

    git names a repository among them as a folder. The paths in the result begin with `inside`.
    """
    git = ws.git(inside).given(GIT_LITERAL_PATHSPECS="1")
    prefix = f"{inside}/" if inside else ""

    def not_of_tools(paths: list[str]) -> list[str]:
        paths = [path for path in paths if not is_by_product(path)]
        folders = {folder for path in paths for folder in folders_of(path)}
        of_tools = {folder for folder in folders if is_a_tools(git.folder, folder)}
        others = (path for path in paths if of_tools.isdisjoint(folders_of(path)))
        return [path for path in others if not ws.is_included(prefix + path)]

    tops = await trio.to_thread.run_sync(not_of_tools, tops)
    files = {top for top in tops if not top.endswith("/")}
    if folders := [top for top in tops if top.endswith("/")]:
        named = folders if len(folders) <= _MOST_FOLDERS else ()
        listed = await git.paths(*IGNORED, "--", *named)
        files.update(await trio.to_thread.run_sync(not_of_tools, listed))
    return sorted(prefix + path for path in files)
