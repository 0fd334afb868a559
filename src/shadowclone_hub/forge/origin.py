"""What a push would send to origin. Origin itself is asked: after a purge there, the remote
branches here still show commits that it no longer has."""

from pathlib import Path

from shadowclone_hub.forge.github.api import refusing
from shadowclone_hub.forge.github.places import origin_url
from shadowclone_hub.forge.unattended import Environ, git
from shadowclone_hub.git.command import Git, owners_git
from shadowclone_hub.git.trust import pull_heads

ASK_SECONDS = 60
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
_OBJECTS_ONLY = (
    *("--refmap=", "--no-tags", "--no-prune", "--no-auto-gc"),
    *("--no-write-fetch-head", "--no-recurse-submodules"),
)


async def unpublished(repository: Path, environ: Environ, tip: str) -> dict[str, list[str]]:
    """The commits under `tip` that origin lacks, each with its parents. No ref here changes."""
    owner = owners_git(repository, environ)
    commits: dict[str, list[str]] = {}
    with refusing("Nothing was pushed"):
        for remote in await _push_targets(repository, environ):
            there = await _tips(owner, environ, remote)
            commits |= await owner.history([tip], there | await pull_heads(owner))
    return commits


async def _push_targets(repository: Path, environ: Environ) -> list[str]:
    """By name where that means the same, since the name brings the remote's other settings."""
    await origin_url(repository, environ)
    fetched_from = await git(repository, environ, "remote", "get-url", "origin")
    urls = await git(repository, environ, "remote", "get-url", "--push", "--all", "origin")
    return ["origin" if url == fetched_from else url for url in urls.split("\n")]


async def _tips(owner: Git, environ: Environ, remote: str) -> set[str]:
    """Of its branches and tags. A branch that we know and that has moved on is fetched."""
    listing = ("ls-remote", "--heads", "--tags", "--", remote)
    rows = (await git(owner.folder, environ, *listing, seconds=ASK_SECONDS)).splitlines()
    tips = {name: tip for tip, _, name in (row.partition("\t") for row in rows)}
    here = await owner.present(tips.values())
    known = await owner.refs("refs/heads", "refs/remotes/origin")
    moved = [
        name
        for name, tip in tips.items()
        if tip not in here and (name in known or _tracking(name) in known)
    ]
    if not moved:
        return here
    fetch = (*_NO_HOOKS, "fetch", "-q", *_OBJECTS_ONLY, "--", remote, *moved)
    await git(owner.folder, environ, *fetch, seconds=ASK_SECONDS)
    return await owner.present(tips.values())


def _tracking(branch: str) -> str:
    return branch.replace("refs/heads/", "refs/remotes/origin/", 1)
