"""Finds the parts of the owner's configuration that a clone may have written.

People link settings and skills from their home into a repository or a shared folder. A clone that
wrote there could name a program to run, or put a symlink there that leads on to the login.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.symlinks import MOST_SYMLINKS, follow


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
    if not folders:
        return None
    route = follow(path)
    stops = [*route.symlinks, route.end] if os.path.lexists(route.end) else route.symlinks
    for stop in stops:
        for folder, words in folders.items():
            if stop.is_relative_to(folder) and not stop.is_relative_to(policy.hidden):
                return words
    if route.is_endless:
        return f"which leads through more than {MOST_SYMLINKS} symlinks. Link it directly."
    return None


def refuse_tainted(request: LaunchRequest, paths: Iterable[Path]) -> None:
    """Raise `OwnerError` if a clone could have chosen what one of these paths holds."""
    for path in paths:
        if words := taint_of(request, path):
            raise OwnerError(f"The configuration of {request.agent.name} uses {path}, {words}")
