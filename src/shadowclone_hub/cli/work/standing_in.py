"""The registered repository that a terminal stands in, and what is checked out there."""

import os
from pathlib import Path

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.clones.registry import Registry
from shadowclone_hub.git.command import owners_git, repository_git
from shadowclone_hub.git.repository import find_repository, inspect_repository
from shadowclone_hub.model.names import repositories_named


@attrs.frozen
class Checkout:
    """A registered repository, by its name, and what is checked out in the working folder."""

    repository: str
    head: str  # as a `base`


async def checkout_here(registry: Registry, wanted: str | None) -> Checkout | None:
    """Return the checkout around the working folder, unless `wanted` names another repository.

    A linked worktree of a registered repository counts too.
    """
    try:
        found = await find_repository(Path.cwd(), os.environ)
    except (OwnerError, OSError):
        return None
    known = {each.name: each for each in registry.repositories()}
    named = [known[name] for name in repositories_named(wanted, known)] if wanted else None
    candidates = list(known.values()) if named is None else named
    if named and len(named) > 1:
        return None
    own = [each for each in candidates if Path(each.path) == found.root]
    if not own:
        common = (await owners_git(found.root, os.environ).common_folder()).resolve()
        own = [each for each in candidates if await _git_folder(each.path) == common]
    around = [each for each in own if wanted or Path(found.folder).is_relative_to(each.folder)]
    if not around:
        return None
    nearest = max(around, key=lambda each: len(each.folder))
    if Path(nearest.path) == found.root:
        return Checkout(nearest.name, "HEAD")
    head = await inspect_repository(found.root, None, os.environ)
    return Checkout(nearest.name, head.commit if head.ref == "HEAD" else head.ref)


async def _git_folder(path: str) -> Path | None:
    try:
        return (await repository_git(path, os.environ).common_folder()).resolve()
    except OwnerError:  # it is gone
        return None
