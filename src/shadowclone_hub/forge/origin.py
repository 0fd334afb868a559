"""A repository's origin, on any server, and what a push would send to it.

Origin itself is asked: after a purge there, the remote branches here still show commits that it no
longer has.
"""

import re
from collections.abc import Collection
from pathlib import Path

import attrs

from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.forge.unattended import Environ, git, refusing
from shadowclone_hub.git.command import Git, owners_git
from shadowclone_hub.git.trust import pull_heads

_ASK_SECONDS = 60
_NO_SUCH_REMOTE = 2  # git's exit status
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
_OBJECTS_ONLY = (
    "--refmap=",
    "--no-tags",
    "--no-prune",
    "--no-auto-gc",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
)


@attrs.frozen
class OriginSurvey:
    """What origin had when it was asked."""

    owner: Git
    branches: dict[str, str]  # their tips, by their short names
    held: list[set[str]]  # for each place that a push goes to, its tips that we have too

    async def unpublished(self, tip: str) -> dict[str, list[str]]:
        """Return the commits under `tip` that origin lacks, with their parents."""
        commits: dict[str, list[str]] = {}
        for there in self.held:
            commits |= await self.owner.history([tip], there)
        return commits


async def origin_url(repository: Path, environ: Environ) -> str:
    """Return the URL that a push goes to. Raises `ProgramFailed` if there is no origin."""
    arguments = ("remote", "get-url", "--push", "origin")
    if url := await git(repository, environ, *arguments, no=_NO_SUCH_REMOTE):
        return url
    raise ProgramFailed(
        f"{repository} has no origin. The owner adds one there with `git remote add origin URL`."
    )


async def remotes(repository: Path, environ: Environ) -> dict[str, str]:
    """Return each remote's name with the URL that it fetches from."""
    listed = await git(repository, environ, "remote", "-v")
    return dict(re.findall(r"(?m)^([^\t\n]+)\t(.*) \(fetch\)", listed))


async def survey(repository: Path, environ: Environ, wanted: Collection[str]) -> OriginSurvey:
    """Ask origin what it has, and fetch the commits of the `wanted` branches. No ref changes."""
    owner = owners_git(repository, environ)
    branches: dict[str, str] = {}
    held = []
    with refusing("Nothing was pushed"):
        for remote in await _push_targets(repository, environ):
            tips = await _tips(owner, environ, remote)
            here = await _fetch_moved(owner, environ, remote, tips, wanted)
            held.append(here | await pull_heads(owner))
            for name, tip in tips.items():
                if name.startswith("refs/heads/"):
                    branches.setdefault(name.removeprefix("refs/heads/"), tip)
    return OriginSurvey(owner, branches, held)


async def _push_targets(repository: Path, environ: Environ) -> list[str]:
    """List where a push to origin goes.

    The name stands for the URL where that means the same, since it brings the remote's other
    settings.
    """
    await origin_url(repository, environ)
    fetched_from = await git(repository, environ, "remote", "get-url", "origin")
    urls = await git(repository, environ, "remote", "get-url", "--push", "--all", "origin")
    return ["origin" if url == fetched_from else url for url in urls.split("\n")]


async def _tips(owner: Git, environ: Environ, remote: str) -> dict[str, str]:
    """Return the tips of the remote's branches and tags, by their full names."""
    listing = ("ls-remote", "--heads", "--tags", "--", remote)
    rows = (await git(owner.folder, environ, *listing, seconds=_ASK_SECONDS)).splitlines()
    tips = {}
    for row in rows:
        tip, _, name = row.partition("\t")
        tips[name] = tip
    return tips


async def _fetch_moved(
    owner: Git, environ: Environ, remote: str, tips: dict[str, str], wanted: Collection[str]
) -> set[str]:
    """Fetch the branches that we know or want, and return the tips that we then have."""
    here = await owner.present(tips.values())
    known = set(await owner.refs("refs/heads", "refs/remotes/origin"))
    known.update(f"refs/heads/{name}" for name in wanted)
    moved = [
        name
        for name, tip in tips.items()
        if tip not in here and (name in known or _tracking(name) in known)
    ]
    if not moved:
        return here
    fetch = (*_NO_HOOKS, "fetch", "-q", *_OBJECTS_ONLY, "--", remote, *moved)
    await git(owner.folder, environ, *fetch, seconds=_ASK_SECONDS)
    return await owner.present(tips.values())


def _tracking(branch: str) -> str:
    """Name the remote-tracking ref of one of origin's branches."""
    return branch.replace("refs/heads/", "refs/remotes/origin/", 1)
