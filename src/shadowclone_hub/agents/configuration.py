"""What Claude Code and Codex have in common in reading the owner's configuration."""

import os
import stat
from pathlib import Path

from shadowclone_hub.agents.kind import Environ
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line, read_text_file


def home(environ: Environ) -> Path:
    """Return the owner's home folder."""
    return Path(environ.get("HOME") or "/nonexistent")


def expanded(path: str, environ: Environ) -> Path:
    """Replace a `~` at the start of a path with the owner's home."""
    if path == "~" or path.startswith("~/"):
        return home(environ) / path.lstrip("~").lstrip("/")
    return Path(path)


def absolute(path: str, folder: Path, environ: Environ) -> str:
    """Return where a path leads that a file in `folder` names."""
    return os.path.normpath(folder / expanded(path, environ))


def read_text(path: Path, errors: str = "replace", shown_as: Path | None = None) -> str | None:
    """Read one of the owner's files, or raise `OwnerError`. None if no regular file is there."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return None  # a symlink may lead to a pipe or a device, which has no end
        return read_text_file(path, errors)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise unreadable_file(shown_as or path, error) from None


def unreadable_file(path: Path, error: Exception) -> OwnerError:
    """Make the error for a file of the owner's that cannot be read or parsed."""
    return OwnerError(f"{path} cannot be read ({one_line(str(error))}). Fix it.")


def common_git_folder(checkout: Path) -> Path | None:
    """Find the repository that a linked worktree belongs to. None for any other checkout.

    Both agents file such a worktree's trust under its main checkout.
    """
    pointer = checkout / ".git"
    if not pointer.is_file():
        return None
    git = (checkout / os.fsdecode(pointer.read_bytes()).removeprefix("gitdir:").strip()).resolve()
    return git.parent.parent if git.parent.name == "worktrees" else None  # else it is a submodule
