"""Both Claude Code and Codex file a linked worktree's trust under its main checkout."""

import os
from pathlib import Path


def common_git_folder(checkout: Path) -> Path | None:
    """The repository that a linked worktree belongs to. None for any other checkout."""
    if not (pointer := checkout / ".git").is_file():
        return None
    git = (checkout / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    return git.parent.parent if git.parent.name == "worktrees" else None  # else it is a submodule
