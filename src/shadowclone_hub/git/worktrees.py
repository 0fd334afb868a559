"""The worktrees of a repository."""

from collections.abc import Mapping
from pathlib import Path

from shadowclone_hub.git.command import Git, repository_git


async def worktrees_of(repository: Path | str, environ: Mapping[str, str]) -> list[Path]:
    """List the folders in which a repository is checked out, or was until one was deleted."""
    listing = await repository_git(repository, environ)("worktree", "list", "--porcelain")
    entries = (entry.split("\n") for entry in listing.split("\n\n"))
    return [Path(rows[0].removeprefix("worktree ")) for rows in entries if "bare" not in rows]


async def checked_out_refs(git: Git) -> set[str]:
    """Return the full names of the branches that a repository's worktrees are on."""
    rows = (await git("worktree", "list", "--porcelain")).split("\n")
    return {row.removeprefix("branch ") for row in rows if row.startswith("branch ")}
