"""Finds the parts of the owner's set-up that a clone may have written.

People link settings and skills from their home into a repository or a shared folder. A clone that
wrote there could name a program to run, or put a link there that leads on to the login.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.base.errors import OwnerError

_MOST_LINKS = 40  # as many as Linux follows


def taint_of(job: LaunchRequest, path: Path) -> str | None:
    """How a clone could have chosen what `path` holds, and the fix, as words to follow its name."""
    policy = job.command_sandbox.policy
    folders = {
        Path(os.path.realpath(folder)): (
            "which --writable lets a clone change. Move it, or grant a narrower folder."
        )
        for folder in (policy.writable if policy.confined else ())
    }
    if job.checkout_is_foreign:
        folders[job.checkout] = (
            f"which leads into {job.checkout} while that holds a clone's or a pull request's "
            "commits. Check out a branch of your own there."
        )
    stops = list(_stops(path)) if folders else []
    for stop in stops:
        for folder, words in folders.items():
            if stop.is_relative_to(folder) and not stop.is_relative_to(policy.hidden):
                return words
    if len(stops) > _MOST_LINKS + 1:
        return f"which leads through more than {_MOST_LINKS} links. Link it directly."
    return None


def refuse_tainted(job: LaunchRequest, paths: Iterable[Path]) -> None:
    for path in paths:
        if words := taint_of(job, path):
            raise OwnerError(f"The set-up of {job.agent.name} uses {path}, {words}")


def _stops(path: Path) -> Iterator[Path]:
    """Each link on the way, and then the file or folder itself, if there is one."""
    real, rest, links = Path("/"), list(path.parts), 0
    while rest and links <= _MOST_LINKS:
        name = rest.pop(0)
        real = real.parent if name == ".." else real / name
        if os.path.islink(real):  # noqa: PTH114 (a word of a command need not be a valid path)
            yield real
            real, rest, links = real.parent, [*real.readlink().parts, *rest], links + 1
    if os.path.lexists(real):
        yield real
