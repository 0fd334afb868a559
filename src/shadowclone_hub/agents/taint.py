"""Finds the parts of the owner's configuration that a clone may have written.

People link settings and skills from their home into a repository or a shared folder. A clone that
wrote there could name a program to run, or put a symlink there that leads on to the login.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.base.errors import OwnerError

_MOST_SYMLINKS = 40  # as many as Linux follows


def taint_of(request: LaunchRequest, path: Path) -> str | None:
    """Say how a clone could have chosen what `path` holds, and the fix. None if none could.

    The words follow the path's name in a sentence.
    """
    policy = request.policy
    folders = {}
    if request.confined:
        for writable in policy.writable:
            folders[Path(os.path.realpath(writable))] = (
                "which --writable lets a clone change. Move it, or grant a narrower folder."
            )
    if request.checkout_is_foreign:
        folders[request.checkout] = (
            f"which leads into {request.checkout} while that holds a clone's or a pull request's "
            "commits. Check out a branch of your own there."
        )
    stops = list(_stops(path)) if folders else []
    for stop in stops:
        for folder, words in folders.items():
            if stop.is_relative_to(folder) and not stop.is_relative_to(policy.hidden):
                return words
    if len(stops) > _MOST_SYMLINKS + 1:
        return f"which leads through more than {_MOST_SYMLINKS} symlinks. Link it directly."
    return None


def refuse_tainted(request: LaunchRequest, paths: Iterable[Path]) -> None:
    """Raise `OwnerError` if a clone could have chosen what one of these paths holds."""
    for path in paths:
        if words := taint_of(request, path):
            raise OwnerError(f"The configuration of {request.agent.name} uses {path}, {words}")


def _stops(path: Path) -> Iterator[Path]:
    """Yield each symlink on the way, and then the file or folder itself, if there is one."""
    real = Path("/")
    rest = list(path.parts)
    symlinks = 0
    while rest and symlinks <= _MOST_SYMLINKS:
        name = rest.pop(0)
        real = real.parent if name == ".." else real / name
        if os.path.islink(real):  # noqa: PTH114 (a word of a command need not be a valid path)
            yield real
            rest = [*real.readlink().parts, *rest]
            real = real.parent
            symlinks += 1
    if os.path.lexists(real):
        yield real
